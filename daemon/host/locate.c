#include "daemon/host/locate.h"

char *
mca_host_locate(McaHost *host, const char *path, GError **error)
{
    if (host->root == NULL)
        return g_strdup(path);

    const char *name;
    g_autofree char *resolved = mca_tree_resolve(&host->disk->tree, path, MCA_RESOLVE_TRUSTING, error);
    if (resolved == NULL)
        return NULL;
    g_auto(McaFd) parent = mca_disk_open_parent(host->disk, resolved, &name);
    if (parent < 0)
        return mca_null(mca_fail_errno(error, "opening %s", path));

    g_autofree char *by_descriptor = g_strdup_printf("/proc/self/fd/%d", parent);
    g_autofree char *directory = g_file_read_link(by_descriptor, error);
    return directory != NULL ? g_build_filename(directory, name, NULL) : NULL;
}
