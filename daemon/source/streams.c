#include "daemon/source/streams.h"

#include "daemon/kube/api.h"

gboolean
mca_kube_fetch_streams(const char *kubeconfig, GBytes **object, GError **error)
{
    static const char *const paths[] = {
        "/apis/machineconfiguration.openshift.io/v1/osimagestreams/cluster",
        "/apis/machineconfiguration.openshift.io/v1alpha1/osimagestreams/cluster",
    };
    g_autoptr(McaApi) api = mca_api_new(kubeconfig, error);
    if (api == NULL)
        return FALSE;

    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        long status = 0;
        g_autoptr(GError) cause = NULL;
        g_autoptr(json_t) found =
            mca_api_send_and_wait(api, &(McaApiCall){.path = paths[i]}, &status, &cause);
        if (found != NULL) {
            *object = mca_json_dump(found, JSON_COMPACT);
            return TRUE;
        }
        if (status != MCA_HTTP_NOT_FOUND) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return FALSE;
        }
    }
    *object = NULL;
    return TRUE;
}
