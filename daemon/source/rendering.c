#include "daemon/source/rendering.h"

#include "common/collections.h"
#include "daemon/source/discovery.h"
#include "daemon/source/policy.h"
#include "policy/plan/installed.h"
#include "policy/render/build-context.h"
#include "policy/render/explain.h"
#include "policy/render/imagined-host.h"
#include "policy/render/layering.h"
#include "policy/render/pool.h"
#include "policy/render/render.h"

static json_t *
classify(gpointer discovery, const char *image, GError **error)
{
    return mca_discovery_classify(discovery, image, error);
}

/* Faults in the settings are found by the plan that would write them. */
static char *
read_kubelet_config(const McaConfig *supplied)
{
    g_autoptr(McaTree) host = mca_imagined_host_new(supplied);
    g_autoptr(McaFindings) told_later = mca_findings_new();
    g_autoptr(McaSettings) settings = mca_settings_load(host, told_later);
    return g_strdup(settings->kubelet_config);
}

static void
check_pre_built(McaLayering *layering, const McaConfig *config, const McaSource *source,
                const McaReading *reading)
{
    McaTree *host = &source->host->disk->tree;
    g_autoptr(McaConfig) stored =
        source->current == NULL ? mca_installed_read(host, mca_installed_locate_current(host), NULL) : NULL;
    mca_layering_check_pre_built(layering, config, stored != NULL ? stored : source->current, reading);
}

/* Takes @config, which is sound. */
static void
add_layering(McaRequest *request, McaConfig *config, const McaSource *source, const McaManifests *manifests,
             const McaRenderOptions *options)
{
    const McaReading reading = {manifests->places, request->findings};
    g_auto(McaLayering) layering =
        mca_layering_choose(manifests, options->pool, config->name, options->inspector, &reading);

    if (layering.pre_built)
        check_pre_built(&layering, config, source, &reading);
    if (layering.awaited == NULL && mca_findings_ok(request->findings)) {
        mca_request_take_config(request, config, json_string_value(layering.image));
        return;
    }
    request->awaited = g_steal_pointer(&layering.awaited);
    request->name = g_strdup(config->name);
    mca_config_free(config);
}

/* An image that is not there yet is no fault of the config. */
static void
explain_layering(const McaConfig *config, const McaManifests *manifests, const McaRenderOptions *options)
{
    g_autoptr(McaFindings) unrelated = mca_findings_new();
    g_auto(McaLayering) layering =
        mca_layering_choose(manifests, options->pool, config->name, options->inspector,
                            &(McaReading){manifests->places, unrelated});
    if (layering.image != NULL)
        mca_explain_layered_image(*options->explanation, layering.image, manifests->places);
}

static gboolean
is_paused(const McaManifests *manifests, const char *name, McaFindings *findings)
{
    /* One host has no use for maxUnavailable, and a faulty paused counts as true. */
    g_autoptr(McaFindings) faults = mca_findings_new();
    g_autoptr(McaPool) pool = mca_pool_new(manifests, name, &(McaReading){manifests->places, faults});

    MCA_FOREACH (const GError, fault, faults->problems)
        mca_findings_warn(findings, "%s", fault->message);
    return pool->paused;
}

void
mca_rendering_fill(McaRequest *request, const McaSource *source, const McaManifests *manifests)
{
    const McaSettings *settings = source->settings;
    g_autoptr(McaDiscovery) discovery = mca_discovery_new(source, manifests);
    g_autoptr(McaCatalog) catalog =
        mca_render_uses_streams(manifests) ? mca_discovery_run(discovery, request->findings) : NULL;
    const McaInspector inspector = {classify, discovery};
    const McaRenderOptions options = {settings->pool, settings->kubelet_config,
                                      settings->backend != MCA_BACKEND_NONE ? &inspector : NULL,
                                      source->explanation, read_kubelet_config};
    McaConfig *config = mca_render_with(manifests, catalog, &options, request->findings);

    if (config != NULL && !config->faulty && source->explanation != NULL)
        explain_layering(config, manifests, &options);
    if (config != NULL && !config->faulty && source->context != NULL)
        *source->context = mca_build_context_new(manifests, options.pool, config, request->findings);
    if (config == NULL || config->faulty || source->config_only)
        mca_request_take_config(request, config, NULL);
    else
        add_layering(request, config, source, manifests, &options);

    /* In a cluster, a pause stops the granting of slots, and a node that has one carries on. */
    request->pool_paused =
        !mca_source_is_cluster(source) && is_paused(manifests, settings->pool, request->findings);
    mca_request_read_policy(request, manifests);
}
