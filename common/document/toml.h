/* TOML 1.0, read into the same kind of tree as YAML and JSON. */
#pragma once

#include "common/document/json.h"

/* Dates, times, inf and nan become strings. Fails with MCA_ERROR_INVALID_CONFIG; the message starts with
 * "line N: " and quotes no value. */
json_t *mca_toml_parse(const char *text, GError **error);
