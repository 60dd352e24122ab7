#include "daemon/os/sysroot.h"

#include "daemon/os/deployments.h"

gboolean
mca_sysroot_exists(const char *root)
{
    if (root == NULL)
        return g_file_test(OSTREE_PATH_BOOTED, G_FILE_TEST_EXISTS);

    g_autofree char *repo = g_build_filename(root, "ostree", "repo", NULL);
    g_autofree char *stateroots = g_build_filename(root, "ostree", "deploy", NULL);
    return g_file_test(repo, G_FILE_TEST_IS_DIR) && g_file_test(stateroots, G_FILE_TEST_IS_DIR);
}

gboolean
mca_sysroot_locate(const char *root, char **deployment, char **var, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_deployments_read(root, error);
    if (deployments == NULL)
        return FALSE;

    OstreeDeployment *first = deployments->booted;
    g_autofree char *directory = ostree_sysroot_get_deployment_dirpath(deployments->sysroot, first);
    *deployment = g_build_filename(root, directory, NULL);
    *var = g_build_filename(root, "ostree", "deploy", ostree_deployment_get_osname(first), "var", NULL);
    return TRUE;
}
