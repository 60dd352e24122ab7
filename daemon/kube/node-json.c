#include "daemon/kube/node-json.h"

#include "common/error.h"

static char *
annotation_name(McaNodeKey key)
{
    return g_strconcat("machineconfiguration.openshift.io/", mca_node_key_name(key), NULL);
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

    json_t *annotations = mca_json_get(object, "metadata.annotations");
    for (McaNodeKey key = 0; key < MCA_NODE_KEY_COUNT; key++) {
        g_autofree char *name = annotation_name(key);
        node->annotations[key] = g_strdup(json_string_value(json_object_get(annotations, name)));
    }
    return node;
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
