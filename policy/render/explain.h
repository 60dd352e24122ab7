/* Which manifest gave each part of a rendered config, and which it overrode. */
#pragma once

#include "policy/render/streams.h"

/* The list that docs/rendering.md describes. It holds no contents, keys or passwords. @inputs (McaConfig) are
 * in merge order, @origins is as in McaGeneration, and @choice may be NULL. */
json_t *mca_explain(GPtrArray *inputs, const json_t *origins, const McaOsChoice *choice,
                    const McaPlaces *places);

/* Adds @image, a string of the manifests, to the @parts that that gave. */
void mca_explain_layered_image(json_t *parts, const json_t *image, const McaPlaces *places);
