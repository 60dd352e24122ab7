/* Gathers what the renderer needs to know of a release's images, from the cache or else the registries. */
#pragma once

#include "daemon/source/source.h"
#include "policy/render/catalog.h"

typedef struct McaDiscovery McaDiscovery;

/* Contacts nobody. Both must outlive it. */
McaDiscovery *mca_discovery_new(const McaSource *source, const McaManifests *manifests);
void mca_discovery_free(McaDiscovery *discovery);

/* All of the manifests' streams; or NULL, with a problem, if one might be missing. Blocks, and tries a
 * registry again for some seconds. Asks none if @findings has a problem already. */
McaCatalog *mca_discovery_run(McaDiscovery *discovery, McaFindings *findings);

/* What mca_release_classify() makes of the labels of @image. Tries once. */
json_t *mca_discovery_classify(McaDiscovery *discovery, const char *image, GError **error);

/* The version that @image gives itself; NULL, with no error, if it gives none. Tries once. */
char *mca_discovery_read_version(McaDiscovery *discovery, const char *image, GError **error);

/* The host as the pool's files would leave it, so that the credentials, CAs and mirrors among them count. */
McaTree *mca_discovery_get_host(McaDiscovery *discovery);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDiscovery, mca_discovery_free)
