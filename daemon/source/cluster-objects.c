#include "daemon/source/cluster-objects.h"

#include "daemon/rollout/notes.h"
#include "daemon/rollout/objects.h"
#include "daemon/source/additions.h"
#include "daemon/source/rendering.h"

static McaManifests *
parse(GBytes *bytes, McaFindings *findings)
{
    McaManifests *manifests = mca_manifests_new();
    mca_manifests_add(manifests, bytes, "the cluster", findings);
    return manifests;
}

static void
ignore_news(gpointer data)
{
}

/* It needs no Node, so it also works on an admin's own machine. */
static GBytes *
fetch_for_any_pool(const McaSource *source, GError **error)
{
    g_autofree char *kubeconfig = mca_source_locate_kubeconfig(source, error);
    g_autoptr(McaApi) api = kubeconfig != NULL ? mca_api_new(kubeconfig, error) : NULL;
    if (api == NULL)
        return NULL;

    g_autoptr(McaObjects) objects = mca_objects_new(api, 0, ignore_news, NULL);
    while (mca_objects_get_manifest(objects) == NULL && mca_objects_get_error(objects) == NULL)
        g_main_context_iteration(NULL, TRUE);
    if (mca_objects_get_manifest(objects) != NULL)
        return g_bytes_ref(mca_objects_get_manifest(objects));
    g_propagate_error(error, g_error_copy(mca_objects_get_error(objects)));
    return NULL;
}

static GBytes *
fetch_for_node(const McaSource *source, char **pool, GError **error)
{
    g_autoptr(McaCluster) cluster = mca_source_connect(source, NULL, NULL, error);
    if (cluster == NULL)
        return NULL;

    while (mca_cluster_get_target(cluster) == NULL && mca_cluster_get_error(cluster) == NULL)
        g_main_context_iteration(NULL, TRUE);
    const McaClusterTarget *target = mca_cluster_get_target(cluster);
    if (target == NULL || target->error != NULL) {
        g_propagate_error(error,
                          g_error_copy(target != NULL ? target->error : mca_cluster_get_error(cluster)));
        return NULL;
    }
    *pool = g_strdup(target->pool);
    return g_bytes_ref(target->manifest);
}

McaManifests *
mca_cluster_objects_load(const McaSource *source, char **pool, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes =
        source->pool != NULL ? fetch_for_any_pool(source, &error) : fetch_for_node(source, pool, &error);
    if (bytes == NULL)
        return mca_null(mca_findings_add_error(findings, error));

    if (source->pool != NULL)
        *pool = g_strdup(source->pool);
    return parse(bytes, findings);
}

static void
render(const McaSource *source, const McaManifests *manifests, char *pool, McaRequest *request)
{
    McaSettings settings = *source->settings;
    McaSource for_pool = *source;

    settings.pool = pool;
    for_pool.settings = &settings;
    mca_rendering_fill(request, &for_pool, manifests);
    if (request->target != NULL && request->name == NULL)
        request->name = g_strdup(request->target->config->name);
}

McaRequest *
mca_cluster_objects_read(const McaSource *source)
{
    McaRequest *request = mca_request_new();
    g_autofree char *pool = NULL;
    g_autoptr(McaManifests) manifests = mca_cluster_objects_load(source, &pool, request->findings);

    if (manifests == NULL)
        return request;
    mca_additions_add(source, manifests, request->findings);
    render(source, manifests, pool, request);
    return request;
}

McaRequest *
mca_cluster_objects_take(const McaSource *source, const McaClusterTarget *target)
{
    McaRequest *request = mca_request_new();
    g_autoptr(GError) error = NULL;

    if (target->error == NULL && !mca_notes_take_retry(source->host->disk, target->retry, &error)) {
        mca_findings_add_error(request->findings, error);
        return request;
    }

    request->revision = g_strdup(target->revision);
    if (target->error != NULL) {
        mca_findings_add_error(request->findings, target->error);
        return request;
    }
    g_autoptr(McaManifests) manifests = parse(target->manifest, request->findings);
    render(source, manifests, target->pool, request);
    return request;
}
