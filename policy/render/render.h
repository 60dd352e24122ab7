/* From manifests to the one config that a pool's hosts should have. */
#pragma once

#include "policy/render/inspector.h"
#include "policy/render/streams.h"

typedef struct {
    const char *pool;
    const char *kubelet_config;    /* a path, or NULL for MCA_KUBELET_CONFIG */
    const McaInspector *inspector; /* or NULL */
    json_t **explanation;          /* where to put that of mca_explain() if all is well; or NULL */
    /* Optional. Returns the path in the settings files of the pool's own configs, which outranks
     * @kubelet_config; or NULL. */
    char *(*read_kubelet_config)(const McaConfig *supplied);
} McaRenderOptions;

/* The same manifests give the same config and name, whatever their order and their files' names.
 * The result is faulty, or NULL, if @findings has any problem, one from reading the manifests included.
 * With no @catalog it has no stream's images, and serves only to see its files and its faults. */
McaConfig *mca_render_with(const McaManifests *manifests, const McaCatalog *catalog,
                           const McaRenderOptions *options, McaFindings *findings);

/* The same with no option but the pool. */
McaConfig *mca_render(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
                      McaFindings *findings);

/* FALSE for a lone rendered config, which is used as it is. */
gboolean mca_render_uses_streams(const McaManifests *manifests);

/* The OS that mca_render() would give @pool, even if that selects no config or a faulty one. */
McaOsChoice *mca_render_choose_os(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
                                  McaFindings *findings);
