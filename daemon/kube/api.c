#include "daemon/kube/api.h"

#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"
#include "daemon/kube/connection.h"
#include "daemon/kube/transfers.h"

#include <string.h>

#define REQUEST_TIMEOUT_S 30
/* The server ends a watch after a time in this range. One that outlasts it hangs on a dead connection. */
#define WATCH_SHORTEST_S 240
#define WATCH_LONGEST_S 300
#define MAX_RETRY_AFTER_S 300
#define MAX_BODY_BYTES (16 * MCA_MIB) /* or one event; etcd stores objects of up to 1.5 MiB by default */

#define HTTP_FIRST_REDIRECT 300

struct McaApi {
    char *kubeconfig;
    McaTransfers *transfers;
};

struct McaApiRequest {
    McaApi *api;
    McaResponseFunc done;
    McaEventFunc event; /* NULL unless it is a watch */
    gpointer data;

    CURL *easy;
    McaConnection *connection;
    struct curl_slist *headers;
    GByteArray *received;
    gboolean dismissed; /* by @event */
    GError *error;      /* one that arose on our side */
    guint idle;         /* delivers @error if the request could not start */
};

void
mca_api_request_cancel(McaApiRequest *request)
{
    g_clear_handle_id(&request->idle, g_source_remove);
    mca_transfers_remove(request->api->transfers, request->easy);
    curl_easy_cleanup(request->easy);
    mca_connection_free(request->connection);
    curl_slist_free_all(request->headers);
    g_clear_pointer(&request->received, g_byte_array_unref);
    g_clear_error(&request->error);
    g_free(request);
}

static long
status_of(const McaApiRequest *request)
{
    long status = 0;
    curl_easy_getinfo(request->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static guint
retry_after_of(const McaApiRequest *request)
{
    curl_off_t seconds = 0;
    curl_easy_getinfo(request->easy, CURLINFO_RETRY_AFTER, &seconds);
    return CLAMP(seconds, 0, MAX_RETRY_AFTER_S);
}

static gboolean
is_streaming(const McaApiRequest *request)
{
    return request->event != NULL && status_of(request) == MCA_HTTP_OK;
}

static gboolean
fail(McaApiRequest *request, const char *problem, const char *cure)
{
    g_autofree char *printable = mca_text_printable(problem);
    return mca_fail(&request->error, MCA_ERROR_CLUSTER_UNAVAILABLE, "API server %s: %s%s",
                    mca_connection_get_server(request->connection), printable, cure);
}

static json_t *
parse(McaApiRequest *request, GBytes *bytes)
{
    g_autoptr(json_t) object = mca_json_load(bytes, NULL);
    if (!json_is_object(object))
        return mca_null(
            fail(request, "the answer is not a JSON object", "; check `server` in the kubeconfig"));
    return g_steal_pointer(&object);
}

/* Hands on each whole line. The first @searched bytes are known to hold no line end. */
static gboolean
deliver_events(McaApiRequest *request, guint searched)
{
    GByteArray *received = request->received;

    for (const guint8 *end; (end = memchr(received->data + searched, '\n', received->len - searched));) {
        guint length = end + 1 - received->data;
        g_autoptr(GBytes) line = g_bytes_new_static(received->data, length);
        g_autoptr(json_t) event = parse(request, line);
        if (event == NULL)
            return FALSE;
        request->dismissed = !request->event(event, request->data);
        if (request->dismissed)
            return FALSE;
        g_byte_array_remove_range(received, 0, length);
        searched = 0;
    }
    return TRUE;
}

static size_t
on_body(char *data, size_t one, size_t size, void *user_data)
{
    McaApiRequest *request = user_data;
    guint before = request->received->len;

    if (size == 0)
        return 0;
    if (before + size > MAX_BODY_BYTES) {
        fail(request, "the answer is larger than any object", "; check `server` in the kubeconfig");
        return 0;
    }
    g_byte_array_append(request->received, (const guint8 *)data, size);
    return !is_streaming(request) || deliver_events(request, before) ? size : 0;
}

static size_t
on_header(char *line, size_t one, size_t size, void *user_data)
{
    McaApiRequest *request = user_data;

    gboolean is_last = size > 0 && (line[0] == '\r' || line[0] == '\n');
    if (is_last && is_streaming(request))
        request->dismissed = !request->event(NULL, request->data);
    return request->dismissed ? 0 : size;
}

static void
fail_transport(McaApiRequest *request, CURLcode result)
{
    const char *cure = "; check that it is up, and can be reached from here";
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        cure = "; check certificate-authority and tls-server-name in the kubeconfig";
    else if (result == CURLE_SSL_CERTPROBLEM)
        cure = "; check client-certificate and client-key in the kubeconfig";

    /* libcurl's longer text has timings in it, and would make each repeat look like a new problem. */
    fail(request, curl_easy_strerror(result), cure);
}

static void
fail_status(McaApiRequest *request, long status, const json_t *refusal)
{
    const char *cure = "";
    if (status == MCA_HTTP_UNAUTHORIZED)
        cure = "; renew the credentials in the kubeconfig";
    else if (status == MCA_HTTP_FORBIDDEN)
        cure = "; grant the roles in mcagent's rbac.yaml";

    const char *message = mca_json_get_string(refusal, "message");
    g_autofree char *problem =
        g_strdup_printf("status %ld: %.1000s", status, message != NULL ? message : "no reason given");
    fail(request, problem, cure);
}

static void
finish(McaApiRequest *request, CURLcode result)
{
    g_autoptr(GBytes) body = g_byte_array_free_to_bytes(g_steal_pointer(&request->received));
    g_autoptr(json_t) object = NULL;
    g_autoptr(json_t) refusal = NULL;
    long status = status_of(request);
    guint retry_after_s = retry_after_of(request);

    if (request->error == NULL && !request->dismissed) {
        if (result != CURLE_OK) {
            fail_transport(request, result);
        } else if (status < MCA_HTTP_OK || status >= HTTP_FIRST_REDIRECT) {
            refusal = mca_json_load(body, NULL);
            fail_status(request, status, refusal);
        } else if (request->event == NULL) {
            object = parse(request, body);
        }
    }

    g_autoptr(GError) error = g_steal_pointer(&request->error);
    McaResponseFunc done = request->done;
    gpointer data = request->data;
    mca_api_request_cancel(request);
    done(&(McaResponse){status, object != NULL ? body : NULL, object, error, retry_after_s, refusal,
                        mca_json_get_string(refusal, "reason")},
         data);
}

static void
on_transfer_ended(CURL *easy, CURLcode result)
{
    char *request = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &request);
    finish((McaApiRequest *)request, result);
}

static gboolean
on_not_started(gpointer data)
{
    McaApiRequest *request = data;
    request->idle = 0;
    finish(request, CURLE_FAILED_INIT);
    return G_SOURCE_REMOVE;
}

static McaApiRequest *
request_new(McaApi *api, long timeout_s, McaResponseFunc done, gpointer data)
{
    McaApiRequest *request = g_new(McaApiRequest, 1);
    *request = (McaApiRequest){
        .api = api,
        .done = done,
        .data = data,
        .easy = curl_easy_init(),
        .headers = curl_slist_append(NULL, "Accept: application/json"),
        .received = g_byte_array_new(),
    };
    curl_easy_setopt(request->easy, CURLOPT_PRIVATE, request);
    curl_easy_setopt(request->easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(request->easy, CURLOPT_TIMEOUT, timeout_s);
    curl_easy_setopt(request->easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(request->easy, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(request->easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(request->easy, CURLOPT_HEADERDATA, request);
    return request;
}

static McaApiRequest *
start(McaApiRequest *request, const char *path)
{
    g_autoptr(GError) error = NULL;

    curl_easy_setopt(request->easy, CURLOPT_HTTPHEADER, request->headers);
    g_autoptr(McaKubeconfig) config = mca_kubeconfig_load(request->api->kubeconfig, &error);
    if (config != NULL)
        request->connection = mca_connection_new(request->easy, config, path, &error);
    if (request->connection == NULL || !mca_transfers_add(request->api->transfers, request->easy, &error)) {
        mca_fail(&request->error, MCA_ERROR_CLUSTER_UNAVAILABLE, "%s", error->message);
        request->idle = g_idle_add(on_not_started, request);
    }
    return request;
}

static void
set_body(McaApiRequest *request, const json_t *value, const char *content_type)
{
    g_autoptr(GBytes) body = mca_json_dump(value, JSON_COMPACT);
    g_autofree char *header =
        g_strconcat("Content-Type: ", content_type != NULL ? content_type : "application/json", NULL);

    request->headers = curl_slist_append(request->headers, header);
    curl_easy_setopt(request->easy, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(body));
    curl_easy_setopt(request->easy, CURLOPT_COPYPOSTFIELDS, g_bytes_get_data(body, NULL));
}

McaApiRequest *
mca_api_send(McaApi *api, const McaApiCall *call, McaResponseFunc done, gpointer data)
{
    McaApiRequest *request = request_new(api, REQUEST_TIMEOUT_S, done, data);

    curl_easy_setopt(request->easy, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->body != NULL)
        set_body(request, call->body, call->content_type);
    return start(request, call->path);
}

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

McaApiRequest *
mca_api_watch(McaApi *api, const char *path, McaEventFunc event, McaResponseFunc done, gpointer data)
{
    int duration_s = g_random_int_range(WATCH_SHORTEST_S, WATCH_LONGEST_S);
    g_autofree char *full_path =
        g_strdup_printf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", path, duration_s);

    McaApiRequest *request = request_new(api, duration_s + REQUEST_TIMEOUT_S, done, data);
    request->event = event;
    return start(request, full_path);
}

McaApi *
mca_api_new(const char *kubeconfig, GError **error)
{
    g_autoptr(McaKubeconfig) config = mca_kubeconfig_load(kubeconfig, error);
    if (config == NULL)
        return NULL;

    McaApi *api = g_new0(McaApi, 1);
    api->kubeconfig = g_strdup(kubeconfig);
    api->transfers = mca_transfers_new(on_transfer_ended);
    return api;
}

void
mca_api_free(McaApi *api)
{
    if (api == NULL)
        return;
    mca_transfers_free(api->transfers);
    g_free(api->kubeconfig);
    g_free(api);
}
