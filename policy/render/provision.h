/* A rendered config as the Ignition config that gives a new machine the same files, units and keys. */
#pragma once

#include "common/config/machine-config.h"

/* The result is in the lowest version that fits, and includes the agent's record of what it applies. Warns of
 * each part that Ignition has to leave to the agent. NULL if Ignition would refuse it, or the agent after it.
 * @layered_image may be NULL. */
json_t *mca_provision_render(const McaConfig *config, const char *layered_image, McaFindings *findings);
