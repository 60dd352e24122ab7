#include "daemon/registry/http.h"

#include "common/error.h"
#include "daemon/host/fd.h"

#include <curl/curl.h>
#include <string.h>
#include <sys/mman.h>

#define CONNECT_TIMEOUT_SECONDS 30L
#define STALL_TIMEOUT_SECONDS 60L
#define STALL_BYTES_PER_SECOND 1024L
#define POLL_TIMEOUT_MILLISECONDS 1000
#define MAX_REDIRECTS 10
#define MAX_THROTTLED_ATTEMPTS 5
#define MAX_RETRY_DELAY_SECONDS 60
#define MAX_HEADER_BYTES 262144
#define RECEIVE_BUFFER_BYTES 131072L

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

struct McaHttp {
    CURLM *multi;
    McaRegistryTls *tls;
    McaProxies *proxies;
    gboolean insecure;
    int authorities_fd; /* or -1 */
};

struct McaHttpReply {
    const McaHttp *http;
    CURL *easy;
    struct curl_slist *sent_headers;
    char *origin;      /* SCHEME://HOST:PORT */
    const char *proxy; /* or NULL */
    gboolean is_detour;
    GHashTable *headers;
    gsize header_bytes;
    gboolean has_headers;
    GByteArray *piece;
    gboolean piece_was_read;
    gboolean paused;
    gboolean done;
    CURLcode result;
    char cause[CURL_ERROR_SIZE];
};

McaHttp *
mca_http_new(McaRegistryTls *tls, McaProxies *proxies, gboolean insecure, GError **error)
{
    g_autoptr(McaHttp) http = g_new0(McaHttp, 1);
    *http = (McaHttp){.tls = tls, .proxies = proxies, .insecure = insecure, .authorities_fd = -1};
    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        http->multi = curl_multi_init();
    if (http->multi == NULL)
        g_error("libcurl cannot start");

    /* libcurl 7.76 takes CAs only as a file. */
    if (tls->authorities != NULL && ((http->authorities_fd = memfd_create("authorities", MFD_CLOEXEC)) < 0 ||
                                     !mca_fd_write_all(http->authorities_fd, tls->authorities)))
        return mca_null(mca_fail_errno(error, "making room for the trusted certificates"));
    return g_steal_pointer(&http);
}

void
mca_http_free(McaHttp *http)
{
    curl_multi_cleanup(http->multi);
    curl_global_cleanup();
    mca_registry_tls_free(http->tls);
    mca_proxies_free(http->proxies);
    mca_fd_close(http->authorities_fd);
    g_free(http);
}

static void
keep_header(McaHttpReply *reply, const char *name, const char *value)
{
    char *key = g_ascii_strdown(name, -1);
    const char *earlier = g_hash_table_lookup(reply->headers, key);
    g_hash_table_replace(reply->headers, key,
                         earlier != NULL ? g_strconcat(earlier, ",", value, NULL) : g_strdup(value));
}

static size_t
on_header(char *line, size_t one, size_t size, void *data)
{
    McaHttpReply *reply = data;
    g_autofree char *text = g_strchomp(g_strndup(line, size));
    char *colon = strchr(text, ':');

    reply->header_bytes += size;
    if (reply->header_bytes > MAX_HEADER_BYTES)
        return 0;
    if (g_str_has_prefix(text, "HTTP/")) {
        g_hash_table_remove_all(reply->headers);
    } else if (text[0] == '\0') {
        reply->has_headers = mca_http_reply_status(reply) >= 200;
    } else if (colon != NULL) {
        *colon = '\0';
        keep_header(reply, text, g_strchug(colon + 1));
    }
    return size;
}

/* Left alone, one run of libcurl fills its buffer a hundred times. It offers refused bytes again. */
static size_t
on_body(char *bytes, size_t one, size_t size, void *data)
{
    McaHttpReply *reply = data;
    if (reply->piece->len > 0 && reply->piece->len + size > MCA_HTTP_PIECE_BYTES) {
        reply->paused = TRUE;
        return CURL_WRITEFUNC_PAUSE;
    }
    g_byte_array_append(reply->piece, (const guint8 *)bytes, (guint)size);
    return size;
}

static void
set_blob(CURL *easy, CURLoption option, GBytes *bytes)
{
    struct curl_blob blob = {(void *)g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), CURL_BLOB_COPY};
    curl_easy_setopt(easy, option, &blob);
}

static void
set_security(CURL *easy, const McaHttp *http)
{
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, http->insecure ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, http->insecure ? 0L : 2L);
    if (http->authorities_fd >= 0) {
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", http->authorities_fd);
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, path);
        /* Loading them takes longer than a handshake. */
        curl_easy_setopt(easy, CURLOPT_CAINFO, http->insecure ? NULL : path);
    }
    if (http->tls->certificate != NULL) {
        set_blob(easy, CURLOPT_SSLCERT_BLOB, http->tls->certificate);
        set_blob(easy, CURLOPT_SSLKEY_BLOB, http->tls->key);
        /* Or OpenSSL would ask the terminal about an encrypted key. */
        curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");
    }
}

static void
add_header(McaHttpReply *reply, const char *name, const char *value)
{
    if (value == NULL)
        return;
    g_autofree char *line = g_strdup_printf("%s: %s", name, value);
    reply->sent_headers = curl_slist_append(reply->sent_headers, line);
}

static void
set_options(McaHttpReply *reply, const McaHttpRequest *request)
{
    CURL *easy = reply->easy;
    g_autofree char *range = g_strdup_printf("bytes=%" G_GUINT64_FORMAT "-", request->offset);
    add_header(reply, "Accept", request->accept);
    add_header(reply, "Authorization", reply->is_detour ? NULL : request->authorization);
    add_header(reply, "Range", request->offset > 0 ? range : NULL);
    if (request->form != NULL)
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->form);
    set_security(easy, reply->http);
    /* The empty strings keep libcurl from reading the environment itself. */
    curl_easy_setopt(easy, CURLOPT_PROXY, reply->proxy != NULL ? reply->proxy : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, reply->sent_headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_SECOND);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, RECEIVE_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, reply->cause);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, reply);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, reply);
}

static char *
suggest_cure(const McaHttpReply *reply)
{
    const char *skipped = reply->http->tls->skipped;
    if (reply->result == CURLE_PEER_FAILED_VERIFICATION)
        return g_strconcat(
            "; put its CA in /etc/containers/certs.d/REGISTRY/ca.crt, or among the host's anchors",
            skipped != NULL ? "; there is no certificate in " : NULL, skipped, NULL);
    if (reply->result == CURLE_SSL_CERTPROBLEM)
        return g_strdup("; in certs.d, give NAME.cert and NAME.key in PEM, with no passphrase");
    if (reply->result == CURLE_SSL_CONNECT_ERROR && !reply->http->insecure)
        return g_strdup("; to allow plain HTTP, set insecure = true in this registry's [[registry]] table in "
                        "/etc/containers/registries.conf");
    return g_strdup("");
}

/* Of a malformed proxy libcurl quotes the whole, or what it takes for the host: a part of the password. */
static const char *
get_cause(const McaHttpReply *reply)
{
    if (reply->proxy != NULL && strstr(reply->cause, "Unsupported proxy") != NULL)
        return "its URL is malformed; write http://USER:PASSWORD@HOST:PORT, with the login percent-encoded";
    if (reply->result == CURLE_COULDNT_RESOLVE_PROXY || reply->cause[0] == '\0')
        return curl_easy_strerror(reply->result);
    return reply->cause;
}

static gboolean
fail_transfer(const McaHttpReply *reply, GError **error)
{
    g_autofree char *cure = suggest_cure(reply);
    return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s%s: %s%s", reply->origin,
                    reply->proxy != NULL ? " through the proxy" : "", get_cause(reply), cure);
}

static gboolean
has_headers(const McaHttpReply *reply)
{
    return reply->has_headers;
}

static gboolean
has_piece(const McaHttpReply *reply)
{
    return reply->piece->len > 0;
}

/* This already delivers what libcurl has kept, and may pause again. */
static void
unpause(McaHttpReply *reply)
{
    reply->paused = FALSE;
    CURLcode code = curl_easy_pause(reply->easy, CURLPAUSE_CONT);
    if (code != CURLE_OK && !reply->done) {
        reply->done = TRUE;
        reply->result = code;
    }
}

/* libcurl runs only while something is awaited, and receives little more than a piece in one run. That is
 * what holds a fast network back for a slow disk or a limit on the rate. What came before a failure is handed
 * out first. */
static gboolean
await(McaHttpReply *reply, gboolean (*arrived)(const McaHttpReply *), GError **error)
{
    CURLM *multi = reply->http->multi;
    while (!arrived(reply) && !reply->done) {
        int count;
        CURLMcode code = curl_multi_perform(multi, &count);
        const CURLMsg *message = curl_multi_info_read(multi, &count);
        if (message != NULL && message->msg == CURLMSG_DONE) {
            reply->done = TRUE;
            reply->result = message->data.result;
        } else if (code == CURLM_OK && !arrived(reply)) {
            code = curl_multi_poll(multi, NULL, 0, POLL_TIMEOUT_MILLISECONDS, NULL);
        }
        if (code != CURLM_OK)
            return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s", curl_multi_strerror(code));
    }
    return arrived(reply) || reply->result == CURLE_OK || fail_transfer(reply, error);
}

static char *
get_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    curl_url_get(url, which, &part, which == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    char *copy = part != NULL ? g_ascii_strdown(part, -1) : NULL;
    curl_free(part);
    return copy;
}

/* libcurl's own parser reads the URL, so that the server which is judged is the one which is asked. */
static gboolean
set_url(McaHttpReply *reply, const char *text, GError **error)
{
    g_autoptr(CURLU) url = curl_url();
    gboolean parsed = curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    g_autofree char *scheme = get_part(url, CURLUPART_SCHEME);
    g_autofree char *host = get_part(url, CURLUPART_HOST);
    g_autofree char *port = get_part(url, CURLUPART_PORT);
    if (!parsed || host == NULL || port == NULL ||
        (g_strcmp0(scheme, "https") != 0 && g_strcmp0(scheme, "http") != 0))
        return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                        "the request leads to something that is no HTTP URL; check the registry");

    g_autofree char *bare = host[0] == '[' ? g_strndup(host + 1, strlen(host) - 2) : g_strdup(host);
    reply->origin = g_strdup_printf("%s://%s:%s", scheme, host, port);
    reply->proxy =
        mca_proxies_choose(reply->http->proxies, scheme, bare, (guint)g_ascii_strtoull(port, NULL, 10));
    curl_easy_setopt(reply->easy, CURLOPT_URL, text);
    return TRUE;
}

static gboolean
is_plain(const McaHttpReply *reply)
{
    return g_str_has_prefix(reply->origin, "http:");
}

/* @before is the reply that redirects here, or NULL. */
static gboolean
check_route(const McaHttpReply *reply, const McaHttpReply *before, const McaHttpRequest *request,
            GError **error)
{
    if (is_plain(reply) && before != NULL && !is_plain(before))
        return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                        "%s redirects to plain HTTP, at %s; serve that over HTTPS", before->origin,
                        reply->origin);
    if (is_plain(reply) && !reply->http->insecure)
        return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s is plain HTTP; serve it over HTTPS",
                        reply->origin);
    if (reply->is_detour && request->form != NULL)
        return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                        "it redirects to %s, where no secret is sent; check the registry", reply->origin);
    return TRUE;
}

static McaHttpReply *
prepare(const McaHttp *http, const McaHttpRequest *request, const McaHttpReply *before, GError **error)
{
    g_autoptr(McaHttpReply) reply = g_new0(McaHttpReply, 1);
    reply->http = http;
    reply->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    reply->piece = g_byte_array_new();
    reply->easy = curl_easy_init();
    if (reply->easy == NULL)
        g_error("libcurl cannot start a transfer");

    char *location = NULL;
    if (before != NULL)
        curl_easy_getinfo(before->easy, CURLINFO_REDIRECT_URL, &location);
    if (before != NULL && location == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                                 "%s redirects to nowhere; check the registry", before->origin));
    if (!set_url(reply, before != NULL ? location : request->url, error))
        return NULL;

    reply->is_detour = before != NULL && (before->is_detour || g_strcmp0(before->origin, reply->origin) != 0);
    set_options(reply, request);
    return check_route(reply, before, request, error) ? g_steal_pointer(&reply) : NULL;
}

static gboolean
start(McaHttpReply *reply, GError **error)
{
    CURLMcode code = curl_multi_add_handle(reply->http->multi, reply->easy);
    if (code != CURLM_OK)
        return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s", curl_multi_strerror(code));
    return await(reply, has_headers, error);
}

static gboolean
is_redirect(guint status)
{
    return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

/* Not left to libcurl, which cannot choose the proxy anew for each host, nor forbid only a downgrade. */
static McaHttpReply *
follow_redirects(const McaHttp *http, const McaHttpRequest *request, GError **error)
{
    g_autoptr(McaHttpReply) reply = NULL;
    for (guint hops = 0; hops <= MAX_REDIRECTS; hops++) {
        McaHttpReply *next = prepare(http, request, reply, error);
        g_clear_pointer(&reply, mca_http_reply_free);
        reply = next;
        if (reply == NULL || !start(reply, error))
            return NULL;
        if (!is_redirect(mca_http_reply_status(reply)))
            return g_steal_pointer(&reply);
        /* libcurl works out the location once the transfer is over. */
        g_autoptr(GBytes) body = mca_http_reply_read_all(reply, MAX_HEADER_BYTES, error);
        if (body == NULL)
            return NULL;
    }
    return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                             "%s: more than %d redirects; check the registry", reply->origin, MAX_REDIRECTS));
}

guint
mca_http_retry_delay(const char *header, guint attempt, gint64 now)
{
    gint64 seconds = (gint64)1 << MIN(attempt, MAX_THROTTLED_ATTEMPTS);
    time_t date = curl_getdate(header, NULL);
    if (!g_ascii_string_to_signed(header, 10, 0, G_MAXINT64, &seconds, NULL) && date >= 0)
        seconds = date - now;
    return (guint)CLAMP(seconds, 0, MAX_RETRY_DELAY_SECONDS);
}

McaHttpReply *
mca_http_send(McaHttp *http, const McaHttpRequest *request, GError **error)
{
    for (guint attempt = 1;; attempt++) {
        McaHttpReply *reply = follow_redirects(http, request, error);
        if (reply == NULL || mca_http_reply_status(reply) != 429 || attempt == MAX_THROTTLED_ATTEMPTS)
            return reply;

        guint seconds = mca_http_retry_delay(mca_http_reply_header(reply, "retry-after"), attempt,
                                             g_get_real_time() / G_USEC_PER_SEC);
        g_message("%s has too many requests; trying again in %u s", reply->origin, seconds);
        mca_http_reply_free(reply);
        g_usleep((gulong)seconds * G_USEC_PER_SEC);
    }
}

void
mca_http_reply_free(McaHttpReply *reply)
{
    curl_multi_remove_handle(reply->http->multi, reply->easy);
    curl_easy_cleanup(reply->easy);
    curl_slist_free_all(reply->sent_headers);
    g_free(reply->origin);
    g_hash_table_unref(reply->headers);
    g_byte_array_unref(reply->piece);
    g_free(reply);
}

guint
mca_http_reply_status(const McaHttpReply *reply)
{
    long status = 0;
    curl_easy_getinfo(reply->easy, CURLINFO_RESPONSE_CODE, &status);
    return (guint)status;
}

const char *
mca_http_reply_detour(const McaHttpReply *reply)
{
    return reply->is_detour ? reply->origin : NULL;
}

const char *
mca_http_reply_header(const McaHttpReply *reply, const char *name)
{
    const char *value = g_hash_table_lookup(reply->headers, name);
    return value != NULL ? value : "";
}

gssize
mca_http_reply_read(McaHttpReply *reply, const void **data, GError **error)
{
    if (reply->piece_was_read)
        g_byte_array_set_size(reply->piece, 0);
    reply->piece_was_read = TRUE;
    if (reply->paused && !has_piece(reply))
        unpause(reply);
    if (!await(reply, has_piece, error))
        return -1;
    *data = reply->piece->data;
    return reply->piece->len;
}

GBytes *
mca_http_reply_read_all(McaHttpReply *reply, gsize limit, GError **error)
{
    g_autoptr(GByteArray) body = g_byte_array_new();
    for (;;) {
        const void *data;
        gssize size = mca_http_reply_read(reply, &data, error);
        if (size < 0)
            return NULL;
        if (size == 0)
            return g_byte_array_free_to_bytes(g_steal_pointer(&body));
        if (body->len + (gsize)size > limit)
            return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                                     "the answer is above the limit of %zu bytes", limit));
        g_byte_array_append(body, data, (guint)size);
    }
}
