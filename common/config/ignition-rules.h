/* What Ignition demands of a config beyond its shape and its single entries. A config that breaks these rules
 * could be applied to a running host, and would then stop the next machine from being installed. */
#pragma once

#include "common/document/schema.h"

/* @config, found at @path, is as mca_schema_filter() gives it for @version, such as 32 for 3.2. No message
 * quotes a URL, a header or a key. */
void mca_ignition_check_rules(json_t *config, guint version, const char *path, const McaReading *reading);
