/* Ignition configs of every supported version, raised to one. */
#pragma once

#include "common/schema.h"

#define MCA_IGNITION_VERSION "3.5.0"
#define MCA_IGNITION_SCHEMA_VERSION 35

const McaField *mca_ignition_schema(void);

/* Returns @config, found at @path, as version 3.5 in the form that mca_schema_filter() gives, leaving out
 * what it refuses. NULL if not even the version can be used. */
json_t *mca_ignition_raise(json_t *config, const char *path, const McaReading *reading);
