/* The JSON of what the state and an update's record both have. Decoding passes over an item that a newer
 * release has named. */
#pragma once

#include "common/document/json.h"
#include "common/findings.h"
#include "common/update/change.h"

/* Names and details may come from the disk, where nothing has to be UTF-8. NULL gives null. */
json_t *mca_encode_text(const char *text);

/* The first @limit of them. */
json_t *mca_encode_changes(const GPtrArray *changes, guint limit);
void mca_decode_changes(const json_t *list, GPtrArray *changes);

json_t *mca_encode_problems(const McaFindings *findings);
void mca_decode_problems(const json_t *list, McaFindings *findings);
json_t *mca_encode_warnings(const McaFindings *findings);
