#include "daemon/os/rpm-ostree/auth-file.h"

#include "common/error.h"
#include "common/text.h"
#include "daemon/registry/secrets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The file is a link to ours, so that after a kill it is plain whose it is. */
#define NAME "auth.json"
#define TARGET "../" MCA_RPM_RUN_DIRECTORY "/" NAME
#define ASIDE_SUFFIX ".mcagent-aside"

gboolean
mca_auth_file_lend(const McaRpmSite *site, McaTree *host, GError **error)
{
    g_autoptr(GBytes) merged = mca_registry_merge_credentials(host, error);
    if (merged == NULL)
        return FALSE;
    g_autofree char *text = mca_text_from_bytes(merged);
    if (!mca_rpm_site_write(site, NAME, text, error))
        return FALSE;

    g_autofree char *directory = g_build_filename(site->run, "ostree", NULL);
    g_autofree char *path = g_build_filename(directory, NAME, NULL);
    g_autofree char *aside = g_strconcat(path, ASIDE_SUFFIX, NULL);
    if (g_mkdir_with_parents(directory, 0755) != 0 || (rename(path, aside) != 0 && errno != ENOENT) ||
        symlink(TARGET, path) != 0)
        return mca_fail_errno(error, "writing %s", path);
    return TRUE;
}

gboolean
mca_auth_file_reclaim(const McaRpmSite *site, GError **error)
{
    g_autofree char *path = g_build_filename(site->run, "ostree", NAME, NULL);
    g_autofree char *aside = g_strconcat(path, ASIDE_SUFFIX, NULL);
    g_autofree char *target = g_file_read_link(path, NULL);
    if (g_strcmp0(target, TARGET) == 0 && unlink(path) != 0)
        return mca_fail_errno(error, "removing %s", path);

    /* A file that someone has put there since is newer than the one that was put aside. */
    if (renameat2(AT_FDCWD, aside, AT_FDCWD, path, RENAME_NOREPLACE) != 0 && errno != ENOENT &&
        (errno != EEXIST || unlink(aside) != 0))
        return mca_fail_errno(error, "putting %s back", path);
    return mca_rpm_site_remove(site, NAME, error);
}
