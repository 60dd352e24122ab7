/* Placeholders that Helm, Ansible or envsubst should have filled in. */
#pragma once

#include "common/document/json.h"

#define MCA_TEMPLATE_FAULT "holds an unfilled template; fill it in first"

/* Whether @text has a {{ placeholder }} or a ${PLACEHOLDER}. */
gboolean mca_template_is_unfilled(const char *text);

/* Returns the first string in @document that has one where it cannot be meant, and sets @key to its field.
 * Units, annotations and the like may well hold such text, and are passed over. */
json_t *mca_template_find(json_t *document, const char **key);
