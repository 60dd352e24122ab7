#include "daemon/os/deployments.h"

#include "common/collections.h"
#include "common/error.h"

#include <sched.h>
#include <sys/mount.h>

#define LOCK_TIMEOUT_SECONDS 60
#define LOCK_RETRY_MICROSECONDS (100 * G_TIME_SPAN_MILLISECOND)
#define COMMIT_KIND "commit"

static McaDeployments *
deployments_new(const char *root)
{
    g_autoptr(GFile) path = root != NULL ? g_file_new_for_path(root) : NULL;
    McaDeployments *deployments = g_new0(McaDeployments, 1);
    deployments->sysroot = ostree_sysroot_new(path);
    deployments->staging = root != NULL ? &mca_staging_offline : &mca_staging_live;
    deployments->finalized = g_ptr_array_new_with_free_func(g_object_unref);
    return deployments;
}

static const char *
path_of(const McaDeployments *deployments)
{
    return g_file_peek_path(ostree_sysroot_get_path(deployments->sysroot));
}

gboolean
mca_deployments_reload(McaDeployments *deployments, GError **error)
{
    g_ptr_array_set_size(deployments->finalized, 0);
    g_clear_object(&deployments->booted);
    g_clear_object(&deployments->staged);
    if (!ostree_sysroot_load(deployments->sysroot, NULL, error))
        return mca_prefix_error(error, "reading the ostree sysroot %s", path_of(deployments));

    g_autoptr(GPtrArray) all = ostree_sysroot_get_deployments(deployments->sysroot);
    MCA_FOREACH (OstreeDeployment, deployment, all)
        if (!ostree_deployment_is_staged(deployment))
            g_ptr_array_add(deployments->finalized, g_object_ref(deployment));
    if (deployments->finalized->len == 0)
        return mca_fail(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE,
                        "the ostree sysroot %s has no deployment; make the first with `ostree admin deploy`",
                        path_of(deployments));

    OstreeDeployment *booted = deployments->staging == &mca_staging_live
                                   ? ostree_sysroot_get_booted_deployment(deployments->sysroot)
                                   : deployments->finalized->pdata[0];
    if (booted == NULL)
        return mca_fail(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE,
                        "this host was not booted by ostree; use --os-backend none");
    deployments->booted = g_object_ref(booted);
    return deployments->staging->find(deployments->sysroot, &deployments->staged, error);
}

McaDeployments *
mca_deployments_read(const char *root, GError **error)
{
    g_autoptr(McaDeployments) deployments = deployments_new(root);
    return mca_deployments_reload(deployments, error) ? g_steal_pointer(&deployments) : NULL;
}

gboolean
mca_deployments_unshare_mounts(GError **error)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0)
        return mca_fail_errno(error, "making a mount namespace, which takes root's privileges");
    return TRUE;
}

McaDeployments *
mca_deployments_lock(const char *root, GError **error)
{
    g_autoptr(McaDeployments) deployments = deployments_new(root);
    /* Locking then remounts, which must precede loading: that opens the repository, read-only if need be. */
    if (root == NULL)
        ostree_sysroot_set_mount_namespace_in_use(deployments->sysroot);

    gint64 deadline = g_get_monotonic_time() + LOCK_TIMEOUT_SECONDS * G_TIME_SPAN_SECOND;
    for (;;) {
        if (!ostree_sysroot_try_lock(deployments->sysroot, &deployments->locked, error))
            return mca_null(mca_prefix_error(error, "locking the ostree sysroot %s", path_of(deployments)));
        if (deployments->locked)
            return mca_deployments_reload(deployments, error) ? g_steal_pointer(&deployments) : NULL;
        if (g_get_monotonic_time() > deadline)
            return mca_null(
                mca_fail(error, MCA_ERROR_BUSY,
                         "another program has held the lock of the ostree sysroot %s for %d seconds; "
                         "let it finish, or stop it",
                         path_of(deployments), LOCK_TIMEOUT_SECONDS));
        g_usleep(LOCK_RETRY_MICROSECONDS);
    }
}

OstreeDeployment *
mca_deployments_find(const McaDeployments *deployments, const char *id, GError **error)
{
    MCA_FOREACH (OstreeDeployment, deployment, deployments->finalized) {
        g_autofree char *its = mca_origin_get_id(deployment);
        if (g_strcmp0(its, id) == 0)
            return deployment;
    }
    return mca_null(mca_fail(error, MCA_ERROR_STAGING_FAILED,
                             "deployment %s has no boot entry; `ostree admin status` shows those that do",
                             id));
}

static gboolean
keep_commit(McaStore *store, const char *commit, GError **error)
{
    g_autofree char *name = mca_store_name(COMMIT_KIND, commit);
    g_autofree char *kept = NULL;
    return mca_store_lookup(store, name, &kept, error) &&
           (kept != NULL || mca_store_publish(store, name, commit, error));
}

gboolean
mca_deployments_keep_commits(McaStore *store, const McaBuild *build, GError **error)
{
    return keep_commit(store, build->base, error) && keep_commit(store, build->commit, error) &&
           mca_store_flush(store, error);
}

static gboolean
add_needed(GHashTable *needed, OstreeDeployment *deployment, GError **error)
{
    g_autoptr(McaBuild) build = mca_origin_read(deployment, error);
    if (build == NULL)
        return FALSE;

    g_hash_table_add(needed, mca_store_name(COMMIT_KIND, build->commit));
    g_hash_table_add(needed, mca_store_name(COMMIT_KIND, build->base));
    MCA_FOREACH (const char, name, build->base_refs)
        g_hash_table_add(needed, g_strdup(name));
    MCA_FOREACH (const char, name, build->extension_refs)
        g_hash_table_add(needed, g_strdup(name));
    return TRUE;
}

static gboolean
prune(OstreeSysroot *sysroot, GError **error)
{
    g_autoptr(GHashTable) reachable = ostree_repo_traverse_new_reachable();
    OstreeRepoPruneOptions options = {.flags = OSTREE_REPO_PRUNE_FLAGS_REFS_ONLY, .reachable = reachable};
    int objects;
    int pruned;
    guint64 freed;
    return ostree_sysroot_cleanup_prune_repo(sysroot, &options, &objects, &pruned, &freed, NULL, error);
}

gboolean
mca_deployments_collect_garbage(const McaDeployments *deployments, GHashTable *spared, GError **error)
{
    g_autoptr(GHashTable) needed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    MCA_FOREACH (OstreeDeployment, deployment, deployments->finalized)
        if (!add_needed(needed, deployment, error))
            return FALSE;
    if (deployments->staged != NULL && !add_needed(needed, deployments->staged, error))
        return FALSE;

    g_autoptr(GPtrArray) names = spared != NULL ? mca_table_sorted_keys(spared) : g_ptr_array_new();
    MCA_FOREACH (const char, name, names)
        g_hash_table_add(needed, g_strdup(name));

    g_autoptr(McaStore) store = mca_store_new(ostree_sysroot_repo(deployments->sysroot));
    gboolean dropped = FALSE;
    if (!mca_store_drop_others(store, needed, &dropped, error))
        return FALSE;
    /* Pruning reads every tree, so it waits until it has something to gain. */
    return !dropped || ((ostree_sysroot_prepare_cleanup(deployments->sysroot, NULL, error) ||
                         mca_store_explain_failure(error)) &&
                        prune(deployments->sysroot, error));
}

void
mca_deployments_free(McaDeployments *deployments)
{
    if (deployments->locked)
        ostree_sysroot_unlock(deployments->sysroot);
    g_clear_object(&deployments->booted);
    g_clear_object(&deployments->staged);
    g_ptr_array_unref(deployments->finalized);
    g_object_unref(deployments->sysroot);
    g_free(deployments);
}
