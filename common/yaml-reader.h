/* YAML as Kubernetes reads it: version 1.1, so 0644 is octal and `yes` is true. */
#pragma once

#include "common/places.h"

/* The YAML half of mca_document_parse(). */
json_t *mca_yaml_read(const char *text, const char *file, McaPlaces *places, GError **error);

/* The value that @text has when it stands without quotes. */
json_t *mca_yaml_read_plain(const char *text);
