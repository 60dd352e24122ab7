#include "daemon/cluster/node-health.h"

#include "daemon/cluster/node-json.h"
#include "daemon/kube/api.h"

gboolean
mca_node_health_ask(const char *kubeconfig, const char *node_name, const char *boot_id, McaNodeHealth *health,
                    GError **error)
{
    g_autofree char *path = mca_api_locate(MCA_NODES_PATH, node_name, NULL);
    g_autoptr(McaApi) api = mca_api_new(kubeconfig, error);
    if (api == NULL)
        return FALSE;

    g_autoptr(json_t) object = mca_api_send_and_wait(api, &(McaApiCall){.path = path}, NULL, error);
    g_autoptr(McaNode) node = object != NULL ? mca_node_from_json(object, error) : NULL;
    if (node == NULL)
        return FALSE;

    const char *reported_boot = mca_json_get_string(object, "status.nodeInfo.bootID");
    *health = (McaNodeHealth){
        .control_plane = mca_node_is_control_plane(node),
        .ready = g_strcmp0(mca_node_json_get_condition(object, "Ready"), "True") == 0,
        .stale = boot_id != NULL && reported_boot != NULL && !g_str_equal(boot_id, reported_boot),
    };
    return TRUE;
}
