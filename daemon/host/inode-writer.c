#include "daemon/host/inode-writer.h"

#include "daemon/host/fd.h"
#include "daemon/host/labels.h"

#include <dirent.h>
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

static int
set_xattr(int fd, const char *name, GVariant *value)
{
    int result = fsetxattr(fd, name, g_variant_get_data(value), g_variant_get_size(value), 0);
    if (result == 0 || errno != EBADF)
        return result;

    /* The only way to a symlink that goes by its descriptor. */
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    return setxattr(path, name, g_variant_get_data(value), g_variant_get_size(value), 0);
}

gboolean
mca_inode_write_xattrs(int fd, const McaInode *inode)
{
    for (gsize i = 0; inode->xattrs != NULL && i < g_variant_n_children(inode->xattrs); i++) {
        const char *name;
        g_autoptr(GVariant) value = NULL;
        g_variant_get_child(inode->xattrs, i, "(^&ay@ay)", &name, &value);
        if (set_xattr(fd, name, value) == 0)
            continue;

        /* A copy may land where attributes, or this one, cannot be set. */
        if (errno != ENOTSUP && errno != EPERM && errno != EACCES && errno != EINVAL)
            return FALSE;
        if (g_str_equal(name, MCA_LABEL_XATTR) && (errno == EACCES || errno == EINVAL))
            g_warning("the running SELinux policy refuses the label %s; run restorecon after the update",
                      g_variant_get_bytestring(value));
    }
    return TRUE;
}

/* The owner goes first, since changing it clears setuid bits and capabilities. */
static gboolean
write_metadata(int fd, const McaInode *inode)
{
    return fchown(fd, inode->uid, inode->gid) == 0 && mca_inode_write_xattrs(fd, inode) &&
           fchmod(fd, inode->mode) == 0;
}

static gboolean
fail_swapped(void)
{
    errno = EEXIST;
    return FALSE;
}

gboolean
mca_inode_clear_at(int directory, const char *name)
{
    if (unlinkat(directory, name, 0) == 0 ||
        (errno == EISDIR && unlinkat(directory, name, AT_REMOVEDIR) == 0))
        return TRUE;
    if (errno != ENOTEMPTY)
        return errno == ENOENT;

    g_autofree char *id = g_uuid_string_random();
    g_autofree char *aside = g_strconcat("moved-by-mcagent-", id, NULL);
    if (renameat(directory, name, directory, aside) < 0)
        return FALSE;
    g_warning("the directory %s was in the way, and is now %s", name, aside);
    return TRUE;
}

static gboolean
create_symlink_at(int directory, const char *name, const McaInode *inode)
{
    if (symlinkat(inode->target, directory, name) < 0)
        return FALSE;

    g_auto(McaFd) fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return FALSE;
    if (!S_ISLNK(info.st_mode) || info.st_nlink != 1)
        return fail_swapped();
    return fchownat(fd, "", inode->uid, inode->gid, AT_EMPTY_PATH) == 0 && mca_inode_write_xattrs(fd, inode);
}

static gboolean
create_at(int directory, const char *name, const McaInode *inode, gboolean start_flush, int *out)
{
    if (inode->type == MCA_INODE_SYMLINK)
        return create_symlink_at(directory, name, inode);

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
    return errno == EEXIST && mca_inode_clear_at(directory, name) &&
           create_at(directory, name, inode, start_flush, fd);
}

static int
open_directory_at(int directory, const char *name, struct stat *info)
{
    g_auto(McaFd) fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && fstat(fd, info) == 0 ? mca_fd_steal(&fd) : -1;
}

static gboolean
is_empty_directory(int fd)
{
    g_auto(McaFd) copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    g_autoptr(DIR) stream = copy >= 0 ? fdopendir(copy) : NULL;
    if (stream == NULL)
        return FALSE;
    mca_fd_steal(&copy);

    const struct dirent *entry;
    do
        entry = readdir(stream);
    while (entry != NULL && (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, "..")));
    return entry == NULL;
}

static gboolean
create_directory_at(int directory, const char *name, const McaInode *inode)
{
    if (mkdirat(directory, name, 0700) < 0 &&
        (errno != EEXIST || !mca_inode_clear_at(directory, name) || mkdirat(directory, name, 0700) < 0))
        return FALSE;

    struct stat info;
    g_auto(McaFd) fd = open_directory_at(directory, name, &info);
    return fd >= 0 && (is_empty_directory(fd) || fail_swapped()) && write_metadata(fd, inode);
}

/* Not every file system has the flag. */
static gboolean
rename_to_free_name(int directory, const char *from, const char *to)
{
    return renameat2(directory, from, directory, to, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && renameat(directory, from, directory, to) == 0);
}

static void
discard(int directory, const char *temporary, int flags)
{
    int cause = errno;
    (void)unlinkat(directory, temporary, flags);
    errno = cause;
}

gboolean
mca_inode_make_directory_at(int directory, const char *name, const McaInode *inode)
{
    struct stat info;
    g_auto(McaFd) fd = open_directory_at(directory, name, &info);
    if (fd >= 0)
        return (info.st_uid == inode->uid || fail_swapped()) && write_metadata(fd, inode);
    if (errno != ENOENT)
        return FALSE;

    g_autofree char *temporary = mca_temporary_name(name);
    if (create_directory_at(directory, temporary, inode) && rename_to_free_name(directory, temporary, name))
        return TRUE;
    discard(directory, temporary, AT_REMOVEDIR);
    return FALSE;
}

gboolean
mca_inode_restate_directory_at(int directory, const char *name, const McaInode *found, const McaInode *inode)
{
    struct stat info;
    g_auto(McaFd) fd = open_directory_at(directory, name, &info);

    return fd >= 0 && (info.st_uid == inode->uid || info.st_ino == found->number || fail_swapped()) &&
           write_metadata(fd, inode);
}

gboolean
mca_inode_replace_at(int directory, const char *name, const McaInode *inode)
{
    g_autofree char *temporary = mca_temporary_name(name);
    g_auto(McaFd) fd = -1;

    if (mca_inode_create_at(directory, temporary, inode, FALSE, &fd) && fsync(fd) == 0 &&
        renameat(directory, temporary, directory, name) == 0)
        return fsync(directory) == 0;

    discard(directory, temporary, 0);
    return FALSE;
}
