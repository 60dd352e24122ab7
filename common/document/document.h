/* YAML and JSON text, read into one kind of tree. */
#pragma once

#include "common/document/places.h"

/* Returns the documents in @bytes, without the empty ones, as an array. Notes each value's line in @places,
 * unless that is NULL. Messages start with "@file:LINE: ", and quote no value.
 *
 * The limits hold for all that is read into one @places. The file that exceeds one fails, and any after it
 * read as empty. */
json_t *mca_document_parse(GBytes *bytes, const char *file, McaPlaces *places, GError **error);
