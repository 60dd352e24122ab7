#include "daemon/cluster/target.h"

#include "common/error.h"
#include "common/text.h"
#include "daemon/cluster/policy-watch.h"
#include "daemon/kube/retry.h"

#define MACHINE_CONFIGS "/apis/machineconfiguration.openshift.io/v1/machineconfigs"
/* Throttling is routine. It is no problem of the node's, which would undo a drain, until it lasts. */
#define MAX_QUIET_THROTTLES 4

struct McaTargetFetch {
    McaApi *api;
    McaTargetFetchFunc changed;
    gpointer data;

    McaClusterTarget target; /* its error is that of @retry */
    McaApiRequest *request;
    McaRetry retry;
    /* One for each target, so that no update goes by a policy from before the Node asked for it. */
    McaPolicyWatch *policy;
};

static GError *
describe_failure(const McaTargetFetch *fetch, const McaResponse *response)
{
    if (response->status != MCA_HTTP_NOT_FOUND)
        return g_error_copy(response->error);

    g_autofree char *name = mca_text_printable(fetch->target.name);
    return g_error_new(MCA_ERROR, MCA_ERROR_CONFIG_NOT_FOUND,
                       "the Node's desiredConfig is MachineConfig %s, which the cluster does not have; "
                       "create it, or name another",
                       name);
}

static void
on_fetched(const McaResponse *response, gpointer data)
{
    McaTargetFetch *fetch = data;
    fetch->request = NULL;
    mca_retry_hold_off(&fetch->retry, response->retry_after_s);

    if (response->status == MCA_HTTP_TOO_MANY_REQUESTS && fetch->retry.failures < MAX_QUIET_THROTTLES) {
        mca_retry_failed(&fetch->retry, NULL);
        return;
    }
    if (response->error == NULL) {
        fetch->target.manifest = g_bytes_ref(response->body);
        mca_retry_succeeded(&fetch->retry);
    } else {
        g_autoptr(GError) error = describe_failure(fetch, response);
        if (!mca_retry_failed(&fetch->retry, error))
            return;
    }
    fetch->target.error = fetch->retry.error;
    if (mca_target_fetch_get(fetch) != NULL)
        fetch->changed(fetch->data);
}

static void
on_policy_changed(gpointer data)
{
    McaTargetFetch *fetch = data;

    fetch->target.policy = mca_policy_watch_get(fetch->policy);
    if (mca_target_fetch_get(fetch) != NULL)
        fetch->changed(fetch->data);
}

static void
attempt(gpointer data)
{
    McaTargetFetch *fetch = data;
    g_autofree char *path = mca_api_locate(MACHINE_CONFIGS, fetch->target.name, NULL);
    fetch->request = mca_api_get(fetch->api, path, on_fetched, fetch);
}

McaTargetFetch *
mca_target_fetch_new(McaApi *api, const char *name, const char *image, McaTargetFetchFunc changed,
                     gpointer data)
{
    McaTargetFetch *fetch = g_new(McaTargetFetch, 1);

    *fetch = (McaTargetFetch){
        .api = api,
        .changed = changed,
        .data = data,
        .target = {.name = g_strdup(name), .image = g_strdup(image)},
        .retry = {"fetching the desired config", attempt, fetch},
    };
    attempt(fetch);
    fetch->policy = mca_policy_watch_new(api, on_policy_changed, fetch);
    return fetch;
}

void
mca_target_fetch_free(McaTargetFetch *fetch)
{
    if (fetch == NULL)
        return;
    g_clear_pointer(&fetch->request, mca_api_request_cancel);
    mca_retry_clear(&fetch->retry);
    mca_policy_watch_free(fetch->policy);
    g_free(fetch->target.name);
    g_free(fetch->target.image);
    g_bytes_unref(fetch->target.manifest);
    g_free(fetch);
}

gboolean
mca_target_fetch_is_for(const McaTargetFetch *fetch, const char *name, const char *image)
{
    return g_strcmp0(fetch->target.name, name) == 0 && g_strcmp0(fetch->target.image, image) == 0;
}

void
mca_target_fetch_wake(McaTargetFetch *fetch)
{
    if (fetch->retry.timer != 0)
        mca_retry_now(&fetch->retry);
}

const McaClusterTarget *
mca_target_fetch_get(const McaTargetFetch *fetch)
{
    const McaClusterTarget *target = &fetch->target;
    return (target->manifest != NULL || target->error != NULL) && target->policy != NULL ? target : NULL;
}
