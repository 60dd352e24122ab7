/* Layered pools: those that a MachineOSConfig names. Such a pool moves only when config and image are both
 * there. */
#pragma once

#include "common/config/machine-config.h"
#include "common/config/manifests.h"
#include "policy/render/inspector.h"

/* The MachineOSConfig of @pool, or NULL. Refuses a second. */
json_t *mca_layering_find(const McaManifests *manifests, const char *pool, const McaReading *reading);

json_t *mca_layering_read_spec(json_t *os_config, const McaReading *reading);

/* The MachineConfig that sets the pre-built image of @os_config as the OS; NULL if it has none, or is NULL.
 */
json_t *mca_layering_make_override(json_t *os_config, const McaReading *reading);

/* Both are NULL if the pool is not layered, or if there is a problem, such as a build that failed. */
typedef struct {
    json_t *image;      /* a string of the manifests */
    char *awaited;      /* or else what is missing, to follow "waiting for" */
    gboolean pre_built; /* @image is the annotation's, and so was not built for this config */
} McaLayering;

/* The image for the rendered config called @config. */
McaLayering mca_layering_choose(const McaManifests *manifests, const char *pool, const char *config,
                                const McaInspector *inspector, const McaReading *reading);

/* Nothing adds extensions or a kernel to a pre-built image. So @layering comes to wait for a build if the
 * host's @current config, which may be NULL, had other ones with that image; and otherwise those of @config
 * get a warning. */
void mca_layering_check_pre_built(McaLayering *layering, const McaConfig *config, const McaConfig *current,
                                  const McaReading *reading);

void mca_layering_clear(McaLayering *layering);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaLayering, mca_layering_clear)
