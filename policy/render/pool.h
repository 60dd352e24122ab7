/* Which MachineConfigs a pool takes, and in which order. */
#pragma once

#include "common/manifests.h"

/* The MachineConfigPool called @name, or NULL. */
json_t *mca_pool_find(const McaManifests *manifests, const char *name);

/* The manifests that @pool merges, in merge order. Warns of those that it leaves out. */
GPtrArray *mca_pool_select(const McaManifests *manifests, const char *pool, const McaReading *reading);
