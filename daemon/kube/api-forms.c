/* The other forms of mca_api_send(), and their paths. */
#include "daemon/kube/api.h"

typedef struct {
    gboolean arrived;
    long status;
    json_t *object;
    GError **error;
} Awaited;

static void
on_awaited(const McaResponse *response, gpointer data)
{
    Awaited *awaited = data;

    awaited->arrived = TRUE;
    awaited->status = response->status;
    awaited->object = json_incref(response->object);
    if (response->error != NULL)
        g_propagate_error(awaited->error, g_error_copy(response->error));
}

json_t *
mca_api_send_and_wait(McaApi *api, const McaApiCall *call, long *status, GError **error)
{
    Awaited awaited = {.error = error};

    mca_api_send(api, call, on_awaited, &awaited);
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
