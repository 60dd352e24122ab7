#include "daemon/os/native.h"

#include "daemon/os/commit-tree.h"
#include "daemon/os/compose.h"
#include "daemon/os/idle.h"
#include "daemon/os/libostree.h"
#include "policy/os/extension-trees.h"

static McaBuild *
read_build(const McaDeployments *deployments, OstreeDeployment *deployment, GError **error)
{
    return mca_origin_read(deployment, error);
}

/* The build whose commits may serve for @spec: the booted one, unless @spec names another that is still
 * there. */
static McaBuild *
read_starting_point(const McaDeployments *deployments, const McaOsSpec *spec, GError **error)
{
    OstreeDeployment *named =
        spec->deployment != NULL ? mca_deployments_find(deployments, spec->deployment, NULL) : NULL;
    return mca_origin_read(named != NULL ? named : deployments->booted, error);
}

/* Fails either with @error set, or with the problems in @findings. */
static McaTree *
preview(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_look(os, error);
    if (deployments == NULL)
        return NULL;
    g_autoptr(McaBuild) booted = read_starting_point(deployments, spec, error);
    if (booted == NULL)
        return NULL;
    g_autoptr(McaBuild) build = mca_compose_reuse(booted, spec);
    if (build != NULL)
        return mca_libostree_open_commit(deployments, build->commit, error);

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

/* Fails like preview(). Either way, sets *@growth as mca_store_get_growth() gives it. */
static McaBuild *
build_commit(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings, GHashTable **growth,
             GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL || !mca_libostree_clear_stage(deployments, error))
        return NULL;
    g_autoptr(McaBuild) booted = read_starting_point(deployments, spec, error);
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
    gboolean kept = build != NULL && mca_deployments_keep_commits(store, build, error);
    *growth = mca_store_get_growth(store);
    return kept ? g_steal_pointer(&build) : NULL;
}

/* Targets that are refused or superseded would otherwise fill the disk. What the latest pull has got so far
 * stays, for its next try. */
static void
drop_earlier_pulls(McaOs *os, GHashTable *latest)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, &error);
    if (deployments == NULL || !mca_deployments_collect_garbage(deployments, latest, &error))
        g_message("could not prune earlier pulls: %s", error->message);
}

static McaDeployment *
stage_build(McaOs *os, const McaBuild *build, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL || !mca_libostree_clear_stage(deployments, error))
        return NULL;

    McaDeployment *staged = NULL;
    if (deployments->staging->stage_locked(deployments->sysroot, deployments->booted, build, error) &&
        mca_deployments_reload(deployments, error))
        staged = mca_libostree_describe(os, deployments, deployments->staged, error);
    if (staged != NULL)
        return staged;

    g_autoptr(GError) second = NULL;
    if (!mca_deployments_reload(deployments, &second) || !mca_libostree_remove_ours(deployments, &second))
        g_message("could not remove what was staged: %s", second->message);
    return mca_null(mca_prefix_error(error, "staging commit %.12s", build->commit));
}

static McaDeployment *
native_stage_locked(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings)
{
    G_GNUC_UNUSED g_autoptr(McaIdle) idle = mca_idle_begin(os->idle_s);
    g_autoptr(GError) error = NULL;
    g_autoptr(GHashTable) growth = NULL;
    g_autoptr(McaBuild) build = build_commit(os, spec, host, findings, &growth, &error);
    McaDeployment *staged = build != NULL ? stage_build(os, build, &error) : NULL;
    if (error != NULL)
        mca_compose_report(findings, error);
    if (growth != NULL)
        drop_earlier_pulls(os, growth);
    return staged;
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
        .query = mca_libostree_query,
        .preview = native_preview,
        .stage_locked = native_stage_locked,
        .open_image = mca_libostree_open_image,
        .unlock = mca_libostree_unlock,
        .unstage = mca_libostree_unstage,
        .finalize = mca_libostree_finalize,
        .open_for_writing = mca_libostree_open_for_writing,
        .set_default = mca_libostree_set_default,
        .has_extension = native_has_extension,
        .pin_booted = mca_libostree_pin_booted,
        .free = mca_libostree_free,
    };
    return mca_libostree_open(&class, read_build, root, error);
}
