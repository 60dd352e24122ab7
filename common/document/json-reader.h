/* JSON text to a tree, with the line of each value. */
#pragma once

#include "common/document/places.h"

/* Whether @text starts as JSON does. It may still be YAML. */
gboolean mca_json_is_likely(GBytes *text);

/* The JSON half of mca_document_parse(). @text is normalized, and not empty. */
json_t *mca_json_read(GBytes *text, const char *file, McaPlaces *places, McaTally *tally, GError **error);
