/* Which OS image stream a pool follows, and whether a config pins its OS to something else. */
#pragma once

#include "common/config/machine-config.h"
#include "policy/render/catalog.h"

/* Any member may be NULL. The images are JSON strings that keep their places. */
typedef struct {
    char *stream;    /* that the pool follows, or would but for the pin */
    char *pinned_by; /* the MachineConfig whose osImageURL is @image instead of the stream's */
    json_t *image;
    json_t *extensions_image;
    json_t *usual_image; /* the two that it would have with no override */
    json_t *usual_extensions_image;
} McaOsChoice;

/* @configs (McaConfig) are the pool's, in merge order. Warns of each pin, and of what it overrides. */
McaOsChoice *mca_streams_choose(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
                                GPtrArray *configs, const McaReading *reading);

/* The choice that stands behind @config, which is rendered already. */
McaOsChoice *mca_streams_recognize(const McaCatalog *catalog, const McaConfig *config);

void mca_os_choice_free(McaOsChoice *choice);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaOsChoice, mca_os_choice_free)
