#include "daemon/source/source.h"

#include "daemon/host/locate.h"
#include "daemon/source/additions.h"
#include "daemon/source/cluster-objects.h"
#include "daemon/source/controller.h"
#include "daemon/source/rendering.h"
#include "daemon/source/scan.h"
#include "daemon/source/steady.h"
#include "daemon/source/streams.h"
#include "policy/node/pinned-images.h"

#include <sys/stat.h>

#define DEFAULT_IDLE_STAGING_S 600
#define DEFAULT_HEALTH_TIMEOUT_S 600

gboolean
mca_source_is_cluster(const McaSource *source)
{
    return source->from == NULL && (source->kubeconfig != NULL || source->settings->kubeconfig != NULL);
}

gboolean
mca_source_is_self_rollout(const McaSource *source)
{
    return mca_source_is_cluster(source) && source->settings->self_rollout;
}

McaRequest *
mca_source_read_manifests(const McaSource *source, gboolean may_be_empty)
{
    McaRequest *request = mca_request_new();
    g_autoptr(McaManifests) manifests =
        mca_steady_load(source, may_be_empty || (source->with != NULL && source->from == NULL), request);
    if (manifests == NULL && source->with != NULL)
        manifests = mca_manifests_new();
    if (manifests == NULL)
        return request;

    mca_additions_add(source, manifests, request->findings);
    mca_rendering_fill(request, source, manifests);
    if (!mca_source_is_cluster(source))
        request->pins = mca_pinned_sets_read(manifests, (const char *const[]){source->settings->pool, NULL},
                                             request->findings);
    return request;
}

char *
mca_source_locate_kubeconfig(const McaSource *source, GError **error)
{
    return source->kubeconfig != NULL ? g_strdup(source->kubeconfig)
                                      : mca_host_locate(source->host, source->settings->kubeconfig, error);
}

McaManifests *
mca_source_load_cluster_streams(const McaSource *source, McaFindings *findings)
{
    McaManifests *manifests = mca_manifests_new();
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) object = NULL;
    g_autofree char *kubeconfig = mca_source_locate_kubeconfig(source, &error);

    if (kubeconfig != NULL)
        mca_kube_fetch_streams(kubeconfig, &object, &error);
    if (error != NULL)
        mca_findings_warn(findings, "the cluster's OSImageStream was not read: %s", error->message);
    else if (object != NULL)
        mca_manifests_add(manifests, object, "the cluster", findings);
    return manifests;
}

/* The default is the kubelet's own. */
static char *
get_node_name(const McaSource *source)
{
    if (source->settings->node_name != NULL || source->host->root != NULL)
        return g_strdup(source->settings->node_name);
    return g_ascii_strdown(g_get_host_name(), -1);
}

McaEngineOptions
mca_source_get_options(const McaSource *source)
{
    const McaSettings *settings = source->settings;
    McaHealthOptions health = {.timeout_s = settings->health_timeout_s,
                               .units = (const char *const *)settings->health_units,
                               .rollback_on_lost_api = settings->rollback_on_lost_api};

    /* Under --root nothing is starting up, so there is nothing to wait for. */
    if (health.timeout_s == 0 && source->host->root == NULL)
        health.timeout_s = DEFAULT_HEALTH_TIMEOUT_S;
    if (mca_source_is_cluster(source) && (health.node_name = get_node_name(source)) != NULL)
        health.kubeconfig = mca_source_locate_kubeconfig(source, NULL);

    /* Nor are there workloads to spare. */
    guint usual_idle_s = source->host->root == NULL ? DEFAULT_IDLE_STAGING_S : 0;
    McaRestraint restraint = {settings->idle_staging_s >= 0 ? (guint)settings->idle_staging_s : usual_idle_s,
                              settings->pull_kib_per_s};
    return (McaEngineOptions){.health = health,
                              .restraint = restraint,
                              .reboot = settings->reboot,
                              .windows = &settings->windows,
                              .zone = settings->zone};
}

static void
ignore_event(McaClusterEvent event, gpointer data)
{
}

McaCluster *
mca_source_connect(const McaSource *source, McaClusterFunc func, gpointer data, GError **error)
{
    g_autofree char *kubeconfig = mca_source_locate_kubeconfig(source, error);
    if (kubeconfig == NULL)
        return NULL;

    g_autofree char *node_name = get_node_name(source);
    if (node_name == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                                 "under --root this machine's name is not the Node's; pass --node-name"));

    const char *second = source->settings->kubelet_kubeconfig;
    g_autofree char *kubelets = second != NULL ? mca_host_locate(source->host, second, error) : NULL;
    if (second != NULL && kubelets == NULL)
        return NULL;

    const McaSettings *settings = source->settings;
    const McaSelfRollout self = {source->host, settings->quiet_period_ms, settings->election_timeout_s};
    McaCluster *cluster = mca_cluster_new(kubeconfig, node_name, settings->self_rollout ? &self : NULL,
                                          func != NULL ? func : ignore_event, data, error);
    if (cluster != NULL && kubelets != NULL)
        mca_api_set_kubelet_kubeconfig(mca_cluster_get_api(cluster), kubelets);
    return cluster;
}

McaRequest *
mca_source_read_cluster_target(const McaSource *source, const McaClusterTarget *target)
{
    return target->revision != NULL ? mca_cluster_objects_take(source, target)
                                    : mca_controller_take(source, target);
}

McaRequest *
mca_source_read(const McaSource *source)
{
    if (mca_source_is_self_rollout(source))
        return mca_cluster_objects_read(source);
    return mca_source_is_cluster(source) ? mca_controller_read(source)
                                         : mca_source_read_manifests(source, FALSE);
}

static gboolean
stop_scan(McaTree *tree, const char *shown, const char *resolved, gpointer data, GError **error)
{
    return FALSE;
}

gboolean
mca_source_has_own_manifests(const McaSource *source)
{
    for (GStrv path = source->settings->from; *path != NULL; path++)
        if (!mca_scan(&source->host->disk->tree, *path, *path, stop_scan, NULL, NULL))
            return TRUE;
    return FALSE;
}

static gboolean
is_same_file(McaHost *host, const char *on_host, const char *option)
{
    g_autofree char *own = mca_host_locate(host, on_host, NULL);
    struct stat a, b;
    return own != NULL && stat(own, &a) == 0 && stat(option, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

gboolean
mca_source_check_is_own(const McaSource *source, GError **error)
{
    const McaSettings *settings = source->settings;
    gboolean same = source->from == NULL && source->kubeconfig == NULL;

    if (settings->kubeconfig != NULL) {
        same |= source->kubeconfig != NULL &&
                is_same_file(source->host, settings->kubeconfig, source->kubeconfig);
    } else {
        gboolean matches =
            source->from != NULL && g_strv_length((GStrv)source->from) == g_strv_length(settings->from);
        for (guint i = 0; settings->from[i] != NULL; i++)
            matches = matches && is_same_file(source->host, settings->from[i], source->from[i]);
        same |= matches || !mca_source_has_own_manifests(source);
    }
    return same || mca_fail(error, MCA_ERROR_SOURCE_CONFLICT,
                            "this host follows %s, and all that the other source lacks would be removed; "
                            "make the change there, or pass --force",
                            settings->kubeconfig != NULL ? "a cluster" : settings->from[0]);
}
