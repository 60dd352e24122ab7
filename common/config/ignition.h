/* Ignition configs of every supported version, raised to one. */
#pragma once

#include "common/document/schema.h"

#define MCA_IGNITION_VERSION "3.5.0"
#define MCA_IGNITION_SCHEMA_VERSION 35

const McaField *mca_ignition_schema(void);

/* Returns @config, found at @path, as version 3.5 in the form that mca_schema_filter() gives, leaving out
 * what it refuses. NULL if not even the version can be used. */
json_t *mca_ignition_raise(json_t *config, const char *path, const McaReading *reading);

/* Holds @raised, which that made of @config, to Ignition's own rules; see ignition-rules.h. They are for new
 * configs only: one that a host has stored must open whatever they say. */
void mca_ignition_check(json_t *config, json_t *raised, const char *path, const McaReading *reading);

/* Gives the @raised config the lowest version that has all of it. Fails if none does; @where then starts the
 * messages. */
gboolean mca_ignition_lower(json_t *raised, const char *where, McaFindings *findings);
