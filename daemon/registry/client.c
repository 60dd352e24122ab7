#include "daemon/registry/client.h"

#include "common/digest.h"
#include "common/error.h"
#include "common/json.h"
#include "daemon/registry/auth.h"

#include <string.h>

#define MAX_ERROR_BODY_BYTES MCA_MIB
#define CORRUPT_CURE "push the image again, or repair the registry or the proxy before it"
#define MANIFEST_TYPES                                                                                       \
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "                  \
    "application/vnd.docker.distribution.manifest.v2+json, "                                                 \
    "application/vnd.docker.distribution.manifest.list.v2+json"

struct McaRegistryClient {
    McaEndpoint *endpoint;
    McaHttp *http;
    const char *scheme; /* NULL until the registry has answered on one */
    char *authorization;
};

struct McaDownload {
    const McaOciBlob *blob;
    McaHttpReply *reply;
    McaDigest *digest;
    guint64 received;
    char *hash; /* once the body has ended */
};

McaRegistryClient *
mca_registry_client_new(const McaImageRef *ref, McaTree *host, GError **error)
{
    McaEndpoint *endpoint = mca_endpoint_resolve(ref, host, error);
    if (endpoint == NULL)
        return NULL;

    McaRegistryClient *client = g_new0(McaRegistryClient, 1);
    client->endpoint = endpoint;
    client->http = mca_http_new();
    client->scheme = endpoint->insecure ? NULL : "https";
    return client;
}

void
mca_registry_client_free(McaRegistryClient *client)
{
    mca_endpoint_free(client->endpoint);
    mca_http_free(client->http);
    g_free(client->authorization);
    g_free(client);
}

static McaHttpReply *
send_on(McaRegistryClient *client, const char *scheme, const char *resource, GError **error)
{
    const McaImageRef *ref = client->endpoint->ref;
    const char *host = g_str_equal(ref->host, "docker.io") ? "registry-1.docker.io" : ref->host;
    g_autofree char *url = g_strdup_printf("%s://%s/v2/%s/%s", scheme, host, ref->path, resource);
    const McaHttpRequest request = {
        .url = url,
        .accept = g_str_has_prefix(resource, "manifests/") ? MANIFEST_TYPES : NULL,
        .authorization = client->authorization,
        .insecure = client->endpoint->insecure,
    };

    McaHttpReply *reply = mca_http_get(client->http, &request, error);
    if (reply == NULL)
        return mca_null(mca_prefix_error(error, "%s://%s", scheme, host));
    client->scheme = scheme;
    return reply;
}

static McaHttpReply *
send_request(McaRegistryClient *client, const char *resource, GError **error)
{
    if (client->scheme != NULL)
        return send_on(client, client->scheme, resource, error);

    g_autoptr(GError) with_tls = NULL;
    g_autoptr(GError) without = NULL;
    McaHttpReply *reply = send_on(client, "https", resource, &with_tls);
    if (reply == NULL)
        reply = send_on(client, "http", resource, &without);
    if (reply == NULL)
        mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s (and before that, %s)", without->message,
                 with_tls->message);
    return reply;
}

static const char *
cure_for_status(guint status)
{
    if (status == 404)
        return "check the image's name, and that it has been pushed";
    if (status == 401 || status == 403)
        return "check the image's name, and that anyone may pull it";
    return "check the registry";
}

static gboolean
fail_status(McaHttpReply *reply, const char *resource, GError **error)
{
    guint status = mca_http_reply_status(reply);
    g_autoptr(GBytes) body = mca_http_reply_read_all(reply, MAX_ERROR_BODY_BYTES, NULL);
    g_autoptr(json_t) answer = body != NULL ? mca_json_load(body, NULL) : NULL;
    const char *message = mca_json_get_string(json_array_get(mca_json_get(answer, "errors"), 0), "message");

    return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                    "the registry answers HTTP status %u for %s (%.200s); %s", status, resource,
                    message != NULL ? message : "no reason given", cure_for_status(status));
}

/* Any request may earn one new token, since a token can expire during a long pull. */
static McaHttpReply *
get(McaRegistryClient *client, const char *kind, const char *name, GError **error)
{
    g_autofree char *resource = g_strconcat(kind, "/", name, NULL);
    g_autoptr(McaHttpReply) reply = send_request(client, resource, error);

    if (reply != NULL && mca_http_reply_status(reply) == 401) {
        g_autofree char *challenges = g_strdup(mca_http_reply_challenges(reply));
        g_clear_pointer(&reply, mca_http_reply_free);
        g_free(client->authorization);
        client->authorization = mca_auth_answer(client->http, client->endpoint, challenges, error);
        if (client->authorization != NULL)
            reply = send_request(client, resource, error);
    }
    if (reply != NULL && mca_http_reply_status(reply) != 200)
        return mca_null(fail_status(reply, resource, error));
    return g_steal_pointer(&reply);
}

static char *
algorithm_of(const char *digest)
{
    return g_strndup(digest, strcspn(digest, ":"));
}

static gboolean
check_hash(const char *digest, const char *hash, GError **error)
{
    if (g_str_equal(digest + strcspn(digest, ":") + 1, hash))
        return TRUE;
    return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                    "what the registry sent does not match the digest %s; " CORRUPT_CURE, digest);
}

GBytes *
mca_registry_client_get_manifest(McaRegistryClient *client, const char *tag_or_digest, GError **error)
{
    g_autoptr(McaHttpReply) reply = get(client, "manifests", tag_or_digest, error);
    if (reply == NULL)
        return NULL;
    g_autoptr(GBytes) bytes = mca_http_reply_read_all(reply, MCA_MAX_IMAGE_DOCUMENT_BYTES, error);
    if (bytes == NULL || !mca_image_digest_is_valid(tag_or_digest))
        return g_steal_pointer(&bytes);

    g_autofree char *algorithm = algorithm_of(tag_or_digest);
    g_autofree char *hash = mca_digest_bytes(algorithm, bytes);
    return check_hash(tag_or_digest, hash, error) ? g_steal_pointer(&bytes) : NULL;
}

GBytes *
mca_registry_client_get_blob(McaRegistryClient *client, const McaOciBlob *blob, GError **error)
{
    if (blob->size > MCA_MAX_IMAGE_DOCUMENT_BYTES)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s is above the limit of %zu bytes",
                                 blob->digest, MCA_MAX_IMAGE_DOCUMENT_BYTES));
    g_autoptr(McaDownload) download = mca_registry_client_download(client, blob, error);
    if (download == NULL)
        return NULL;

    g_autoptr(GByteArray) bytes = g_byte_array_new();
    const void *data;
    gssize size;
    while ((size = mca_download_read(download, &data, error)) > 0)
        g_byte_array_append(bytes, data, (guint)size);
    return size == 0 ? g_byte_array_free_to_bytes(g_steal_pointer(&bytes)) : NULL;
}

McaDownload *
mca_registry_client_download(McaRegistryClient *client, const McaOciBlob *blob, GError **error)
{
    McaHttpReply *reply = get(client, "blobs", blob->digest, error);
    if (reply == NULL)
        return NULL;

    g_autofree char *algorithm = algorithm_of(blob->digest);
    McaDownload *download = g_new0(McaDownload, 1);
    download->blob = blob;
    download->reply = reply;
    download->digest = mca_digest_new(algorithm);
    return download;
}

void
mca_download_free(McaDownload *download)
{
    mca_http_reply_free(download->reply);
    mca_digest_free(download->digest);
    g_free(download->hash);
    g_free(download);
}

gssize
mca_download_read(McaDownload *download, const void **data, GError **error)
{
    const McaOciBlob *blob = download->blob;
    gssize size = mca_http_reply_read(download->reply, data, error);
    if (size < 0)
        return -1;

    download->received += (guint64)size;
    if (size > 0 ? download->received > blob->size : download->received != blob->size) {
        mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                 "the registry sent %s than the %" G_GUINT64_FORMAT
                 " bytes that %s should have; " CORRUPT_CURE,
                 download->received > blob->size ? "more" : "fewer", blob->size, blob->digest);
        return -1;
    }
    if (size > 0) {
        mca_digest_update(download->digest, *data, (gsize)size);
        return size;
    }

    if (download->hash == NULL)
        download->hash = mca_digest_finish(download->digest);
    return check_hash(blob->digest, download->hash, error) ? 0 : -1;
}

gboolean
mca_download_finish(McaDownload *download, GError **error)
{
    const void *data;
    gssize size;
    do
        size = mca_download_read(download, &data, error);
    while (size > 0);
    return size == 0;
}
