/* The spec of a ClusterImagePolicy or an ImagePolicy, as a requirement of containers-policy.json(5). */
#pragma once

#include "common/document/schema.h"

/* The requirement of @object, or NULL if it is refused. Sets *@scopes to a map of its scopes either way. */
json_t *mca_requirement_read(json_t *object, json_t **scopes, const McaReading *reading);
