/* From Ignition's lists to the typed entries of a McaConfig. */
#pragma once

#include "common/config/machine-config.h"

/* Sets the entries, units, users and install-only parts of @config from @ignition, which was raised or is
 * NULL. The inflated files are taken from *@budget. */
void mca_ignition_read_entries(McaConfig *config, json_t *ignition, gsize *budget, const McaReading *reading);
