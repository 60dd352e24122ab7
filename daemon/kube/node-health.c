#include "daemon/kube/node-health.h"

#include "daemon/kube/api.h"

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
    g_autoptr(McaApi) api = mca_api_new(kubeconfig, error);
    if (api == NULL)
        return FALSE;

    g_autoptr(json_t) node = mca_api_send_and_wait(api, &(McaApiCall){.path = path}, NULL, error);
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
