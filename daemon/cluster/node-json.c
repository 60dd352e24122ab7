#include "daemon/cluster/node-json.h"

#include "common/collections.h"
#include "common/config/machine-config.h"
#include "common/error.h"

#include <string.h>

#define PREFIX MCA_API_GROUP "/"
#define CONTROLLER_MANAGER "machine-config-controller"

static char *
annotation_name(McaNodeKey key)
{
    const char *name = mca_node_key_name(key);
    return g_strconcat(strchr(name, '/') != NULL ? "" : PREFIX, name, NULL);
}

static GHashTable *
read_labels(const json_t *object)
{
    GHashTable *labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    const char *name;
    json_t *value;

    json_object_foreach (mca_json_get(object, "metadata.labels"), name, value)
        if (json_is_string(value))
            g_hash_table_insert(labels, g_strdup(name), g_strdup(json_string_value(value)));
    return labels;
}

/* Who last set @field of what @parent leads to in managedFields; NULL if that is not known. */
static const char *
find_manager(const json_t *object, const char *parent, const char *field)
{
    size_t i;
    json_t *entry;

    json_array_foreach (mca_json_get(object, "metadata.managedFields"), i, entry)
        if (json_object_get(mca_json_get(entry, parent), field) != NULL)
            return mca_json_get_string(entry, "manager");
    return NULL;
}

/* The controller is whoever answers our requests, but an admin may have answered one by hand. In doubt the
 * cordon is the controller's, since the other mistake would never give the node back. */
static gboolean
is_cordoned_by_others(const json_t *object)
{
    const char *cordoner = find_manager(object, "fieldsV1.f:spec", "f:unschedulable");
    const char *answerer =
        find_manager(object, "fieldsV1.f:metadata.f:annotations", "f:" PREFIX "lastAppliedDrain");

    if (cordoner == NULL || g_str_equal(cordoner, CONTROLLER_MANAGER))
        return FALSE;
    if (answerer == NULL || g_str_equal(answerer, PACKAGE_NAME))
        return g_str_has_prefix(cordoner, "kubectl") || g_str_equal(cordoner, "oc");
    return !g_str_equal(cordoner, answerer);
}

McaNode *
mca_node_from_json(const json_t *object, GError **error)
{
    const char *version = mca_json_get_string(object, "metadata.resourceVersion");
    if (version == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_CLUSTER_UNAVAILABLE,
                                 "the API server's answer is no Node; check `server` in the kubeconfig"));

    McaNode *node = g_new0(McaNode, 1);
    node->version = g_strdup(version);
    node->uid = g_strdup(mca_json_get_string(object, "metadata.uid"));
    node->labels = read_labels(object);
    node->cordoned = json_is_true(mca_json_get(object, "spec.unschedulable"));
    node->cordoned_by_others = node->cordoned && is_cordoned_by_others(object);

    json_t *annotations = mca_json_get(object, "metadata.annotations");
    for (McaNodeKey key = 0; key < MCA_NODE_KEY_COUNT; key++) {
        g_autofree char *name = annotation_name(key);
        node->annotations[key] = g_strdup(json_string_value(json_object_get(annotations, name)));
    }
    return node;
}

const char *
mca_node_json_get_condition(const json_t *object, const char *type)
{
    size_t i;
    json_t *condition;

    json_array_foreach (mca_json_get(object, "status.conditions"), i, condition) {
        const char *status = mca_json_get_string(condition, "status");
        if (g_strcmp0(mca_json_get_string(condition, "type"), type) == 0)
            return status != NULL ? status : "Unknown";
    }
    return NULL;
}

json_t *
mca_node_labels_to_json(GHashTable *labels)
{
    g_autoptr(GPtrArray) names = mca_table_sorted_keys(labels);
    json_t *object = json_object();

    MCA_FOREACH (const char, name, names)
        json_object_set_new(object, name, json_string(g_hash_table_lookup(labels, name)));
    return object;
}

json_t *
mca_node_step_to_patch(const McaNodeStep *step, const McaNode *node)
{
    json_t *annotations = json_object();

    for (const McaNodeEdit *edit = step->edits; edit < step->edits + step->edit_count; edit++) {
        g_autofree char *name = annotation_name(edit->key);
        g_autofree char *value = edit->value != NULL ? g_utf8_make_valid(edit->value, -1) : NULL;
        json_object_set_new(annotations, name, value != NULL ? json_string(value) : json_null());
    }
    return json_pack("{s:{s:s,s:o}}", "metadata", "resourceVersion", node->version, "annotations",
                     annotations);
}
