/* Label selectors. Unlike elsewhere in Kubernetes, one that is missing or empty selects nothing. */
#pragma once

#include "common/document/schema.h"

/* The selector at @path of @object, checked; refuses each fault. @object may be NULL. */
json_t *mca_selector_read(const json_t *object, const char *path, const McaReading *reading);

/* @selector is a result of that. @labels is an object from key to value, or NULL. */
gboolean mca_selector_matches(const json_t *selector, const json_t *labels);
