#include "daemon/os/libostree.h"

#include "common/collections.h"
#include "daemon/os/boot-order.h"
#include "daemon/os/commit-tree.h"
#include "policy/os/bootable.h"

McaDeployments *
mca_libostree_look(McaOs *os, GError **error)
{
    return mca_deployments_read(((McaLibostree *)os)->root, error);
}

McaDeployments *
mca_libostree_lock(McaOs *os, GError **error)
{
    McaLibostree *self = (McaLibostree *)os;
    if (self->root == NULL && !self->has_own_mounts) {
        if (!mca_deployments_unshare_mounts(error))
            return NULL;
        self->has_own_mounts = TRUE;
    }
    return mca_deployments_lock(self->root, error);
}

McaTree *
mca_libostree_open_commit(const McaDeployments *deployments, const char *commit, GError **error)
{
    g_autoptr(McaStore) store = mca_store_new(ostree_sysroot_repo(deployments->sysroot));
    return mca_commit_tree_open(store, commit, error);
}

McaDeployment *
mca_libostree_describe(McaOs *os, const McaDeployments *deployments, OstreeDeployment *deployment,
                       GError **error)
{
    g_autoptr(McaBuild) build = ((McaLibostree *)os)->read(deployments, deployment, error);
    if (build == NULL)
        return NULL;
    g_autoptr(McaTree) tree = mca_libostree_open_commit(deployments, build->commit, error);
    if (tree == NULL)
        return NULL;
    g_autoptr(GPtrArray) kernels = mca_bootable_list_kernels(tree, "", error);
    if (kernels == NULL)
        return NULL;

    McaDeployment *described = g_new0(McaDeployment, 1);
    described->id = mca_origin_get_id(deployment);
    described->spec = mca_os_spec_copy(build->spec);
    described->kernel_release = kernels->len > 0 ? g_strdup(kernels->pdata[0]) : NULL;
    described->origin_image = mca_origin_get_image(deployment);
    return described;
}

static gboolean
is_staged(const McaDeployments *deployments, const char *id)
{
    g_autofree char *staged = deployments->staged != NULL ? mca_origin_get_id(deployments->staged) : NULL;
    return staged != NULL && g_strcmp0(staged, id) == 0;
}

static gboolean
has_foreign_staged(const McaDeployments *deployments)
{
    return deployments->staged != NULL && !mca_origin_is_ours(deployments->staged);
}

McaOsStatus *
mca_libostree_query(McaOs *os, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_look(os, error);
    if (deployments == NULL)
        return NULL;

    g_autoptr(McaOsStatus) status = g_new0(McaOsStatus, 1);
    status->default_id = mca_origin_get_id(deployments->finalized->pdata[0]);
    status->booted = mca_libostree_describe(os, deployments, deployments->booted, error);
    if (status->booted == NULL)
        return NULL;
    if (deployments->staged != NULL) {
        status->staged = mca_libostree_describe(os, deployments, deployments->staged, error);
        if (status->staged == NULL)
            return NULL;
    }
    return g_steal_pointer(&status);
}

gboolean
mca_libostree_clear_stage(McaDeployments *deployments, GError **error)
{
    if (deployments->staged == NULL)
        return TRUE;
    if (has_foreign_staged(deployments))
        return mca_fail(error, MCA_ERROR_STAGING_FAILED,
                        "someone else has staged a deployment of commit %.12s; reboot into it, or remove it "
                        "with `ostree admin undeploy 0`",
                        ostree_deployment_get_csum(deployments->staged));
    return deployments->staging->unstage(deployments->sysroot, deployments->staged, error) &&
           mca_deployments_reload(deployments, error);
}

gboolean
mca_libostree_remove_ours(McaDeployments *deployments, GError **error)
{
    return has_foreign_staged(deployments) ||
           deployments->staging->unstage(deployments->sysroot, deployments->staged, error);
}

McaTree *
mca_libostree_open_image(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_look(os, error);
    if (deployments == NULL)
        return NULL;
    OstreeDeployment *deployment =
        is_staged(deployments, id) ? deployments->staged : mca_deployments_find(deployments, id, error);
    return deployment != NULL
               ? mca_libostree_open_commit(deployments, ostree_deployment_get_csum(deployment), error)
               : NULL;
}

gboolean
mca_libostree_unlock(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL)
        return FALSE;
    if (!is_staged(deployments, id))
        return mca_fail(error, MCA_ERROR_STAGING_FAILED,
                        "deployment %s is no longer staged; let no other program stage or remove deployments "
                        "during an update",
                        id);
    return deployments->staging->unlock(deployments->sysroot, deployments->staged, error);
}

/* Only we make what is ours, so a no needs no lock. The look may fail while another program is writing. */
static gboolean
may_have_ours(McaOs *os)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_look(os, NULL);
    if (deployments == NULL)
        return TRUE;
    return deployments->staged != NULL ? !has_foreign_staged(deployments)
                                       : deployments->staging->has_leftovers(deployments->sysroot);
}

gboolean
mca_libostree_unstage(McaOs *os, GError **error)
{
    if (!may_have_ours(os))
        return TRUE;

    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    return deployments != NULL && mca_libostree_remove_ours(deployments, error);
}

gboolean
mca_libostree_finalize(McaOs *os, GError **error)
{
    if (((McaLibostree *)os)->root == NULL)
        return TRUE;

    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL)
        return FALSE;
    if (deployments->staged == NULL ||
        deployments->staging->finalize(deployments->sysroot, deployments->booted, deployments->staged, error))
        return TRUE;
    mca_prefix_error(error, "finalising the deployment");
    return mca_classify_error(error, MCA_ERROR_STAGING_FAILED);
}

/* Locking is what makes the mounts writable, and they stay so. */
char *
mca_libostree_open_for_writing(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL)
        return NULL;
    OstreeDeployment *deployment = mca_deployments_find(deployments, id, error);
    if (deployment == NULL)
        return NULL;
    g_autoptr(GFile) directory = ostree_sysroot_get_deployment_directory(deployments->sysroot, deployment);
    return g_file_get_path(directory);
}

gboolean
mca_libostree_set_default(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL)
        return FALSE;
    OstreeDeployment *wanted = mca_deployments_find(deployments, id, error);
    if (wanted == NULL || wanted == deployments->finalized->pdata[0])
        return wanted != NULL;

    /* A staged deployment would take the next boot, and beside one libostree 2022.7 may skip the swap. */
    wanted =
        mca_libostree_clear_stage(deployments, error) ? mca_deployments_find(deployments, id, error) : NULL;
    if (wanted == NULL)
        return FALSE;

    g_autoptr(GPtrArray) order = g_ptr_array_new();
    g_ptr_array_add(order, wanted);
    MCA_FOREACH (OstreeDeployment, deployment, deployments->finalized)
        if (deployment != wanted)
            g_ptr_array_add(order, deployment);
    return mca_boot_order_write(deployments->sysroot, order, error) ||
           mca_prefix_error(error, "making deployment %s the default", id);
}

gboolean
mca_libostree_pin_booted(McaOs *os, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL || !mca_origin_set_pinned(deployments->sysroot, deployments->booted, TRUE, error))
        return FALSE;
    MCA_FOREACH (OstreeDeployment, deployment, deployments->finalized)
        if (!ostree_deployment_equal(deployment, deployments->booted) &&
            !mca_origin_set_pinned(deployments->sysroot, deployment, FALSE, error))
            return FALSE;
    return mca_deployments_collect_garbage(deployments, NULL, error);
}

void
mca_libostree_free(McaOs *os)
{
    g_free(((McaLibostree *)os)->root);
    g_free(os);
}

McaOs *
mca_libostree_open(const McaOsClass *class, McaBuildReader read, const char *root, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_deployments_read(root, error);
    if (deployments == NULL)
        return mca_null(mca_classify_error(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE));

    McaLibostree *self = g_new0(McaLibostree, 1);
    *self = (McaLibostree){.parent.class = class, .read = read, .root = g_strdup(root)};
    return &self->parent;
}
