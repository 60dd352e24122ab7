/* YAML as Kubernetes reads it: version 1.1, so 0644 is octal and `yes` is true. */
#pragma once

#include "common/document/places.h"

/* The YAML half of mca_document_parse(). @text is normalized, and not empty. */
json_t *mca_yaml_read(GBytes *text, const char *file, McaPlaces *places, McaTally *tally, GError **error);

/* The limits on one value, which hold for JSON too. @key is "" outside a mapping. */
gboolean mca_yaml_check_bounds(const char *key, gsize string_bytes, guint depth, GError **error);

/* The value that @text has when it stands without quotes. */
json_t *mca_yaml_read_plain(const char *text);
