#include "daemon/os/rpm-ostree/site.h"

#include "common/error.h"
#include "daemon/os/sysroot.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_OPEN_DIRECTORIES 16

McaRpmSite *
mca_rpm_site_open(const char *root, GError **error)
{
    g_autofree char *deployment = NULL;
    g_autofree char *var = NULL;
    if (root != NULL && !mca_sysroot_locate(root, &deployment, &var, error))
        return NULL;
    McaDisk *disk = mca_disk_open(root != NULL ? deployment : "/", var, error);
    if (disk == NULL)
        return NULL;

    McaRpmSite *site = g_new0(McaRpmSite, 1);
    *site = (McaRpmSite){disk, g_build_filename(root != NULL ? root : "/", "run", NULL)};
    return site;
}

void
mca_rpm_site_free(McaRpmSite *site)
{
    mca_disk_free(site->disk);
    g_free(site->run);
    g_free(site);
}

char *
mca_rpm_site_read(const McaRpmSite *site, const char *name)
{
    g_autofree char *path = g_build_filename(site->run, MCA_RPM_RUN_DIRECTORY, name, NULL);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

gboolean
mca_rpm_site_write(const McaRpmSite *site, const char *name, const char *text, GError **error)
{
    g_autofree char *directory = g_build_filename(site->run, MCA_RPM_RUN_DIRECTORY, NULL);
    g_autofree char *path = g_build_filename(directory, name, NULL);
    if (g_mkdir_with_parents(directory, 0755) != 0)
        return mca_fail_errno(error, "making %s", directory);
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

gboolean
mca_rpm_site_remove(const McaRpmSite *site, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(site->run, MCA_RPM_RUN_DIRECTORY, name, NULL);
    return unlink(path) == 0 || errno == ENOENT || mca_fail_errno(error, "removing %s", path);
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

gboolean
mca_rpm_remove_tree(const char *path)
{
    return nftw(path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}
