/* The other forms of mca_api_send(), and their paths. */
#include "daemon/kube/api.h"

#include "daemon/kube/retry.h"

#define MAX_MOMENT_S 5
#define MAX_MOMENTS 4

gboolean
mca_response_asks_for_a_moment(const McaResponse *response, guint earlier_tries)
{
    return response->status == MCA_HTTP_TOO_MANY_REQUESTS && response->retry_after_s <= MAX_MOMENT_S &&
           earlier_tries < MAX_MOMENTS;
}

typedef struct {
    McaApi *api;
    const McaApiCall *call;
    McaRetry retry;
    gboolean arrived;
    long status;
    json_t *object;
    GError **error;
} Awaited;

static void
on_awaited(const McaResponse *response, gpointer data)
{
    Awaited *awaited = data;

    if (mca_response_asks_for_a_moment(response, awaited->retry.failures)) {
        mca_retry_hold_off(&awaited->retry, response->retry_after_s);
        mca_retry_failed(&awaited->retry, NULL);
        return;
    }
    awaited->arrived = TRUE;
    awaited->status = response->status;
    awaited->object = json_incref(response->object);
    if (response->error != NULL)
        g_propagate_error(awaited->error, g_error_copy(response->error));
}

static void
send_awaited(gpointer data)
{
    Awaited *awaited = data;
    mca_api_send(awaited->api, awaited->call, on_awaited, awaited);
}

json_t *
mca_api_send_and_wait(McaApi *api, const McaApiCall *call, long *status, GError **error)
{
    Awaited awaited = {api, call, {"a request", send_awaited, &awaited}, .error = error};

    send_awaited(&awaited);
    while (!awaited.arrived)
        g_main_context_iteration(NULL, TRUE);
    if (status != NULL)
        *status = awaited.status;
    return awaited.object;
}

char *
mca_api_locate(const char *collection, const char *name, const char *rest)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    return g_strconcat(collection, "/", escaped, rest, NULL);
}

McaApiRequest *
mca_api_get(McaApi *api, const char *path, McaResponseFunc done, gpointer data)
{
    return mca_api_send(api, &(McaApiCall){.path = path}, done, data);
}

McaApiRequest *
mca_api_merge_patch(McaApi *api, const char *path, const json_t *patch, McaResponseFunc done, gpointer data)
{
    return mca_api_send(api, &(McaApiCall){"PATCH", path, patch, MCA_API_MERGE_PATCH}, done, data);
}
