/* From Ignition 2.2 to 3. */
#pragma once

#include "common/document/schema.h"

/* Rewrites @config, a filtered 2.2 config, in place, and refuses what version 3 cannot say. */
void mca_ignition_translate_v2(json_t *config, const McaReading *reading);
