#include "daemon/cluster/cluster.h"

#include "daemon/cluster/reporter.h"
#include "daemon/cluster/seeder.h"
#include "daemon/cluster/target.h"
#include "daemon/host/other-daemon.h"
#include "daemon/rollout/rollout.h"

struct McaCluster {
    McaClusterFunc func;
    gpointer data;

    McaApi *api;
    McaNodeWatch *watch;
    McaReporter *reporter;
    McaRollout *rollout;   /* NULL under a controller, which has the next three */
    McaSeeder *seeder;     /* or NULL */
    McaTargetFetch *fetch; /* NULL if the Node names no config */
    gboolean synced;

    /* News is passed on from a source of its own, where the caller may do anything, even free us. */
    guint dispatcher;
    gboolean node_changed;
    gboolean target_changed;
};

static gboolean dispatch(gpointer data);

static void
on_progress(gpointer data)
{
    McaCluster *cluster = data;
    if (cluster->dispatcher == 0)
        cluster->dispatcher = g_idle_add_full(G_PRIORITY_HIGH, dispatch, cluster, NULL);
}

static void
on_node_changed(gpointer data)
{
    McaCluster *cluster = data;
    cluster->node_changed = TRUE;
    on_progress(cluster);
}

static void
on_target_changed(gpointer data)
{
    McaCluster *cluster = data;
    cluster->synced = TRUE;
    cluster->target_changed = TRUE;
    on_progress(cluster);
}

static void
follow_desired(McaCluster *cluster, const McaNode *node)
{
    const char *name = mca_node_get(node, MCA_NODE_DESIRED_CONFIG);
    const char *image = mca_node_get(node, MCA_NODE_DESIRED_IMAGE);

    if (cluster->fetch != NULL && mca_target_fetch_is_for(cluster->fetch, name, image)) {
        mca_target_fetch_wake(cluster->fetch);
        return;
    }

    cluster->target_changed |= mca_cluster_get_target(cluster) != NULL;
    g_clear_pointer(&cluster->fetch, mca_target_fetch_free);
    if (name != NULL)
        cluster->fetch = mca_target_fetch_new(cluster->api, name, image, on_target_changed, cluster);
    else
        cluster->synced = TRUE;
}

static gboolean
dispatch(gpointer data)
{
    McaCluster *cluster = data;
    const McaNode *node = mca_node_watch_get(cluster->watch);

    cluster->dispatcher = 0;
    if (cluster->node_changed && node != NULL) {
        if (cluster->rollout == NULL)
            follow_desired(cluster, node);
        mca_reporter_wake(cluster->reporter);
        if (cluster->seeder != NULL)
            mca_seeder_wake(cluster->seeder);
    }
    cluster->node_changed = FALSE;
    if (cluster->rollout != NULL)
        cluster->target_changed |= mca_rollout_advance(cluster->rollout);

    McaClusterEvent event = MCA_CLUSTER_PROGRESSED;
    if (cluster->target_changed) {
        event = MCA_CLUSTER_TARGET_CHANGED;
        cluster->target_changed = FALSE;
        on_progress(cluster);
    }
    cluster->func(event, cluster->data);
    return G_SOURCE_REMOVE;
}

McaCluster *
mca_cluster_new(const char *kubeconfig, const char *node_name, const McaSelfRollout *self,
                McaClusterFunc func, gpointer data, GError **error)
{
    McaApi *api = mca_api_new(kubeconfig, error);
    if (api == NULL)
        return NULL;

    McaCluster *cluster = g_new(McaCluster, 1);
    *cluster = (McaCluster){.func = func, .data = data, .api = api};
    cluster->watch = mca_node_watch_new(api, node_name, on_node_changed, cluster);
    cluster->reporter = mca_reporter_new(api, cluster->watch, node_name, on_progress, cluster);
    if (self != NULL)
        cluster->rollout =
            mca_rollout_new(api, cluster->watch, cluster->reporter, node_name, self, on_progress, cluster);
    return cluster;
}

/* The check reads all of /proc, so it is kept to the objects over which the two would fight. A drain alone
 * writes hundreds of others. */
static gboolean
check_alone(const char *path, gpointer host, GError **error)
{
    gboolean contested = g_str_has_prefix(path, MCA_NODES_PATH "/") ||
                         g_str_has_prefix(path, "/apis/" MCA_API_GROUP "/v1/machineconfignodes");
    return !contested || mca_other_daemon_check(((McaHost *)host)->disk, error);
}

void
mca_cluster_speak_for(McaCluster *cluster, McaHost *host, const char *node_name)
{
    mca_api_set_guard(cluster->api, check_alone, host);
    if (cluster->rollout == NULL)
        cluster->seeder = mca_seeder_new(cluster->api, cluster->watch, node_name, host);
}

void
mca_cluster_free(McaCluster *cluster)
{
    if (cluster == NULL)
        return;
    g_clear_handle_id(&cluster->dispatcher, g_source_remove);
    g_clear_pointer(&cluster->rollout, mca_rollout_free);
    mca_target_fetch_free(cluster->fetch);
    g_clear_pointer(&cluster->seeder, mca_seeder_free);
    mca_reporter_free(cluster->reporter);
    mca_node_watch_free(cluster->watch);
    mca_api_free(cluster->api);
    g_free(cluster);
}

gboolean
mca_cluster_is_synced(const McaCluster *cluster)
{
    return cluster->rollout != NULL ? mca_cluster_get_target(cluster) != NULL : cluster->synced;
}

McaApi *
mca_cluster_get_api(const McaCluster *cluster)
{
    return cluster->api;
}

const McaNode *
mca_cluster_get_node(const McaCluster *cluster)
{
    return mca_node_watch_get(cluster->watch);
}

const GError *
mca_cluster_get_error(const McaCluster *cluster)
{
    const GError *error = mca_node_watch_get_error(cluster->watch);
    if (error == NULL && cluster->rollout != NULL)
        error = mca_rollout_get_error(cluster->rollout);
    return error != NULL ? error : mca_reporter_get_error(cluster->reporter);
}

const McaClusterTarget *
mca_cluster_get_target(const McaCluster *cluster)
{
    if (cluster->rollout != NULL)
        return mca_rollout_get_target(cluster->rollout);
    return cluster->fetch != NULL ? mca_target_fetch_get(cluster->fetch) : NULL;
}

McaReporter *
mca_cluster_get_reporter(const McaCluster *cluster)
{
    return cluster->reporter;
}

const McaGoal *
mca_cluster_begin_pass(McaCluster *cluster)
{
    return cluster->rollout != NULL ? mca_rollout_begin_pass(cluster->rollout) : NULL;
}

void
mca_cluster_take_state(McaCluster *cluster, const McaState *state, gboolean last)
{
    if (cluster->rollout != NULL)
        mca_rollout_take_state(cluster->rollout, state, last);
}

void
mca_cluster_report(McaCluster *cluster, const McaNodeReport *report)
{
    if (cluster->rollout != NULL)
        mca_rollout_report(cluster->rollout, report);
    else
        mca_reporter_set(cluster->reporter, report);
}

gboolean
mca_cluster_is_reported(const McaCluster *cluster)
{
    return cluster->rollout != NULL ? mca_rollout_is_reported(cluster->rollout)
                                    : mca_reporter_is_reported(cluster->reporter);
}

gboolean
mca_cluster_is_drained(const McaCluster *cluster)
{
    return cluster->rollout != NULL ? mca_rollout_is_drained(cluster->rollout)
                                    : mca_reporter_is_drained(cluster->reporter);
}

char *
mca_cluster_explain_drain(const McaCluster *cluster)
{
    if (cluster->rollout != NULL)
        return g_strconcat("it waited for ", mca_rollout_get_obstacle(cluster->rollout), NULL);

    const GError *error = mca_cluster_get_error(cluster);
    return g_strdup(error != NULL ? error->message : "see the controller's log for the pod that stays");
}
