#include "daemon/os/rpm-ostree/links.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/host/disk.h"
#include "daemon/host/inode-writer.h"
#include "daemon/host/labels.h"
#include "policy/os/nic-names.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define GROUP "mcagent-links"

void
mca_links_save(GKeyFile *origin, const GPtrArray *pins)
{
    g_key_file_remove_group(origin, GROUP, NULL);
    MCA_FOREACH (const McaNicPin, pin, pins)
        g_key_file_set_string(origin, GROUP, pin->file, pin->contents);
}

/* Returns -1 and sets errno on failure. */
static int
make_directory(McaDisk *disk, const char *path)
{
    int fd = mca_disk_open_directory(disk, path);
    if (fd >= 0 || errno != ENOENT)
        return fd;

    g_autofree char *above = g_path_get_dirname(path);
    g_auto(McaFd) parent = make_directory(disk, above);
    if (parent < 0 || mkdirat(parent, strrchr(path, '/') + 1, 0755) != 0 || fsync(parent) != 0)
        return -1;
    return mca_disk_open_directory(disk, path);
}

static gboolean
write_unless_present(McaDisk *disk, int directory, const char *name, const char *text)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    g_autoptr(McaInode) file = mca_inode_new_file(bytes, 0644, geteuid(), getegid());
    g_autofree char *path = g_build_filename(MCA_LINKS_DIRECTORY, name, NULL);
    g_autoptr(McaInode) labelled = mca_labels_attach(disk, path, file);
    struct stat present;
    return fstatat(directory, name, &present, AT_SYMLINK_NOFOLLOW) == 0 ||
           mca_inode_replace_at(directory, name, labelled);
}

gboolean
mca_links_write(GKeyFile *origin, const char *root, GError **error)
{
    g_auto(GStrv) names = origin != NULL ? g_key_file_get_keys(origin, GROUP, NULL, NULL) : NULL;
    if (names == NULL)
        return TRUE;

    g_autoptr(McaDisk) disk = mca_disk_open(root, NULL, error);
    g_autofree char *path =
        disk != NULL ? mca_tree_resolve(&disk->tree, MCA_LINKS_DIRECTORY, MCA_RESOLVE_ALL, error) : NULL;
    if (path == NULL)
        return FALSE;
    g_auto(McaFd) directory = make_directory(disk, path);
    for (char **name = names; *name != NULL; name++) {
        g_autofree char *text = g_key_file_get_string(origin, GROUP, *name, error);
        if (text == NULL)
            return FALSE;
        if (directory < 0 || !write_unless_present(disk, directory, *name, text))
            return mca_fail_errno(error, "writing " MCA_LINKS_DIRECTORY "/%s", *name);
    }
    return TRUE;
}
