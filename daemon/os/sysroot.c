#include "daemon/os/sysroot.h"

#include "common/error.h"

#include <ostree.h>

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
    g_autoptr(GFile) path = g_file_new_for_path(root);
    g_autoptr(OstreeSysroot) sysroot = ostree_sysroot_new(path);
    if (!ostree_sysroot_load(sysroot, NULL, error))
        return mca_prefix_error(error, "reading the ostree sysroot %s", root);

    g_autoptr(GPtrArray) deployments = ostree_sysroot_get_deployments(sysroot);
    if (deployments->len == 0)
        return mca_fail(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE,
                        "the ostree sysroot %s has no deployment; make the first with `ostree admin deploy`",
                        root);

    OstreeDeployment *first = deployments->pdata[0];
    g_autofree char *directory = ostree_sysroot_get_deployment_dirpath(sysroot, first);
    *deployment = g_build_filename(root, directory, NULL);
    *var = g_build_filename(root, "ostree", "deploy", ostree_deployment_get_osname(first), "var", NULL);
    return TRUE;
}
