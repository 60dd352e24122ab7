#include "daemon/os/native.h"

#include "common/collections.h"
#include "daemon/os/boot-order.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/compose.h"
#include "daemon/os/deployments.h"
#include "policy/bootable.h"
#include "policy/extension-trees.h"

/* It keeps nothing of the sysroot between calls, because admins and the shutdown change that too. */
typedef struct {
    McaOs parent;
    char *root;
    gboolean has_own_mounts;
} Native;

static McaDeployments *
look(McaOs *os, GError **error)
{
    return mca_deployments_read(((Native *)os)->root, error);
}

static McaDeployments *
lock(McaOs *os, GError **error)
{
    Native *self = (Native *)os;
    if (self->root == NULL && !self->has_own_mounts) {
        if (!mca_deployments_unshare_mounts(error))
            return NULL;
        self->has_own_mounts = TRUE;
    }
    return mca_deployments_lock(self->root, error);
}

static McaTree *
open_commit(const McaDeployments *deployments, const char *commit, GError **error)
{
    g_autoptr(McaStore) store = mca_store_new(ostree_sysroot_repo(deployments->sysroot));
    return mca_commit_tree_open(store, commit, error);
}

static McaDeployment *
describe(const McaDeployments *deployments, OstreeDeployment *deployment, GError **error)
{
    g_autoptr(McaBuild) build = mca_origin_read(deployment, error);
    if (build == NULL)
        return NULL;
    g_autoptr(McaTree) tree = open_commit(deployments, build->commit, error);
    if (tree == NULL)
        return NULL;
    g_autoptr(GPtrArray) kernels = mca_bootable_list_kernels(tree, "", error);
    if (kernels == NULL)
        return NULL;

    McaDeployment *described = g_new0(McaDeployment, 1);
    described->id = mca_origin_get_id(deployment);
    described->spec = mca_os_spec_copy(build->spec);
    described->kernel_release = kernels->len > 0 ? g_strdup(kernels->pdata[0]) : NULL;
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

static McaOsStatus *
native_query(McaOs *os, GError **error)
{
    g_autoptr(McaDeployments) deployments = look(os, error);
    if (deployments == NULL)
        return NULL;

    g_autoptr(McaOsStatus) status = g_new0(McaOsStatus, 1);
    status->default_id = mca_origin_get_id(deployments->finalized->pdata[0]);
    status->booted = describe(deployments, deployments->booted, error);
    if (status->booted == NULL)
        return NULL;
    if (deployments->staged != NULL) {
        status->staged = describe(deployments, deployments->staged, error);
        if (status->staged == NULL)
            return NULL;
    }
    return g_steal_pointer(&status);
}

/* Fails either with @error set, or with the problems in @findings. */
static McaTree *
preview(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings, GError **error)
{
    g_autoptr(McaDeployments) deployments = look(os, error);
    if (deployments == NULL)
        return NULL;
    g_autoptr(McaBuild) booted = mca_origin_read(deployments->booted, error);
    if (booted == NULL)
        return NULL;
    g_autoptr(McaBuild) build = mca_compose_reuse(booted, spec);
    if (build != NULL)
        return open_commit(deployments, build->commit, error);

    g_autoptr(McaStore) store = mca_store_new_temporary(ostree_sysroot_repo(deployments->sysroot), error);
    if (store == NULL)
        return NULL;
    const McaComposer composer = {.store = store,
                                  .booted = booted,
                                  .host = host,
                                  .for_preview = TRUE,
                                  .findings = findings,
                                  .progress = os->progress};
    build = mca_compose(&composer, spec);
    return build != NULL ? mca_commit_tree_open(store, build->commit, error) : NULL;
}

static McaTree *
native_preview(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    McaTree *tree = preview(os, spec, host, findings, &error);
    if (error != NULL)
        mca_compose_report(findings, error);
    return tree;
}

/* Succeeds with nothing staged. */
static gboolean
clear_stage(McaDeployments *deployments, GError **error)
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

/* Fails like preview(). */
static McaBuild *
build_commit(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings, GError **error)
{
    g_autoptr(McaDeployments) deployments = lock(os, error);
    if (deployments == NULL || !clear_stage(deployments, error))
        return NULL;
    g_autoptr(McaBuild) booted = mca_origin_read(deployments->booted, error);
    if (booted == NULL)
        return NULL;
    g_autoptr(McaStore) store = mca_store_new(ostree_sysroot_repo(deployments->sysroot));
    /* A pull may take long, and the repository has a lock of its own. */
    g_clear_pointer(&deployments, mca_deployments_free);

    g_autoptr(McaBuild) build = mca_compose_reuse(booted, spec);
    if (build == NULL)
        build = mca_compose(&(McaComposer){.store = store,
                                           .booted = booted,
                                           .host = host,
                                           .findings = findings,
                                           .progress = os->progress},
                            spec);
    return build != NULL && mca_deployments_keep_commits(store, build, error) ? g_steal_pointer(&build)
                                                                              : NULL;
}

static gboolean
remove_ours(McaDeployments *deployments, GError **error)
{
    return has_foreign_staged(deployments) ||
           deployments->staging->unstage(deployments->sysroot, deployments->staged, error);
}

static McaDeployment *
stage_build(McaOs *os, const McaBuild *build, GError **error)
{
    g_autoptr(McaDeployments) deployments = lock(os, error);
    if (deployments == NULL || !clear_stage(deployments, error))
        return NULL;

    McaDeployment *staged = NULL;
    if (deployments->staging->stage_locked(deployments->sysroot, deployments->booted, build, error) &&
        mca_deployments_reload(deployments, error))
        staged = describe(deployments, deployments->staged, error);
    if (staged != NULL)
        return staged;

    g_autoptr(GError) second = NULL;
    if (!mca_deployments_reload(deployments, &second) || !remove_ours(deployments, &second))
        g_message("could not remove what was staged: %s", second->message);
    return mca_null(mca_prefix_error(error, "staging commit %.12s", build->commit));
}

static McaDeployment *
native_stage_locked(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaBuild) build = build_commit(os, spec, host, findings, &error);
    McaDeployment *staged = build != NULL ? stage_build(os, build, &error) : NULL;
    if (error != NULL)
        mca_compose_report(findings, error);
    return staged;
}

static McaTree *
native_open_image(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = look(os, error);
    if (deployments == NULL)
        return NULL;
    OstreeDeployment *deployment =
        is_staged(deployments, id) ? deployments->staged : mca_deployments_find(deployments, id, error);
    return deployment != NULL ? open_commit(deployments, ostree_deployment_get_csum(deployment), error)
                              : NULL;
}

static gboolean
native_unlock(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = lock(os, error);
    if (deployments == NULL)
        return FALSE;
    if (!is_staged(deployments, id))
        return mca_fail(error, MCA_ERROR_STAGING_FAILED,
                        "deployment %s is no longer staged; let no other program stage or remove deployments "
                        "during an update",
                        id);
    return deployments->staging->unlock(deployments->sysroot, deployments->staged, error);
}

static gboolean
native_unstage(McaOs *os, GError **error)
{
    g_autoptr(McaDeployments) deployments = lock(os, error);
    return deployments != NULL && remove_ours(deployments, error);
}

static gboolean
native_finalize(McaOs *os, GError **error)
{
    if (((Native *)os)->root == NULL)
        return TRUE;

    g_autoptr(McaDeployments) deployments = lock(os, error);
    if (deployments == NULL)
        return FALSE;
    if (deployments->staged == NULL ||
        deployments->staging->finalize(deployments->sysroot, deployments->booted, deployments->staged, error))
        return TRUE;
    mca_prefix_error(error, "finalising the deployment");
    return mca_classify_error(error, MCA_ERROR_STAGING_FAILED);
}

/* Locking is what makes the mounts writable, and they stay so. */
static char *
native_open_for_writing(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = lock(os, error);
    if (deployments == NULL)
        return NULL;
    OstreeDeployment *deployment = mca_deployments_find(deployments, id, error);
    if (deployment == NULL)
        return NULL;
    g_autoptr(GFile) directory = ostree_sysroot_get_deployment_directory(deployments->sysroot, deployment);
    return g_file_get_path(directory);
}

static gboolean
native_set_default(McaOs *os, const char *id, GError **error)
{
    g_autoptr(McaDeployments) deployments = lock(os, error);
    if (deployments == NULL)
        return FALSE;
    OstreeDeployment *wanted = mca_deployments_find(deployments, id, error);
    if (wanted == NULL || wanted == deployments->finalized->pdata[0])
        return wanted != NULL;

    /* A staged deployment would take the next boot, and beside one libostree 2022.7 may skip the swap. */
    wanted = clear_stage(deployments, error) ? mca_deployments_find(deployments, id, error) : NULL;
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

static gboolean
native_pin_booted(McaOs *os, GError **error)
{
    g_autoptr(McaDeployments) deployments = lock(os, error);
    if (deployments == NULL || !mca_origin_set_pinned(deployments->sysroot, deployments->booted, TRUE, error))
        return FALSE;
    MCA_FOREACH (OstreeDeployment, deployment, deployments->finalized)
        if (!ostree_deployment_equal(deployment, deployments->booted) &&
            !mca_origin_set_pinned(deployments->sysroot, deployment, FALSE, error))
            return FALSE;
    return mca_deployments_collect_garbage(deployments, error);
}

static void
native_free(McaOs *os)
{
    g_free(((Native *)os)->root);
    g_free(os);
}

static gboolean
native_has_extension(McaOs *os, McaTree *root, const char *name)
{
    g_autofree char *path = g_strconcat(MCA_EXTENSION_RELEASE_PREFIX, name, NULL);
    g_autoptr(McaInode) release = mca_tree_follow(root, path, MCA_LOOKUP_METADATA, NULL);
    return release != NULL && release->type == MCA_INODE_FILE;
}

McaOs *
mca_native_open(const char *root, GError **error)
{
    static const McaOsClass class = {
        .name = "ostree",
        .query = native_query,
        .preview = native_preview,
        .stage_locked = native_stage_locked,
        .open_image = native_open_image,
        .unlock = native_unlock,
        .unstage = native_unstage,
        .finalize = native_finalize,
        .open_for_writing = native_open_for_writing,
        .set_default = native_set_default,
        .has_extension = native_has_extension,
        .pin_booted = native_pin_booted,
        .free = native_free,
    };
    g_autoptr(McaDeployments) deployments = mca_deployments_read(root, error);
    if (deployments == NULL)
        return mca_null(mca_classify_error(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE));

    Native *self = g_new0(Native, 1);
    *self = (Native){.parent.class = &class, .root = g_strdup(root)};
    return &self->parent;
}
