#include "daemon/host/state-dir.h"

#include "common/paths.h"
#include "common/text.h"
#include "daemon/host/inode-writer.h"
#include "daemon/host/labels.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAKE_ATTEMPTS 5

/* No lock exists yet, so another agent may be at the same names. */
static gboolean
make_directory(int parent, const char *name, const McaInode *inode)
{
    for (guint attempt = 1; !mca_inode_make_directory_at(parent, name, inode); attempt++)
        if (attempt == MAKE_ATTEMPTS || (errno != EEXIST && errno != ENOENT))
            return FALSE;
    return TRUE;
}

static int
make_directories(McaDisk *disk, const char *path)
{
    int fd = mca_disk_open_directory(disk, path);
    if (fd >= 0 || errno != ENOENT || g_str_equal(path, "/"))
        return fd;

    g_autofree char *above = g_path_get_dirname(path);
    g_auto(McaFd) parent = make_directories(disk, above);
    g_autoptr(McaInode) inode = mca_inode_new(MCA_INODE_DIRECTORY, 0755, geteuid(), getegid());
    if (parent < 0)
        return -1;

    g_autoptr(McaInode) labelled = mca_labels_attach(disk, path, inode);
    if (!make_directory(parent, strrchr(path, '/') + 1, labelled) || fsync(parent) < 0)
        return -1;
    return mca_disk_open_directory(disk, path);
}

/* Where the file @name, or with NULL the directory, really is. */
static char *
locate(McaDisk *disk, const char *name)
{
    g_autofree char *resolved = mca_tree_resolve(&disk->tree, MCA_STATE_DIR, MCA_RESOLVE_ALL, NULL);
    return g_build_filename(resolved != NULL ? resolved : MCA_STATE_DIR, name, NULL);
}

/* Returns -1 and sets errno on failure. */
static int
open_store(McaDisk *disk, gboolean create)
{
    g_autofree char *path = locate(disk, NULL);
    return create ? make_directories(disk, path) : mca_disk_open_directory(disk, path);
}

gboolean
mca_state_dir_read(McaDisk *disk, const char *name, GBytes **contents, GError **error)
{
    g_auto(McaFd) store = open_store(disk, FALSE);
    g_auto(McaFd) fd = store >= 0 ? openat(store, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;

    *contents = fd >= 0 ? mca_fd_read_all(fd, G_MAXSSIZE) : NULL;
    return *contents != NULL || errno == ENOENT ||
           mca_fail_errno(error, "reading " MCA_STATE_DIR "/%s", name);
}

gboolean
mca_state_dir_has(McaDisk *disk, const char *name)
{
    g_auto(McaFd) store = open_store(disk, FALSE);
    struct stat info;
    return store >= 0 && fstatat(store, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
}

gboolean
mca_state_dir_write(McaDisk *disk, const char *name, GBytes *contents, guint32 mode, GError **error)
{
    g_auto(McaFd) store = open_store(disk, TRUE);
    if (store < 0)
        return mca_fail_errno(error, "making " MCA_STATE_DIR);

    g_autoptr(McaInode) file = mca_inode_new_file(contents, mode, geteuid(), getegid());
    g_autofree char *path = locate(disk, name);
    g_autoptr(McaInode) labelled = mca_labels_attach(disk, path, file);
    return mca_inode_replace_at(store, name, labelled) ||
           mca_fail_errno(error, "writing " MCA_STATE_DIR "/%s", name);
}

gboolean
mca_state_dir_remove(McaDisk *disk, const char *name, GError **error)
{
    g_auto(McaFd) store = open_store(disk, FALSE);
    if (store >= 0 && unlinkat(store, name, 0) == 0 && fsync(store) == 0)
        return TRUE;
    return errno == ENOENT || mca_fail_errno(error, "removing " MCA_STATE_DIR "/%s", name);
}

gboolean
mca_state_dir_rename(McaDisk *disk, const char *from, const char *to, GError **error)
{
    g_auto(McaFd) store = open_store(disk, FALSE);
    if (store >= 0 && renameat(store, from, store, to) == 0 && fsync(store) == 0)
        return TRUE;
    return errno == ENOENT || mca_fail_errno(error, "renaming " MCA_STATE_DIR "/%s", from);
}

char *
mca_state_dir_read_note(McaDisk *disk, const char *name)
{
    g_autoptr(GBytes) bytes = NULL;
    return mca_state_dir_read(disk, name, &bytes, NULL) && bytes != NULL ? mca_text_from_bytes(bytes) : NULL;
}

gboolean
mca_state_dir_write_note(McaDisk *disk, const char *name, const char *text, GError **error)
{
    g_autoptr(GBytes) bytes = text != NULL ? g_bytes_new(text, strlen(text)) : NULL;
    return bytes != NULL ? mca_state_dir_write(disk, name, bytes, 0644, error)
                         : mca_state_dir_remove(disk, name, error);
}

int
mca_state_dir_lock(McaDisk *disk, const char *name, GError **error)
{
    /* Whoever can open the file can hold the lock, so only its owner can. */
    g_autofree char *path = locate(disk, name);
    g_auto(McaFd) store = open_store(disk, TRUE);
    g_auto(McaFd) fd = store >= 0 ? mca_labels_open_lock(disk, store, path, O_RDONLY) : -1;

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return mca_fd_steal(&fd);
    if (errno == EWOULDBLOCK)
        mca_fail(error, MCA_ERROR_BUSY,
                 "another mcagent holds " MCA_STATE_DIR "/%s; wait for it, or see `mcagent status`", name);
    else if (errno == EACCES)
        mca_fail(error, MCA_ERROR_HOST, "no permission to lock " MCA_STATE_DIR "/%s; run as root", name);
    else
        mca_fail_errno(error, "locking " MCA_STATE_DIR "/%s", name);
    return -1;
}
