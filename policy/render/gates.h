/* Which feature gates are on. */
#pragma once

#include "policy/render/generation.h"

/* From each gate's name to true or false, as the FeatureGate @object has them for the release. */
json_t *mca_gates_read(const McaGeneration *generation, json_t *object);
