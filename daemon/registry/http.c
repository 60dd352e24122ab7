#include "daemon/registry/http.h"

#include "common/error.h"

#include <curl/curl.h>
#include <string.h>

#define CONNECT_TIMEOUT_SECONDS 30L
#define STALL_TIMEOUT_SECONDS 60L
#define STALL_BYTES_PER_SECOND 1024L
#define POLL_TIMEOUT_MILLISECONDS 1000
#define MAX_REDIRECTS 10L
#define MAX_CHALLENGE_BYTES 16384
#define RECEIVE_BUFFER_BYTES 131072L

struct McaHttp {
    CURLM *multi;
};

struct McaHttpReply {
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    gboolean insecure;
    GString *challenges;
    GByteArray *piece;
    gboolean piece_was_read;
    gboolean done;
    CURLcode result;
    char cause[CURL_ERROR_SIZE];
};

McaHttp *
mca_http_new(void)
{
    McaHttp *http = g_new0(McaHttp, 1);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        http->multi = curl_multi_init();
    if (http->multi == NULL)
        g_error("libcurl cannot start");
    return http;
}

void
mca_http_free(McaHttp *http)
{
    curl_multi_cleanup(http->multi);
    curl_global_cleanup();
    g_free(http);
}

static size_t
on_header(char *line, size_t one, size_t size, void *data)
{
    static const char name[] = "WWW-Authenticate:";
    GString *challenges = ((McaHttpReply *)data)->challenges;
    g_autofree char *text = g_strndup(line, size);

    if (g_str_has_prefix(text, "HTTP/"))
        g_string_truncate(challenges, 0);
    else if (g_ascii_strncasecmp(text, name, strlen(name)) == 0 &&
             challenges->len + size < MAX_CHALLENGE_BYTES)
        g_string_append_printf(challenges, "%s,", g_strstrip(text + strlen(name)));
    return size;
}

static size_t
on_body(char *bytes, size_t one, size_t size, void *data)
{
    g_byte_array_append(((McaHttpReply *)data)->piece, (const guint8 *)bytes, (guint)size);
    return size;
}

static void
set_security(CURL *easy, gboolean insecure)
{
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, insecure ? "https,http" : "https");
#else
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTPS | (insecure ? CURLPROTO_HTTP : 0)));
#endif
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, insecure ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, insecure ? 0L : 2L);
}

static void
add_header(McaHttpReply *reply, const char *name, const char *value)
{
    if (value == NULL)
        return;
    g_autofree char *line = g_strdup_printf("%s: %s", name, value);
    reply->headers = curl_slist_append(reply->headers, line);
}

static void
set_options(McaHttpReply *reply, const McaHttpRequest *request)
{
    CURL *easy = reply->easy;
    add_header(reply, "Accept", request->accept);
    add_header(reply, "Authorization", request->authorization);
    set_security(easy, request->insecure);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, reply->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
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

static gboolean
fail_transfer(const McaHttpReply *reply, GError **error)
{
    const char *cause = reply->cause[0] != '\0' ? reply->cause : curl_easy_strerror(reply->result);
    const char *cure = "";
    if (reply->result == CURLE_PEER_FAILED_VERIFICATION)
        cure = "; add the registry's CA to the host's trusted certificates";
    else if (!reply->insecure &&
             (reply->result == CURLE_SSL_CONNECT_ERROR || reply->result == CURLE_UNSUPPORTED_PROTOCOL))
        cure = "; to allow plain HTTP, set insecure = true in this registry's [[registry]] table in "
               "/etc/containers/registries.conf";
    return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s%s", cause, cure);
}

/* libcurl runs only while the piece is empty, and receives a bounded amount in one run. That is what holds a
 * fast network back for a slow disk. */
static gboolean
await_piece(McaHttpReply *reply, GError **error)
{
    while (reply->piece->len == 0 && !reply->done) {
        int count;
        CURLMcode code = curl_multi_perform(reply->multi, &count);
        const CURLMsg *message = curl_multi_info_read(reply->multi, &count);
        if (message != NULL && message->msg == CURLMSG_DONE) {
            reply->done = TRUE;
            reply->result = message->data.result;
        } else if (code == CURLM_OK && reply->piece->len == 0) {
            code = curl_multi_poll(reply->multi, NULL, 0, POLL_TIMEOUT_MILLISECONDS, NULL);
        }
        if (code != CURLM_OK)
            return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s", curl_multi_strerror(code));
    }
    return reply->result == CURLE_OK || fail_transfer(reply, error);
}

McaHttpReply *
mca_http_get(McaHttp *http, const McaHttpRequest *request, GError **error)
{
    g_autoptr(McaHttpReply) reply = g_new0(McaHttpReply, 1);
    reply->multi = http->multi;
    reply->insecure = request->insecure;
    reply->challenges = g_string_new(NULL);
    reply->piece = g_byte_array_new();
    reply->easy = curl_easy_init();
    if (reply->easy == NULL)
        g_error("libcurl cannot start a transfer");

    set_options(reply, request);
    CURLMcode code = curl_multi_add_handle(http->multi, reply->easy);
    if (code != CURLM_OK)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s", curl_multi_strerror(code)));
    return await_piece(reply, error) ? g_steal_pointer(&reply) : NULL;
}

void
mca_http_reply_free(McaHttpReply *reply)
{
    curl_multi_remove_handle(reply->multi, reply->easy);
    curl_easy_cleanup(reply->easy);
    curl_slist_free_all(reply->headers);
    g_string_free(reply->challenges, TRUE);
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
mca_http_reply_challenges(const McaHttpReply *reply)
{
    return reply->challenges->str;
}

gssize
mca_http_reply_read(McaHttpReply *reply, const void **data, GError **error)
{
    if (reply->piece_was_read)
        g_byte_array_set_size(reply->piece, 0);
    reply->piece_was_read = TRUE;
    if (!await_piece(reply, error))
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
