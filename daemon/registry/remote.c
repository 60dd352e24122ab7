#include "daemon/registry/remote.h"

#include "common/backoff.h"
#include "common/document/json.h"
#include "common/error.h"
#include "daemon/registry/auth.h"
#include "daemon/registry/secrets.h"

#define MAX_ERROR_BODY_BYTES MCA_MIB
#define MAX_FRUITLESS_RESUMES 3
#define FRUITFUL_BYTES (64 * MCA_KIB)
#define MANIFEST_TYPES                                                                                       \
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "                  \
    "application/vnd.docker.distribution.manifest.v2+json, "                                                 \
    "application/vnd.docker.distribution.manifest.list.v2+json"

typedef struct {
    const McaOciBlob *blob;
    McaHttpReply *reply;
    guint64 position; /* in the blob, of the reply's next byte */
    guint64 delivered;
    guint64 fruitful_at; /* what was delivered when @resumes was last 0 */
    guint resumes;
} Transfer;

typedef struct {
    McaImageSource source;
    McaTree *host;
    gboolean insecure;
    McaHttp *http; /* NULL until the first request */
    McaAuth *auth;
    const char *scheme; /* NULL until the registry has answered on one */
    Transfer transfer;
} Remote;

static McaProxies *
read_proxies(McaTree *host, GError **error)
{
    g_autofree char *text = mca_endpoints_read_proxy_file(host, error);
    g_auto(GStrv) environment = g_get_environ();
    return text != NULL ? mca_proxies_new(text, (const char *const *)environment) : NULL;
}

static gboolean
set_up(Remote *remote, GError **error)
{
    const McaImageRef *ref = remote->source.ref;
    g_autoptr(McaRegistryTls) tls = mca_registry_tls_read(remote->host, ref->host, error);
    McaProxies *proxies = tls != NULL ? read_proxies(remote->host, error) : NULL;
    if (proxies == NULL)
        return FALSE;

    remote->http = mca_http_new(g_steal_pointer(&tls), proxies, remote->insecure, error);
    if (remote->http != NULL)
        remote->auth = mca_auth_new(mca_registry_read_credentials(remote->host), ref);
    return remote->http != NULL;
}

static McaHttpReply *
send_on(Remote *remote, const char *scheme, const char *resource, guint64 offset, GError **error)
{
    const McaImageRef *ref = remote->source.ref;
    const char *host = g_str_equal(ref->host, "docker.io") ? "registry-1.docker.io" : ref->host;
    g_autofree char *url = g_strdup_printf("%s://%s/v2/%s/%s", scheme, host, ref->path, resource);
    const McaHttpRequest request = {
        .url = url,
        .accept = g_str_has_prefix(resource, "manifests/") ? MANIFEST_TYPES : NULL,
        .authorization = mca_auth_get_header(remote->auth),
        .offset = offset,
    };

    McaHttpReply *reply = mca_http_send(remote->http, &request, error);
    if (reply != NULL)
        remote->scheme = scheme;
    return reply;
}

static McaHttpReply *
send_request(Remote *remote, const char *resource, guint64 offset, GError **error)
{
    if (remote->scheme != NULL)
        return send_on(remote, remote->scheme, resource, offset, error);

    g_autoptr(GError) with_tls = NULL;
    g_autoptr(GError) without = NULL;
    McaHttpReply *reply = send_on(remote, "https", resource, offset, &with_tls);
    if (reply == NULL)
        reply = send_on(remote, "http", resource, offset, &without);
    if (reply == NULL)
        mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s (and before that, %s)", without->message,
                 with_tls->message);
    return reply;
}

/* Only the registry itself may ask for a login: a challenge names the server that is given the password. */
static gboolean
wants_login(const McaHttpReply *reply)
{
    guint status = mca_http_reply_status(reply);
    return (status == 401 || status == 403) && mca_http_reply_detour(reply) == NULL;
}

static char *
suggest_cure(const Remote *remote, const McaHttpReply *reply)
{
    guint status = mca_http_reply_status(reply);
    if (wants_login(reply))
        return mca_auth_suggest_cure(remote->auth);
    if (status == 404)
        return g_strdup("check the image's name, and that it has been pushed");
    if (status == 407)
        return g_strdup("check the login in the proxy's URL");
    return g_strdup(status == 429 ? "log in to raise its limit, or use a mirror" : "check the registry");
}

/* Reads the reply to its end. What another server says is not quoted, since it may repeat the signed URL. */
static char *
describe_failure(const Remote *remote, McaHttpReply *reply, const char *resource)
{
    const char *detour = mca_http_reply_detour(reply);
    guint status = mca_http_reply_status(reply);
    if (detour != NULL)
        return g_strdup_printf("the registry redirects to %s, which answers HTTP status %u for %s; check the "
                               "registry's storage",
                               detour, status, resource);

    g_autoptr(GBytes) body = mca_http_reply_read_all(reply, MAX_ERROR_BODY_BYTES, NULL);
    g_autoptr(json_t) answer = body != NULL ? mca_json_load(body, NULL) : NULL;
    const char *message = mca_json_get_string(json_array_get(mca_json_get(answer, "errors"), 0), "message");
    g_autofree char *cure = suggest_cure(remote, reply);
    return g_strdup_printf("the registry answers HTTP status %u for %s (%.200s); %s", status, resource,
                           message != NULL ? message : "no reason given", cure);
}

static gboolean
fail_status(const Remote *remote, McaHttpReply *reply, const char *resource, GError **error)
{
    g_autofree char *failure = describe_failure(remote, reply, resource);
    return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s", failure);
}

/* Logs in as often as it helps, and returns any other answer. */
static McaHttpReply *
get(Remote *remote, const char *resource, guint64 offset, GError **error)
{
    if ((remote->http == NULL && !set_up(remote, error)) ||
        !mca_auth_refresh(remote->auth, remote->http, error))
        return NULL;

    for (gboolean again = FALSE;; again = TRUE) {
        McaHttpReply *reply = send_request(remote, resource, offset, error);
        if (reply == NULL || !wants_login(reply))
            return reply;

        g_autofree char *challenges = g_strdup(mca_http_reply_header(reply, "www-authenticate"));
        g_autofree char *failure = describe_failure(remote, reply, resource);
        mca_http_reply_free(reply);
        if (!mca_auth_answer(remote->auth, remote->http, challenges, again, error))
            return NULL;
        if (mca_auth_get_header(remote->auth) == NULL)
            return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s", failure));
    }
}

static GBytes *
remote_get_manifest(McaImageSource *source, const char *tag, char **digest, gboolean *absent, GError **error)
{
    Remote *remote = (Remote *)source;
    g_autofree char *resource = g_strconcat("manifests/", *digest != NULL ? *digest : tag, NULL);
    g_autoptr(McaHttpReply) reply = get(remote, resource, 0, error);
    if (reply == NULL)
        return NULL;
    if (absent != NULL)
        *absent = mca_http_reply_status(reply) == 404;
    if (mca_http_reply_status(reply) != 200)
        return mca_null(fail_status(remote, reply, resource, error));
    return mca_http_reply_read_all(reply, MCA_MAX_IMAGE_DOCUMENT_BYTES, error);
}

static gboolean
continues_at(const McaHttpReply *reply, guint64 offset)
{
    g_autofree char *wanted = g_strdup_printf("bytes %" G_GUINT64_FORMAT "-", offset);
    return mca_http_reply_status(reply) == 206 &&
           g_str_has_prefix(mca_http_reply_header(reply, "content-range"), wanted);
}

/* Always asks the registry, since the URL that it redirected to may have expired. */
static gboolean
request_blob(Remote *remote, guint64 offset, GError **error)
{
    Transfer *transfer = &remote->transfer;
    g_autofree char *resource = g_strconcat("blobs/", transfer->blob->digest, NULL);
    g_autoptr(McaHttpReply) reply = get(remote, resource, offset, error);
    if (reply == NULL)
        return FALSE;

    guint status = mca_http_reply_status(reply);
    if (status == 200 || continues_at(reply, offset)) {
        transfer->position = status == 200 ? 0 : offset;
        transfer->reply = g_steal_pointer(&reply);
        return TRUE;
    }
    if (offset == 0 || (status != 206 && status != 416))
        return fail_status(remote, reply, resource, error);
    g_clear_pointer(&reply, mca_http_reply_free);
    return request_blob(remote, 0, error);
}

static gboolean
remote_open_blob(McaImageSource *source, const McaOciBlob *blob, GError **error)
{
    Remote *remote = (Remote *)source;
    remote->transfer = (Transfer){.blob = blob};
    return request_blob(remote, 0, error);
}

/* Passes over what an answer that started again from the beginning repeats. */
static gssize
read_new(Transfer *transfer, const void **data, GError **error)
{
    for (;;) {
        gssize size = mca_http_reply_read(transfer->reply, data, error);
        if (size <= 0)
            return size;
        transfer->position += (guint64)size;
        if (transfer->position <= transfer->delivered)
            continue;

        gssize fresh = (gssize)(transfer->position - transfer->delivered);
        *data = (const char *)*data + (size - fresh);
        transfer->delivered = transfer->position;
        return fresh;
    }
}

static gboolean
await_resume(Transfer *transfer)
{
    if (transfer->delivered - transfer->fruitful_at >= FRUITFUL_BYTES) {
        transfer->fruitful_at = transfer->delivered;
        transfer->resumes = 0;
    }
    if (transfer->resumes == MAX_FRUITLESS_RESUMES)
        return FALSE;
    if (transfer->resumes > 0)
        g_usleep(mca_backoff_delay_ms(transfer->resumes) * G_TIME_SPAN_MILLISECOND);
    transfer->resumes++;
    return TRUE;
}

static gssize
remote_read_blob(McaImageSource *source, const void **data, GError **error)
{
    Remote *remote = (Remote *)source;
    Transfer *transfer = &remote->transfer;

    for (;;) {
        g_autoptr(GError) cause = NULL;
        if (transfer->reply != NULL || request_blob(remote, transfer->delivered, &cause)) {
            gssize size = read_new(transfer, data, &cause);
            if (size >= 0 || transfer->delivered == transfer->blob->size)
                return MAX(size, 0);
        }

        g_clear_pointer(&transfer->reply, mca_http_reply_free);
        mca_prefix_error(&cause, "the transfer broke at byte %" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT,
                         transfer->delivered, transfer->blob->size);
        if (!await_resume(transfer)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return -1;
        }
        g_message("%s; resuming", cause->message);
    }
}

static void
remote_close_blob(McaImageSource *source)
{
    g_clear_pointer(&((Remote *)source)->transfer.reply, mca_http_reply_free);
}

static void
remote_free(McaImageSource *source)
{
    Remote *remote = (Remote *)source;
    mca_image_ref_free(source->ref);
    g_clear_pointer(&remote->http, mca_http_free);
    g_clear_pointer(&remote->auth, mca_auth_free);
    g_free(remote);
}

McaImageSource *
mca_remote_new(const McaEndpoint *endpoint, McaTree *host)
{
    static const McaImageSourceClass class = {remote_get_manifest, remote_open_blob, remote_read_blob,
                                              remote_close_blob, remote_free};
    Remote *remote = g_new0(Remote, 1);
    remote->source = (McaImageSource){&class, mca_image_ref_copy(endpoint->ref)};
    remote->host = host;
    remote->insecure = endpoint->insecure;
    remote->scheme = endpoint->insecure ? NULL : "https";
    return &remote->source;
}
