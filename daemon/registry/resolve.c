#include "daemon/registry/resolve.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/image/attachments.h"
#include "common/image/signature.h"
#include "policy/os/image-trust.h"

#define KIND_DOCUMENT "document"
#define KIND_SIGNATURES "signatures"

static gboolean
load(const McaImageQuery *query, const char *kind, const char *digest, GBytes **bytes, GError **error)
{
    return query->cache == NULL || query->cache->load(query->cache->data, kind, digest, bytes, error);
}

static gboolean
save(const McaImageQuery *query, const char *kind, const char *digest, GBytes *bytes, GError **error)
{
    return query->cache == NULL || query->cache->save(query->cache->data, kind, digest, bytes, error);
}

/* The manifest or index with @digest, or else the @blob that has it. */
static GBytes *
get_document(const McaImageQuery *query, McaRegistryClient *client, const char *digest,
             const McaOciBlob *blob, GError **error)
{
    g_autoptr(GBytes) bytes = NULL;
    if (!load(query, KIND_DOCUMENT, digest, &bytes, error) || bytes != NULL)
        return g_steal_pointer(&bytes);

    bytes = blob != NULL ? mca_registry_client_get_blob(client, blob, error)
                         : mca_registry_client_get_manifest(client, digest, error);
    return bytes != NULL && save(query, KIND_DOCUMENT, digest, bytes, error) ? g_steal_pointer(&bytes) : NULL;
}

/* A tag may have moved, so unless it is pinned the registry is always asked. */
static GBytes *
get_top(const McaImageQuery *query, McaResolvedImage *image, GError **error)
{
    const McaImageRef *ref = mca_registry_client_get_name(image->client);
    image->digest = g_strdup(ref->digest != NULL ? ref->digest : query->tag_digest);
    if (image->digest != NULL)
        return get_document(query, image->client, image->digest, NULL, error);

    g_autoptr(GBytes) bytes = mca_registry_client_get_manifest(image->client, NULL, error);
    if (bytes == NULL)
        return NULL;
    image->digest = mca_oci_digest_of(bytes);
    return save(query, KIND_DOCUMENT, image->digest, bytes, error) ? g_steal_pointer(&bytes) : NULL;
}

static gboolean
find_manifest(const McaImageQuery *query, McaResolvedImage *image, GError **error)
{
    g_autoptr(GBytes) top = get_top(query, image, error);
    g_autoptr(McaOciManifest) first = top != NULL ? mca_oci_manifest_parse(top, query->machine, error) : NULL;
    if (first == NULL)
        return FALSE;

    const McaOciBlob *entry = first->for_platform;
    image->manifest_digest = g_strdup(entry != NULL ? entry->digest : image->digest);
    if (entry == NULL) {
        image->manifest = g_steal_pointer(&first);
        return TRUE;
    }

    g_autoptr(GBytes) bytes = get_document(query, image->client, entry->digest, NULL, error);
    image->manifest = bytes != NULL ? mca_oci_manifest_parse(bytes, query->machine, error) : NULL;
    if (image->manifest == NULL)
        return FALSE;
    if (image->manifest->for_platform != NULL || g_bytes_get_size(bytes) != entry->size)
        return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                        "%s is not the image manifest that the index describes; push the image again",
                        entry->digest);
    return TRUE;
}

static gboolean
add_signatures(GPtrArray *signatures, McaRegistryClient *client, const char *digest, GError **error)
{
    g_autofree char *tag = mca_signatures_get_tag(digest);
    g_autoptr(GBytes) manifest = NULL;
    return mca_registry_client_get_attachment(client, tag, &manifest, error) &&
           (manifest == NULL || mca_signatures_add_listed(signatures, manifest, error));
}

static GPtrArray *
fetch_signatures(const McaImageQuery *query, McaRegistryClient *client, const char *const *digests,
                 GError **error)
{
    const McaImageRef *place = mca_registry_client_locate(client, digests[0], error);
    if (place == NULL ||
        (!mca_image_ref_is_layout(place) && !mca_attachments_check_enabled(query->host, place, error)))
        return NULL;

    g_autoptr(GPtrArray) signatures = mca_signatures_new();
    for (; *digests != NULL; digests++)
        if (!add_signatures(signatures, client, *digests, error))
            return NULL;
    MCA_FOREACH (McaSignature, signature, signatures)
        if ((signature->payload = mca_registry_client_get_blob(client, signature->blob, error)) == NULL)
            return NULL;
    return g_steal_pointer(&signatures);
}

/* The cache keeps signatures, and no verdict: they meet today's policy afresh, but need no network for it. */
static gboolean
check_signatures(const McaImageQuery *query, const McaImageTrust *trust, const McaResolvedImage *image,
                 GError **error)
{
    if (!mca_image_trust_needs_signatures(trust))
        return TRUE;

    gboolean has_index = !g_str_equal(image->digest, image->manifest_digest);
    const char *const digests[] = {image->digest, has_index ? image->manifest_digest : NULL, NULL};
    g_autoptr(GBytes) stored = NULL;
    if (!load(query, KIND_SIGNATURES, image->digest, &stored, error))
        return FALSE;
    g_autoptr(GPtrArray) cached = stored != NULL ? mca_signatures_load(stored) : NULL;
    if (cached != NULL && mca_image_trust_judge(trust, cached, digests, NULL))
        return TRUE;

    g_autoptr(GPtrArray) fetched = fetch_signatures(query, image->client, digests, error);
    if (fetched == NULL)
        return mca_prefix_error(error, "fetching the signatures that policy.json requires");
    if (!mca_image_trust_judge(trust, fetched, digests, error))
        return FALSE;
    g_autoptr(GBytes) dumped = mca_signatures_dump(fetched);
    return save(query, KIND_SIGNATURES, image->digest, dumped, error);
}

static gboolean
find_trusted_manifest(const McaImageQuery *query, McaResolvedImage *image, GError **error)
{
    if (query->only_looking)
        return find_manifest(query, image, error);

    g_autoptr(McaImageTrust) trust =
        mca_image_trust_new(query->host, mca_registry_client_get_name(image->client), error);
    return trust != NULL && find_manifest(query, image, error) &&
           check_signatures(query, trust, image, error);
}

static gboolean
find_config(const McaImageQuery *query, McaResolvedImage *image, GError **error)
{
    const McaOciBlob *blob = image->manifest->config;
    g_autoptr(GBytes) bytes = get_document(query, image->client, blob->digest, blob, error);
    image->config = bytes != NULL ? mca_oci_config_parse(bytes, query->machine, error) : NULL;
    return image->config != NULL;
}

McaResolvedImage *
mca_registry_resolve(const McaImageQuery *query, GError **error)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(query->reference, error);
    if (ref == NULL)
        return NULL;
    if (query->tag_digest != NULL && !mca_image_digest_is_valid(query->tag_digest))
        return mca_null(
            mca_fail(error, MCA_ERROR_INVALID_IMAGE_REFERENCE,
                     "the digest that is recorded for its tag is malformed; name the image by digest"));

    g_autoptr(McaResolvedImage) image = g_new0(McaResolvedImage, 1);
    image->client = mca_registry_client_new(ref, query->host, error);
    if (image->client == NULL || !find_trusted_manifest(query, image, error) ||
        !find_config(query, image, error))
        return NULL;
    return g_steal_pointer(&image);
}

void
mca_resolved_image_free(McaResolvedImage *image)
{
    g_clear_pointer(&image->client, mca_registry_client_free);
    g_free(image->digest);
    g_free(image->manifest_digest);
    g_clear_pointer(&image->manifest, mca_oci_manifest_free);
    g_clear_pointer(&image->config, mca_oci_config_free);
    g_free(image);
}
