/* Between the API's JSON and the values of the node protocol. */
#pragma once

#include "common/document/json.h"
#include "policy/node/node-protocol.h"

/* Fails if @object has no resourceVersion, and so is no Node. */
McaNode *mca_node_from_json(const json_t *object, GError **error);

/* The status of the condition @type of the Node @object; NULL if it has none. */
const char *mca_node_json_get_condition(const json_t *object, const char *type);

/* A McaNode's @labels in the form that pools select by. */
json_t *mca_node_labels_to_json(GHashTable *labels);

/* A merge patch with the edits of @step, which the server refuses unless the Node is still as @node. */
json_t *mca_node_step_to_patch(const McaNodeStep *step, const McaNode *node);
