#include "daemon/kube/node-health.h"

#include "daemon/kube/api.h"

typedef struct {
    gboolean done;
    json_t *node;
    GError **error;
} Answer;

static void
on_response(const McaResponse *response, gpointer data)
{
    Answer *answer = data;

    answer->done = TRUE;
    if (response->error != NULL)
        g_propagate_error(answer->error, g_error_copy(response->error));
    else
        answer->node = json_incref(response->object);
}

static gboolean
is_ready(const json_t *node)
{
    size_t i;
    json_t *condition;

    json_array_foreach (mca_json_get(node, "status.conditions"), i, condition)
        if (g_strcmp0(mca_json_get_string(condition, "type"), "Ready") == 0)
            return g_strcmp0(mca_json_get_string(condition, "status"), "True") == 0;
    return FALSE;
}

gboolean
mca_node_health_ask(const char *kubeconfig, const char *node_name, const char *boot_id, McaNodeHealth *health,
                    GError **error)
{
    g_autofree char *escaped = g_uri_escape_string(node_name, NULL, FALSE);
    g_autofree char *path = g_strconcat("/api/v1/nodes/", escaped, NULL);
    Answer answer = {.error = error};
    McaApi *api = mca_api_new(kubeconfig, error);
    if (api == NULL)
        return FALSE;

    mca_api_get(api, path, on_response, &answer);
    while (!answer.done)
        g_main_context_iteration(NULL, TRUE);
    mca_api_free(api);

    g_autoptr(json_t) node = answer.node;
    if (node == NULL)
        return FALSE;

    const json_t *labels = mca_json_get(node, "metadata.labels");
    const char *reported_boot = mca_json_get_string(node, "status.nodeInfo.bootID");
    *health = (McaNodeHealth){
        .control_plane = json_object_get(labels, "node-role.kubernetes.io/master") != NULL ||
                         json_object_get(labels, "node-role.kubernetes.io/control-plane") != NULL,
        .ready = is_ready(node),
        .stale = boot_id != NULL && reported_boot != NULL && !g_str_equal(boot_id, reported_boot),
    };
    return TRUE;
}
