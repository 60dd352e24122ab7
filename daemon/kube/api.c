#include "daemon/kube/api.h"

#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"
#include "daemon/kube/connection.h"
#include "daemon/kube/identity.h"
#include "daemon/kube/transfers.h"

#include <string.h>

#define REQUEST_TIMEOUT_S 30
/* The server ends a watch after a time in this range. One that outlasts it hangs on a dead connection. */
#define WATCH_SHORTEST_S 240
#define WATCH_LONGEST_S 300
#define LASTING_FACTOR 12
#define MAX_RETRY_AFTER_S 300
#define MAX_BODY_BYTES (16 * MCA_MIB) /* or one event; etcd stores objects of up to 1.5 MiB by default */

#define ACCEPT_OBJECT "Accept: application/json"
#define ACCEPT_METADATA ACCEPT_OBJECT ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json"

#define HTTP_FIRST_REDIRECT 300

/* Requests that follow each other closely, and spare the handshake by keeping their sockets. */
typedef struct {
    McaConnection *connection; /* or NULL */
    McaTransfers *transfers;   /* owns the sockets */
    guint requests;
    guint timer; /* to its end, while there are none */
} Burst;

struct McaApi {
    McaKubeIdentity *identity;
    McaKubeIdentity *kubelet; /* or NULL */
    GBytes *authority;        /* or NULL */
    GQueue waiting;           /* the requests whose exec plugin runs */
    McaConnection *shared;    /* the one for the next watch, or NULL */
    GQueue lasting;           /* the lasting watches that are on it */
    Burst burst;
    McaTransfers *transfers;
    /* Apart, since one answer in HTTP/1.1 makes libcurl share no socket to that server. */
    McaTransfers *watches;
    McaApiGuard guard; /* or NULL */
    gpointer guard_data;
};

struct McaApiRequest {
    McaApi *api;
    McaResponseFunc done;
    McaEventFunc event; /* NULL unless it is a watch */
    gpointer data;

    McaKubeIdentity *identity;
    guint64 credentials; /* the serial of those that an exec plugin gave, or 0 */
    gboolean renewed;    /* the plugin has run for this request */
    char *method;
    char *path;
    GBytes *body;
    long timeout_s;
    gboolean lasting;

    CURL *easy;
    McaConnection *connection;
    McaSocketUse use;
    struct curl_slist *headers;
    GByteArray *received;
    gboolean dismissed; /* by @event */
    GError *error;      /* one that arose on our side */
    guint idle;         /* delivers @error if the request could not start */
};

static gboolean
is_write(const char *method)
{
    return method != NULL && !g_str_equal(method, "GET");
}

static McaTransfers *
transfers_of(const McaApiRequest *request)
{
    if (request->use == MCA_SOCKET_KEPT)
        return request->api->burst.transfers;
    return request->use == MCA_SOCKET_SHARED ? request->api->watches : request->api->transfers;
}

static gboolean
end_burst(gpointer data)
{
    Burst *burst = data;
    g_clear_handle_id(&burst->timer, g_source_remove);
    g_clear_pointer(&burst->transfers, mca_transfers_free);
    g_clear_pointer(&burst->connection, mca_connection_unref);
    return G_SOURCE_REMOVE;
}

static void
disconnect(McaApiRequest *request)
{
    g_queue_remove(&request->api->lasting, request);
    if (request->easy != NULL)
        mca_transfers_remove(transfers_of(request), request->easy);
    g_clear_pointer(&request->easy, curl_easy_cleanup);
    g_clear_pointer(&request->connection, mca_connection_unref);

    Burst *burst = &request->api->burst;
    if (request->use == MCA_SOCKET_KEPT && --burst->requests == 0)
        burst->timer = g_timeout_add(MCA_SOCKET_KEPT_S * 1000, end_burst, burst);
    request->use = MCA_SOCKET_OWN;
}

void
mca_api_request_cancel(McaApiRequest *request)
{
    g_clear_handle_id(&request->idle, g_source_remove);
    g_queue_remove(&request->api->waiting, request);
    disconnect(request);
    curl_slist_free_all(request->headers);
    g_clear_pointer(&request->received, g_byte_array_unref);
    g_clear_error(&request->error);
    g_bytes_unref(request->body);
    g_free(request->method);
    g_free(request->path);
    g_free(request);
}

static long
status_of(const McaApiRequest *request)
{
    long status = 0;
    if (request->easy != NULL)
        curl_easy_getinfo(request->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static guint
retry_after_of(const McaApiRequest *request)
{
    curl_off_t seconds = 0;
    if (request->easy != NULL)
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
    const char *message = mca_json_get_string(refusal, "message");
    const char *cure = "";
    if (status == MCA_HTTP_UNAUTHORIZED)
        cure = "; renew the credentials in the kubeconfig";
    else if (status == MCA_HTTP_FORBIDDEN)
        cure = "; grant the roles in mcagent's rbac.yaml";
    else if (status == MCA_HTTP_NOT_FOUND && message == NULL)
        cure = "; check that the cluster has the definition of this kind";

    g_autofree char *problem =
        message != NULL
            ? g_strdup_printf("status %ld: %.1000s", status, message)
            : g_strdup_printf("status %ld for %.*s", status, (int)strcspn(request->path, "?"), request->path);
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
    done(&(McaResponse){status, object != NULL ? body : NULL, object, error, retry_after_s, refusal}, data);
}

static gboolean
on_not_started(gpointer data)
{
    McaApiRequest *request = data;
    request->idle = 0;
    finish(request, CURLE_FAILED_INIT);
    return G_SOURCE_REMOVE;
}

static void
give_up(McaApiRequest *request, const GError *cause)
{
    mca_fail(&request->error, MCA_ERROR_CLUSTER_UNAVAILABLE, "%s", cause->message);
    request->idle = g_idle_add(on_not_started, request);
}

/* Lasting watches end with it, since nothing would tell them that it has died. */
static void
drop_shared(McaApi *api)
{
    g_clear_pointer(&api->shared, mca_connection_unref);
    for (McaApiRequest *request; (request = g_queue_pop_head(&api->lasting)) != NULL;) {
        disconnect(request);
        request->dismissed = TRUE;
        request->idle = g_idle_add(on_not_started, request);
    }
}

static void on_transfer_ended(CURL *easy, CURLcode result);

/* A request with other certificates than the burst's gets a socket of its own. */
static gboolean
join_burst(McaApiRequest *request, const McaKubeconfig *config, GError **error)
{
    Burst *burst = &request->api->burst;
    if (burst->connection != NULL && !mca_connection_suits(burst->connection, config))
        return (request->connection = mca_connection_new(config, error)) != NULL;

    if (burst->connection == NULL) {
        if ((burst->connection = mca_connection_new(config, error)) == NULL)
            return FALSE;
        burst->transfers = mca_transfers_new(on_transfer_ended);
    }
    g_clear_handle_id(&burst->timer, g_source_remove);
    burst->requests++;
    request->connection = mca_connection_ref(burst->connection);
    request->use = MCA_SOCKET_KEPT;
    return TRUE;
}

static gboolean
choose_connection(McaApiRequest *request, const McaKubeconfig *config, GError **error)
{
    McaApi *api = request->api;
    if (request->event == NULL)
        return join_burst(request, config, error);

    if (api->shared == NULL || !mca_connection_suits(api->shared, config)) {
        drop_shared(api);
        api->shared = mca_connection_new(config, error);
    }
    if (api->shared == NULL)
        return FALSE;
    request->connection = mca_connection_ref(api->shared);
    request->use = MCA_SOCKET_SHARED;
    return TRUE;
}

static void
send_as(McaApiRequest *request, const McaKubeconfig *loaded)
{
    g_autoptr(GError) error = NULL;
    McaKubeconfig config = *loaded;
    CURL *easy = request->easy = curl_easy_init();

    if (request->api->authority != NULL)
        config.authority = request->api->authority;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, request);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, request->timeout_s);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, request);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body != NULL) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(request->body));
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, g_bytes_get_data(request->body, NULL));
    }

    request->credentials = mca_kube_identity_get_serial(request->identity);
    if (!choose_connection(request, &config, &error)) {
        give_up(request, error);
        return;
    }
    mca_connection_apply(request->connection, easy, &config, request->path, request->use);
    if (!mca_transfers_add(transfers_of(request), easy, &error))
        give_up(request, error);
    else if (request->lasting)
        g_queue_push_tail(&request->api->lasting, request);
}

static McaApiRequest *
start(McaApiRequest *request)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaKubeconfig) config = NULL;
    McaApi *api = request->api;

    if ((is_write(request->method) && api->guard != NULL &&
         !api->guard(request->path, api->guard_data, &error)) ||
        !mca_kube_identity_get(request->identity, &config, &error))
        give_up(request, error);
    else if (config != NULL)
        send_as(request, config);
    else
        g_queue_push_tail(&request->api->waiting, request);
    return request;
}

static void
on_renewed(McaKubeIdentity *identity, const McaKubeconfig *config, const GError *error, gpointer data)
{
    McaApi *api = data;

    for (guint left = api->waiting.length; left > 0; left--) {
        McaApiRequest *request = g_queue_pop_head(&api->waiting);
        request->renewed |= request->identity == identity;
        if (request->identity != identity)
            g_queue_push_tail(&api->waiting, request);
        else if (error != NULL)
            give_up(request, error);
        else
            send_as(request, config);
    }
}

static void
on_transfer_ended(CURL *easy, CURLcode result)
{
    char *private = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &private);
    McaApiRequest *request = (McaApiRequest *)private;

    g_queue_remove(&request->api->lasting, request);
    /* The other watches would keep a socket open that leads nowhere, and each new one would join them. */
    if (result == CURLE_OPERATION_TIMEDOUT && request->connection == request->api->shared)
        drop_shared(request->api);
    if (request->credentials != 0 && status_of(request) == MCA_HTTP_UNAUTHORIZED) {
        mca_kube_identity_reject(request->identity, request->credentials);
        /* That a kept credential was revoked is no failure, unless the next is refused too. */
        if (!request->renewed && request->error == NULL) {
            request->renewed = TRUE;
            disconnect(request);
            g_byte_array_set_size(request->received, 0);
            start(request);
            return;
        }
    }
    finish(request, result);
}

static McaApiRequest *
request_new(McaApi *api, long timeout_s, const char *accept, McaResponseFunc done, gpointer data)
{
    McaApiRequest *request = g_new(McaApiRequest, 1);
    *request = (McaApiRequest){
        .api = api,
        .done = done,
        .data = data,
        .identity = api->identity,
        .timeout_s = timeout_s,
        .headers = curl_slist_append(NULL, accept),
        .received = g_byte_array_new(),
    };
    return request;
}

static gboolean
is_for_kubelet(const McaApiCall *call)
{
    return is_write(call->method) &&
           g_regex_match_simple("\\A/api/v1/(nodes|namespaces/[^/]+/events)([/?]|\\z)", call->path, 0, 0);
}

McaApiRequest *
mca_api_send(McaApi *api, const McaApiCall *call, McaResponseFunc done, gpointer data)
{
    McaApiRequest *request = request_new(api, REQUEST_TIMEOUT_S,
                                         call->metadata_only ? ACCEPT_METADATA : ACCEPT_OBJECT, done, data);

    request->method = g_strdup(call->method);
    request->path = g_strdup(call->path);
    if (api->kubelet != NULL && is_for_kubelet(call))
        request->identity = api->kubelet;
    if (call->body != NULL) {
        g_autofree char *header = g_strconcat(
            "Content-Type: ", call->content_type != NULL ? call->content_type : "application/json", NULL);
        request->headers = curl_slist_append(request->headers, header);
        request->body = mca_json_dump(call->body, JSON_COMPACT);
    }
    return start(request);
}

McaApiRequest *
mca_api_watch(McaApi *api, const char *path, gboolean lasting, McaEventFunc event, McaResponseFunc done,
              gpointer data)
{
    int duration_s = g_random_int_range(WATCH_SHORTEST_S, WATCH_LONGEST_S) * (lasting ? LASTING_FACTOR : 1);
    g_autofree char *full_path =
        g_strdup_printf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", path, duration_s);

    McaApiRequest *request = request_new(api, duration_s + REQUEST_TIMEOUT_S, ACCEPT_OBJECT, done, data);
    request->event = event;
    request->lasting = lasting;
    request->path = g_steal_pointer(&full_path);
    return start(request);
}

McaApi *
mca_api_new(const char *kubeconfig, GError **error)
{
    g_autoptr(McaKubeconfig) config = mca_kubeconfig_load(kubeconfig, error);
    if (config == NULL)
        return NULL;

    McaApi *api = g_new0(McaApi, 1);
    api->identity = mca_kube_identity_new(kubeconfig, on_renewed, api);
    api->transfers = mca_transfers_new(on_transfer_ended);
    api->watches = mca_transfers_new(on_transfer_ended);
    return api;
}

void
mca_api_set_kubelet_kubeconfig(McaApi *api, const char *kubeconfig)
{
    api->kubelet = mca_kube_identity_new(kubeconfig, on_renewed, api);
}

void
mca_api_set_authority(McaApi *api, GBytes *pem)
{
    g_bytes_unref(api->authority);
    api->authority = g_bytes_ref(pem);
}

void
mca_api_set_guard(McaApi *api, McaApiGuard guard, gpointer data)
{
    api->guard = guard;
    api->guard_data = data;
}

void
mca_api_free(McaApi *api)
{
    if (api == NULL)
        return;
    end_burst(&api->burst);
    mca_transfers_free(api->transfers);
    mca_transfers_free(api->watches);
    g_clear_pointer(&api->shared, mca_connection_unref);
    mca_kube_identity_free(api->identity);
    mca_kube_identity_free(api->kubelet);
    g_bytes_unref(api->authority);
    g_free(api);
}
