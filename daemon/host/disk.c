#include "daemon/host/disk.h"

#include "common/error.h"
#include "common/limits.h"
#include "common/paths.h"
#include "daemon/host/labels.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

gboolean
mca_disk_errno_is_absent(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG;
}

static int
walk_down(int top, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_auto(McaFd) fd = fcntl(top, F_DUPFD_CLOEXEC, 3);

    for (GStrv name = names; fd >= 0 && *name != NULL; name++) {
        g_auto(McaFd) above = fd;
        fd = openat(above, *name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return mca_fd_steal(&fd);
}

/* In one call where the kernel, and a container's filter, allow it. */
static int
open_below(int top, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};
    int fd = (int)syscall(SYS_openat2, top, path, &how, sizeof how);
    return fd < 0 && (errno == ENOSYS || errno == EPERM) ? walk_down(top, path) : fd;
}

int
mca_disk_open_parent(McaDisk *disk, const char *path, const char **name)
{
    gboolean in_var = disk->var_fd >= 0 && mca_path_is_within(path, "/var");
    const char *rest = path + (in_var ? strlen("/var") : 0);
    rest += *rest == '/';

    const char *slash = strrchr(rest, '/');
    g_autofree char *directory = slash != NULL ? g_strndup(rest, slash - rest) : g_strdup(".");
    *name = slash != NULL ? slash + 1 : *rest != '\0' ? rest : ".";

    /* Paths are resolved by now, so this one is from a damaged record. */
    if (strstr(path, "/../") != NULL || g_str_has_suffix(path, "/..")) {
        errno = EINVAL;
        return -1;
    }
    return open_below(in_var ? disk->var_fd : disk->root_fd, directory);
}

int
mca_disk_open_directory(McaDisk *disk, const char *path)
{
    const char *name;
    g_auto(McaFd) parent = mca_disk_open_parent(disk, path, &name);
    return parent >= 0 ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
}

/* An attribute that cannot be read is left out: it is no reason to refuse an update. */
static GVariant *
read_xattrs(int fd)
{
    if (flistxattr(fd, NULL, 0) <= 0)
        return NULL;

    g_autofree char *names = g_malloc(XATTR_LIST_MAX);
    g_autofree char *value = g_malloc(XATTR_SIZE_MAX);
    g_auto(GVariantBuilder) xattrs = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(ayay)"));
    ssize_t length = flistxattr(fd, names, XATTR_LIST_MAX);

    for (const char *name = names; name < names + MAX(length, 0); name += strlen(name) + 1) {
        ssize_t size = fgetxattr(fd, name, value, XATTR_SIZE_MAX);
        if (size >= 0)
            g_variant_builder_add(&xattrs, "(^ay@ay)", name,
                                  g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, value, size, 1));
    }
    return g_variant_ref_sink(g_variant_builder_end(&xattrs));
}

static gboolean
read_target(int parent, const char *name, McaInode *inode)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(parent, name, target, sizeof target);
    if (length >= 0)
        inode->target = g_strndup(target, length);
    return length >= 0;
}

static McaInodeType
get_type(mode_t mode)
{
    if (S_ISREG(mode))
        return MCA_INODE_FILE;
    if (S_ISDIR(mode))
        return MCA_INODE_DIRECTORY;
    return S_ISLNK(mode) ? MCA_INODE_SYMLINK : MCA_INODE_SPECIAL;
}

static McaInode *
new_inode(const struct stat *info)
{
    McaInode *inode =
        mca_inode_new(get_type(info->st_mode), info->st_mode & 07777, info->st_uid, info->st_gid);
    inode->size = info->st_size;
    inode->device = info->st_dev;
    inode->number = info->st_ino;
    return inode;
}

typedef struct {
    GBytes *contents;
    gsize *held_bytes;
} Holding;

static void
holding_free(gpointer data)
{
    Holding *holding = data;
    *holding->held_bytes -= g_bytes_get_size(holding->contents);
    g_rc_box_release(holding->held_bytes);
    g_bytes_unref(holding->contents);
    g_free(holding);
}

/* Takes @contents, and counts them for as long as the result lives. */
static GBytes *
hold(McaDisk *disk, GBytes *contents)
{
    Holding holding = {contents, g_rc_box_acquire(disk->held_bytes)};
    *disk->held_bytes += g_bytes_get_size(contents);
    return g_bytes_new_with_free_func(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents),
                                      holding_free, g_memdup2(&holding, sizeof holding));
}

/* Something else may have taken the file's place since it was looked at: a FIFO, which must not block, or
 * another's secret, which must not get the first one's owner. */
static McaInode *
read_file(McaDisk *disk, int parent, const char *name, const char *path, GError **error)
{
    g_auto(McaFd) fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return mca_null(mca_fail_errno(error, "reading %s", path));

    g_autoptr(McaInode) inode = new_inode(&info);
    if (inode->type != MCA_INODE_FILE)
        return g_steal_pointer(&inode);
    if (*disk->held_bytes > MCA_MAX_HELD_BYTES)
        return mca_null(
            mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                     "the files at the config's paths have more than %zu MiB; move the large ones away",
                     MCA_MAX_HELD_BYTES / MCA_MIB));

    GBytes *contents = mca_fd_read_all(fd, MCA_MAX_FILE_BYTES);
    if (contents == NULL && errno == EFBIG)
        return mca_null(mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                                 "%s is larger than the %zu MiB that can be read or saved; move it away",
                                 path, MCA_MAX_FILE_BYTES / MCA_MIB));
    if (contents == NULL)
        return mca_null(mca_fail_errno(error, "reading %s", path));
    inode->contents = hold(disk, contents);
    inode->xattrs = read_xattrs(fd);
    return g_steal_pointer(&inode);
}

static McaInode *
disk_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    const char *name;
    g_auto(McaFd) parent = mca_disk_open_parent((McaDisk *)tree, path, &name);
    struct stat info;

    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return mca_disk_errno_is_absent() ? mca_inode_new_absent()
                                          : mca_null(mca_fail_errno(error, "looking at %s", path));
    if (S_ISREG(info.st_mode) && depth == MCA_LOOKUP_CONTENTS)
        return read_file((McaDisk *)tree, parent, name, path, error);

    g_autoptr(McaInode) inode = new_inode(&info);
    if (inode->type == MCA_INODE_SYMLINK && !read_target(parent, name, inode))
        return mca_null(mca_fail_errno(error, "reading %s", path));
    return g_steal_pointer(&inode);
}

static GPtrArray *
disk_list(McaTree *tree, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_auto(McaFd) fd = mca_disk_open_directory((McaDisk *)tree, path);
    g_autoptr(DIR) directory = fd >= 0 ? fdopendir(fd) : NULL;

    if (directory == NULL)
        return mca_disk_errno_is_absent() ? g_steal_pointer(&names)
                                          : mca_null(mca_fail_errno(error, "listing %s", path));
    mca_fd_steal(&fd);

    for (const struct dirent *entry; (errno = 0, entry = readdir(directory)) != NULL;)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    return errno == 0 ? g_steal_pointer(&names) : mca_null(mca_fail_errno(error, "listing %s", path));
}

static int
disk_open(McaTree *tree, const char *path)
{
    const char *name;
    g_auto(McaFd) parent = mca_disk_open_parent((McaDisk *)tree, path, &name);
    return parent >= 0 ? openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
}

static gboolean
disk_holds(McaTree *tree, const char *path, GBytes *contents)
{
    g_autoptr(McaInode) inode = disk_lookup(tree, path, MCA_LOOKUP_METADATA, NULL);
    if (inode == NULL || inode->type != MCA_INODE_FILE || inode->size != g_bytes_get_size(contents))
        return FALSE;

    g_auto(McaFd) fd = disk_open(tree, path);
    return fd >= 0 && mca_fd_reads_as(fd, contents);
}

void
mca_disk_free(McaDisk *disk)
{
    mca_fd_close(disk->root_fd);
    mca_fd_close(disk->var_fd);
    g_clear_pointer(&disk->labels, mca_labels_free);
    g_rc_box_release(disk->held_bytes);
    g_free(disk);
}

static void
disk_free(McaTree *tree)
{
    mca_disk_free((McaDisk *)tree);
}

McaDisk *
mca_disk_open(const char *root, const char *var, GError **error)
{
    static const McaTreeClass class = {disk_lookup, disk_list, disk_free, disk_open, disk_holds};
    g_autoptr(McaDisk) disk = g_new(McaDisk, 1);
    *disk = (McaDisk){
        {&class}, open(root, O_PATH | O_DIRECTORY | O_CLOEXEC), -1, .held_bytes = g_rc_box_new0(gsize)};

    if (disk->root_fd < 0)
        return mca_null(mca_fail_errno(error, "opening %s", root));
    if (var != NULL && (disk->var_fd = open(var, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return mca_null(mca_fail_errno(error, "opening %s", var));
    return g_steal_pointer(&disk);
}

/* The nearest directory that exists above @path. */
static int
open_ancestor(McaDisk *disk, const char *path)
{
    const char *name;
    int fd = mca_disk_open_parent(disk, path, &name);
    if (fd >= 0 || !mca_disk_errno_is_absent())
        return fd;

    g_autofree char *parent = g_path_get_dirname(path);
    return open_ancestor(disk, parent);
}

static const char *
find_obstacle_at(McaDisk *disk, const char *path)
{
    const char *name;
    g_auto(McaFd) parent = mca_disk_open_parent(disk, path, &name);
    struct statx info;

    if (parent < 0 || statx(parent, name, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &info) < 0)
        return NULL;
    if ((info.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) != 0)
        return "is immutable; lift that with chattr -ia";
    if ((info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 && !S_ISDIR(info.stx_mode))
        return "is a mount point; unmount it, or choose another path";
    return NULL;
}

McaRoom
mca_disk_measure(gpointer data, const char *path)
{
    McaDisk *disk = data;
    g_auto(McaFd) above = open_ancestor(disk, path);
    struct statfs usage;
    struct stat info;

    if (above < 0 || fstatfs(above, &usage) < 0 || fstat(above, &info) < 0)
        return (McaRoom){"cannot be reached; check the permissions of its parents"};

    /* A file system with no size, such as a ramfs, has no limit either. */
    guint64 blocks = geteuid() == 0 ? usage.f_bfree : usage.f_bavail;
    McaRoom room = {NULL, info.st_dev, usage.f_blocks > 0 ? blocks * usage.f_bsize : G_MAXUINT64};
    if (usage.f_files > 0 && usage.f_ffree == 0)
        room.free_bytes = 0;

    if ((usage.f_flags & ST_RDONLY) != 0)
        room.obstacle = "is on a read-only mount; choose another path, or mount it for writing";
    else if (disk->running &&
             (usage.f_type == TMPFS_MAGIC || usage.f_type == PROC_SUPER_MAGIC || usage.f_type == SYSFS_MAGIC))
        room.obstacle =
            "does not outlast a boot; write a file in /etc/tmpfiles.d or /etc/sysctl.d that sets it";
    else if (faccessat(above, ".", W_OK | X_OK, AT_EACCESS) < 0)
        room.obstacle = "is in a directory that cannot be written; run as root, or lift chattr +i from it";
    else
        room.obstacle = find_obstacle_at(disk, path);
    return room;
}
