/* All generators, run in turn. */
#pragma once

#include "policy/render/render.h"

/* Appends what is generated to @inputs (McaConfig), which are the pool's own. @catalog may be NULL. @origins
 * is as in McaGeneration. */
void mca_generators_run(const McaManifests *manifests, const McaCatalog *catalog,
                        const McaRenderOptions *options, GPtrArray *inputs, json_t *origins,
                        const McaReading *reading);
