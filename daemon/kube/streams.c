#include "daemon/kube/streams.h"

#include "daemon/kube/api.h"

typedef struct {
    gboolean done;
    GBytes *object;
    GError *error;
} Answer;

static void
on_response(const McaResponse *response, gpointer data)
{
    Answer *answer = data;

    answer->done = TRUE;
    if (response->error == NULL)
        answer->object = g_bytes_ref(response->body);
    else if (response->status != MCA_HTTP_NOT_FOUND)
        answer->error = g_error_copy(response->error);
}

gboolean
mca_kube_fetch_streams(const char *kubeconfig, GBytes **object, GError **error)
{
    static const char *const paths[] = {
        "/apis/machineconfiguration.openshift.io/v1/osimagestreams/cluster",
        "/apis/machineconfiguration.openshift.io/v1alpha1/osimagestreams/cluster",
    };
    Answer answer = {0};
    McaApi *api = mca_api_new(kubeconfig, error);
    if (api == NULL)
        return FALSE;

    for (gsize i = 0; i < G_N_ELEMENTS(paths) && answer.object == NULL && answer.error == NULL; i++) {
        answer.done = FALSE;
        mca_api_get(api, paths[i], on_response, &answer);
        while (!answer.done)
            g_main_context_iteration(NULL, TRUE);
    }
    mca_api_free(api);

    if (answer.error != NULL) {
        g_propagate_error(error, answer.error);
        return FALSE;
    }
    *object = answer.object;
    return TRUE;
}
