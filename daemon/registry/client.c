#include "daemon/registry/client.h"

#include "common/collections.h"
#include "common/digest.h"
#include "common/error.h"
#include "daemon/registry/endpoint.h"
#include "daemon/registry/oci-layout.h"
#include "daemon/registry/remote.h"

#include <string.h>

#define CORRUPT_CURE "push or copy the image again, or repair the registry or the proxy before it"

struct McaRegistryClient {
    GPtrArray *sources;      /* McaImageSource, in the order in which they are tried */
    gboolean first_answered; /* the first of them has served this image */
    McaImageRef *name;
};

struct McaDownload {
    const McaOciBlob *blob;
    McaImageSource *source;
    McaDigest *digest;
    guint64 received;
    char *hash; /* once the body has ended */
    McaDownloadWatch watch;
    gpointer watch_data;
};

/* Returns what @source has for @request, or NULL. */
typedef gpointer (*Attempt)(McaImageSource *source, gconstpointer request, GError **error);

static void
source_free(gpointer data)
{
    McaImageSource *source = data;
    source->class->free(source);
}

static gboolean
add_sources(McaRegistryClient *client, const McaImageRef *ref, McaTree *host, GError **error)
{
    if (mca_image_ref_is_layout(ref)) {
        McaImageSource *layout = mca_oci_layout_open(ref, host, error);
        if (layout != NULL)
            g_ptr_array_add(client->sources, layout);
        return layout != NULL;
    }

    g_autoptr(GPtrArray) endpoints = mca_endpoints_list(ref, host, error);
    if (endpoints == NULL)
        return FALSE;
    MCA_FOREACH (const McaEndpoint, endpoint, endpoints)
        g_ptr_array_add(client->sources, mca_remote_new(endpoint, host));
    return TRUE;
}

McaRegistryClient *
mca_registry_client_new(const McaImageRef *ref, McaTree *host, GError **error)
{
    g_autoptr(McaRegistryClient) client = g_new0(McaRegistryClient, 1);
    client->sources = g_ptr_array_new_with_free_func(source_free);
    if (!add_sources(client, ref, host, error))
        return NULL;

    const McaImageSource *first = client->sources->pdata[0];
    client->name = mca_image_ref_copy(mca_image_ref_is_layout(ref) ? first->ref : ref);
    return g_steal_pointer(&client);
}

void
mca_registry_client_free(McaRegistryClient *client)
{
    g_ptr_array_unref(client->sources);
    g_clear_pointer(&client->name, mca_image_ref_free);
    g_free(client);
}

const McaImageRef *
mca_registry_client_get_name(const McaRegistryClient *client)
{
    return client->name;
}

/* The source that answers moves to the front, so that a dead mirror is waited for only once. */
static gpointer
try_each(McaRegistryClient *client, Attempt attempt, gconstpointer request, GError **error)
{
    g_autoptr(GString) causes = g_string_new(NULL);
    McaError code = MCA_ERROR_IMAGE_PULL_FAILED;

    for (guint i = 0; i < client->sources->len; i++) {
        McaImageSource *source = client->sources->pdata[i];
        g_autoptr(GError) cause = NULL;
        gpointer answer = attempt(source, request, &cause);
        if (answer != NULL) {
            if (i > 0)
                g_message("%s; going on with %s", causes->str, source->ref->host);
            g_ptr_array_insert(client->sources, 0, g_ptr_array_steal_index(client->sources, i));
            client->first_answered = TRUE;
            return answer;
        }

        g_autofree char *repository = mca_image_ref_get_repository(source->ref);
        if (client->sources->len > 1)
            g_string_append_printf(causes, "%s[%s: %s]", i > 0 ? " " : "", repository, cause->message);
        else
            g_string_append(causes, cause->message);
        if (g_error_matches(cause, MCA_ERROR, MCA_ERROR_IMAGE_CORRUPT))
            code = MCA_ERROR_IMAGE_CORRUPT;
    }
    return mca_null(mca_fail(error, code, "%s", causes->str));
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
                    "what was read does not match the digest %s; " CORRUPT_CURE, digest);
}

static gpointer
attempt_manifest(McaImageSource *source, gconstpointer wanted, GError **error)
{
    g_autofree char *digest = g_strdup(wanted != NULL ? wanted : source->ref->digest);
    g_autoptr(GBytes) bytes = source->class->get_manifest(source, source->ref->tag, &digest, NULL, error);
    if (bytes == NULL || digest == NULL)
        return g_steal_pointer(&bytes);

    g_autofree char *algorithm = algorithm_of(digest);
    g_autofree char *hash = mca_digest_bytes(algorithm, bytes);
    return check_hash(digest, hash, error) ? g_steal_pointer(&bytes) : NULL;
}

GBytes *
mca_registry_client_get_manifest(McaRegistryClient *client, const char *digest, GError **error)
{
    return try_each(client, attempt_manifest, digest, error);
}

const McaImageRef *
mca_registry_client_locate(McaRegistryClient *client, const char *digest, GError **error)
{
    if (!client->first_answered) {
        g_autoptr(GBytes) manifest = mca_registry_client_get_manifest(client, digest, error);
        if (manifest == NULL)
            return NULL;
    }
    return ((McaImageSource *)client->sources->pdata[0])->ref;
}

gboolean
mca_registry_client_get_attachment(McaRegistryClient *client, const char *tag, GBytes **manifest,
                                   GError **error)
{
    McaImageSource *source = client->sources->pdata[0];
    g_autoptr(GError) cause = NULL;
    g_autofree char *digest = NULL;
    gboolean absent = FALSE;

    *manifest = source->class->get_manifest(source, tag, &digest, &absent, &cause);
    return *manifest != NULL || absent || mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s", cause->message);
}

gboolean
mca_registry_client_pass_over(McaRegistryClient *client, GError **error)
{
    const McaImageSource *source = client->sources->pdata[0];

    if (!g_error_matches(*error, MCA_ERROR, MCA_ERROR_IMAGE_CORRUPT) &&
        !g_error_matches(*error, MCA_ERROR, MCA_ERROR_IMAGE_PULL_FAILED))
        return FALSE;
    if (source->ref->host != NULL)
        mca_prefix_error(error, "from %s", source->ref->host);
    if (client->sources->len == 1)
        return FALSE;

    g_message("%s; going on without it", (*error)->message);
    g_clear_error(error);
    g_ptr_array_remove_index(client->sources, 0);
    return TRUE;
}

static GBytes *
read_whole(McaDownload *taken, GError **error)
{
    g_autoptr(McaDownload) download = taken;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    const void *data;
    gssize size;

    while ((size = mca_download_read(download, &data, error)) > 0)
        g_byte_array_append(bytes, data, (guint)size);
    return size == 0 ? g_byte_array_free_to_bytes(g_steal_pointer(&bytes)) : NULL;
}

GBytes *
mca_registry_client_get_blob(McaRegistryClient *client, const McaOciBlob *blob, GError **error)
{
    if (blob->size > MCA_MAX_IMAGE_DOCUMENT_BYTES)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s is above the limit of %zu bytes",
                                 blob->digest, MCA_MAX_IMAGE_DOCUMENT_BYTES));

    GError *cause = NULL;
    gboolean opened;
    GBytes *bytes = NULL;
    do {
        McaDownload *download = mca_registry_client_download(client, blob, &cause);
        opened = download != NULL;
        if (opened && (bytes = read_whole(download, &cause)) != NULL)
            return bytes;
    } while (opened && mca_registry_client_pass_over(client, &cause));
    g_propagate_error(error, cause);
    return NULL;
}

static gpointer
attempt_blob(McaImageSource *source, gconstpointer blob, GError **error)
{
    return source->class->open_blob(source, blob, error) ? source : NULL;
}

McaDownload *
mca_registry_client_download(McaRegistryClient *client, const McaOciBlob *blob, GError **error)
{
    McaImageSource *source = try_each(client, attempt_blob, blob, error);
    if (source == NULL)
        return NULL;

    g_autofree char *algorithm = algorithm_of(blob->digest);
    McaDownload *download = g_new0(McaDownload, 1);
    download->blob = blob;
    download->source = source;
    download->digest = mca_digest_new(algorithm);
    return download;
}

void
mca_download_free(McaDownload *download)
{
    download->source->class->close_blob(download->source);
    mca_digest_free(download->digest);
    g_free(download->hash);
    g_free(download);
}

void
mca_download_watch(McaDownload *download, McaDownloadWatch watch, gpointer data)
{
    download->watch = watch;
    download->watch_data = data;
}

gssize
mca_download_read(McaDownload *download, const void **data, GError **error)
{
    const McaOciBlob *blob = download->blob;
    gssize size = download->source->class->read_blob(download->source, data, error);
    if (size < 0)
        return -1;

    download->received += (guint64)size;
    if (size > 0 ? download->received > blob->size : download->received != blob->size) {
        mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                 "there are %s than the %" G_GUINT64_FORMAT " bytes that %s should have; " CORRUPT_CURE,
                 download->received > blob->size ? "more" : "fewer", blob->size, blob->digest);
        return -1;
    }
    if (size > 0) {
        mca_digest_update(download->digest, *data, (gsize)size);
        if (download->watch != NULL)
            download->watch(download->watch_data, (gsize)size);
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
