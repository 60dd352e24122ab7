/* From manifests to the one config that a pool's hosts should have. */
#pragma once

#include "policy/render/streams.h"

/* The same manifests give the same config and name, whatever their order and their files' names.
 * The result is faulty, or NULL, if @findings has any problem, one from reading the manifests included.
 * With no @catalog it has no stream's images, and serves only to see its files and its faults. */
McaConfig *mca_render(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
                      McaFindings *findings);

/* FALSE for a lone rendered config, which is used as it is. */
gboolean mca_render_uses_streams(const McaManifests *manifests);

/* The OS that mca_render() would give @pool, even if that selects no config or a faulty one. */
McaOsChoice *mca_render_choose_os(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
                                  McaFindings *findings);
