#include "daemon/host/install-files.h"

#include "daemon/host/inode-writer.h"
#include "daemon/host/labels.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int
open_directory_of(McaDisk *disk, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *resolved = mca_tree_resolve(&disk->tree, parent, MCA_RESOLVE_ALL, NULL);
    return mca_disk_open_directory(disk, resolved != NULL ? resolved : parent);
}

static const char *
get_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

gboolean
mca_install_file_retire(McaDisk *disk, const char *path, const char *used, GError **error)
{
    g_auto(McaFd) directory = open_directory_of(disk, path);

    if (directory >= 0 && renameat(directory, get_name(path), directory, get_name(used)) == 0 &&
        fsync(directory) == 0)
        return TRUE;
    return errno == ENOENT || mca_fail_errno(error, "renaming %s to %s", path, used);
}

gboolean
mca_install_file_write(McaDisk *disk, const char *path, GBytes *contents, GError **error)
{
    g_autoptr(McaInode) found = mca_tree_follow(&disk->tree, path, MCA_LOOKUP_CONTENTS, NULL);
    if (found != NULL && found->contents != NULL && g_bytes_equal(found->contents, contents))
        return TRUE;

    g_autoptr(McaInode) file = mca_inode_new_file(contents, 0644, geteuid(), getegid());
    g_autoptr(McaInode) labelled = mca_labels_attach(disk, path, file);
    g_auto(McaFd) directory = open_directory_of(disk, path);
    return (directory >= 0 && mca_inode_replace_at(directory, get_name(path), labelled)) ||
           mca_fail_errno(error, "writing %s", path);
}
