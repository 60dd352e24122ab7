#include "daemon/host/inode-writer.h"

#include "daemon/host/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

char *
mca_temporary_name(const char *name)
{
    /* A hash, because the name itself may be as long as a name can be. */
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    return g_strdup_printf(".mcagent-%.20s", hash);
}

static gboolean
write_xattrs(int fd, GVariant *xattrs)
{
    for (gsize i = 0; xattrs != NULL && i < g_variant_n_children(xattrs); i++) {
        const char *name;
        g_autoptr(GVariant) value = NULL;
        g_variant_get_child(xattrs, i, "(^&ay@ay)", &name, &value);

        /* A copy may land where attributes, or this one, cannot be set. */
        if (fsetxattr(fd, name, g_variant_get_data(value), g_variant_get_size(value), 0) < 0 &&
            errno != ENOTSUP && errno != EPERM && errno != EACCES && errno != EINVAL)
            return FALSE;
    }
    return TRUE;
}

/* The owner goes first, since changing it clears setuid bits and capabilities. */
static gboolean
write_metadata(int fd, const McaInode *inode)
{
    return fchown(fd, inode->uid, inode->gid) == 0 && write_xattrs(fd, inode->xattrs) &&
           fchmod(fd, inode->mode) == 0;
}

static gboolean
create_at(int directory, const char *name, const McaInode *inode, gboolean start_flush, int *out)
{
    if (inode->type == MCA_INODE_SYMLINK)
        return symlinkat(inode->target, directory, name) == 0 &&
               fchownat(directory, name, inode->uid, inode->gid, AT_SYMLINK_NOFOLLOW) == 0;

    g_auto(McaFd) fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !mca_fd_write_all(fd, inode->contents) || !write_metadata(fd, inode))
        return FALSE;

    /* Only a head start for the fsync() that follows, which reports any failure. */
    if (start_flush)
        (void)sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    *out = mca_fd_steal(&fd);
    return TRUE;
}

gboolean
mca_inode_create_at(int directory, const char *name, const McaInode *inode, gboolean start_flush, int *fd)
{
    if (create_at(directory, name, inode, start_flush, fd))
        return TRUE;
    return errno == EEXIST && unlinkat(directory, name, 0) == 0 &&
           create_at(directory, name, inode, start_flush, fd);
}

gboolean
mca_inode_make_directory_at(int directory, const char *name, const McaInode *inode)
{
    if (mkdirat(directory, name, 0700) < 0 && errno != EEXIST)
        return FALSE;

    g_auto(McaFd) fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && write_metadata(fd, inode);
}

gboolean
mca_inode_replace_at(int directory, const char *name, const McaInode *inode)
{
    g_autofree char *temporary = mca_temporary_name(name);
    g_auto(McaFd) fd = -1;

    if (mca_inode_create_at(directory, temporary, inode, FALSE, &fd) && fsync(fd) == 0 &&
        renameat(directory, temporary, directory, name) == 0)
        return fsync(directory) == 0;

    int cause = errno;
    (void)unlinkat(directory, temporary, 0);
    errno = cause;
    return FALSE;
}
