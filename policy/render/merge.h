/* Several MachineConfigs as one. */
#pragma once

#include "common/config/machine-config.h"

/* Returns the spec of @configs (McaConfig), of which later ones win. Its images are those that a user's
 * config names, or "". Values keep their places. */
json_t *mca_merge_configs(GPtrArray *configs, McaPlaces *places);

/* Whether @config names an image in @field of its spec that counts as a user's choice. */
gboolean mca_merge_sets_image(const McaConfig *config, const char *field);
