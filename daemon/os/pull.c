#include "daemon/os/pull.h"

#include "common/collections.h"
#include "common/digest.h"
#include "common/error.h"
#include "daemon/os/layer.h"

/* An index, manifest or config is cached in the metadata of a commit with no files. */
#define KEY_DOCUMENT "mcagent.document"

typedef struct {
    McaStore *store;
    McaRegistryClient *client;
    const char *machine;
    McaImage *image;
} Pull;

static const char *
note_ref(const Pull *pull, const char *kind, const char *digest)
{
    char *name = mca_store_name(kind, digest);
    g_ptr_array_add(pull->image->refs, name);
    return name;
}

/* Leaves *@bytes NULL if the document is not cached. */
static gboolean
load_document(const Pull *pull, const char *name, GBytes **bytes, GError **error)
{
    g_autofree char *commit = NULL;
    if (!mca_store_lookup(pull->store, name, &commit, error))
        return FALSE;
    if (commit == NULL)
        return TRUE;

    g_autoptr(GVariant) metadata = mca_store_read_metadata(pull->store, commit, error);
    if (metadata == NULL)
        return FALSE;
    g_autoptr(GVariant) document = g_variant_lookup_value(metadata, KEY_DOCUMENT, G_VARIANT_TYPE_BYTESTRING);
    if (document != NULL)
        *bytes = g_variant_get_data_as_bytes(document);
    return TRUE;
}

static gboolean
save_document(const Pull *pull, const char *name, GBytes *bytes, GError **error)
{
    g_autoptr(OstreeMutableTree) empty = mca_store_new_tree(pull->store, error);
    if (empty == NULL)
        return FALSE;

    g_autoptr(GVariantDict) fields = g_variant_dict_new(NULL);
    g_variant_dict_insert_value(fields, KEY_DOCUMENT,
                                g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, bytes, TRUE));
    g_autoptr(GVariant) metadata = g_variant_ref_sink(g_variant_dict_end(fields));
    g_autofree char *commit = mca_store_write_commit(pull->store, empty, metadata, error);
    return commit != NULL && mca_store_publish(pull->store, name, commit, error);
}

/* The manifest or index with @digest, or else the @blob that has it. */
static GBytes *
get_document(const Pull *pull, const char *digest, const McaOciBlob *blob, GError **error)
{
    const char *name = note_ref(pull, "document", digest);
    g_autoptr(GBytes) bytes = NULL;
    if (!load_document(pull, name, &bytes, error) || bytes != NULL)
        return g_steal_pointer(&bytes);

    bytes = blob != NULL ? mca_registry_client_get_blob(pull->client, blob, error)
                         : mca_registry_client_get_manifest(pull->client, digest, error);
    return bytes != NULL && save_document(pull, name, bytes, error) ? g_steal_pointer(&bytes) : NULL;
}

/* A tag may have moved, so the registry is always asked. */
static GBytes *
get_tagged(const Pull *pull, const char *tag, GError **error)
{
    g_autoptr(GBytes) bytes = mca_registry_client_get_manifest(pull->client, tag, error);
    if (bytes == NULL)
        return NULL;
    g_autofree char *hash = mca_digest_bytes("sha256", bytes);
    g_autofree char *digest = g_strconcat("sha256:", hash, NULL);
    return save_document(pull, note_ref(pull, "document", digest), bytes, error) ? g_steal_pointer(&bytes)
                                                                                 : NULL;
}

static McaOciManifest *
get_from_index(const Pull *pull, const McaOciBlob *entry, GError **error)
{
    g_autoptr(GBytes) bytes = get_document(pull, entry->digest, NULL, error);
    if (bytes == NULL)
        return NULL;
    g_autoptr(McaOciManifest) manifest = mca_oci_manifest_parse(bytes, pull->machine, error);
    if (manifest != NULL && (manifest->for_platform != NULL || g_bytes_get_size(bytes) != entry->size))
        return mca_null(mca_fail(
            error, MCA_ERROR_IMAGE_CORRUPT,
            "%s is not the image manifest that the index describes; push the image again", entry->digest));
    return g_steal_pointer(&manifest);
}

static McaOciManifest *
get_manifest(const Pull *pull, const McaImageRef *ref, GError **error)
{
    g_autoptr(GBytes) bytes = ref->digest != NULL ? get_document(pull, ref->digest, NULL, error)
                                                  : get_tagged(pull, ref->tag, error);
    if (bytes == NULL)
        return NULL;
    g_autoptr(McaOciManifest) manifest = mca_oci_manifest_parse(bytes, pull->machine, error);
    if (manifest != NULL && manifest->for_platform != NULL)
        return get_from_index(pull, manifest->for_platform, error);
    return g_steal_pointer(&manifest);
}

static char *
get_layer(const Pull *pull, const McaOciBlob *layer, GError **error)
{
    const char *name = note_ref(pull, "layer", layer->digest);
    g_autofree char *commit = NULL;
    if (!mca_store_lookup(pull->store, name, &commit, error) || commit != NULL)
        return g_steal_pointer(&commit);

    g_autoptr(McaDownload) download = mca_registry_client_download(pull->client, layer, error);
    if (download == NULL)
        return NULL;
    commit = mca_layer_import(pull->store, download, error);
    if (commit == NULL || !mca_store_publish(pull->store, name, commit, error) ||
        !mca_store_flush(pull->store, error))
        return NULL;
    return g_steal_pointer(&commit);
}

static gboolean
fill_image(const Pull *pull, const McaImageRef *ref, GError **error)
{
    McaImage *image = pull->image;
    g_autoptr(McaOciManifest) manifest = get_manifest(pull, ref, error);
    if (manifest == NULL)
        return FALSE;
    g_autoptr(GBytes) config = get_document(pull, manifest->config->digest, manifest->config, error);
    if (config == NULL)
        return FALSE;
    image->config = mca_oci_config_parse(config, pull->machine, error);
    if (image->config == NULL)
        return FALSE;
    image->root = mca_store_new_tree(pull->store, error);
    if (image->root == NULL)
        return FALSE;

    for (guint i = 0; i < manifest->layers->len; i++) {
        g_autofree char *commit = get_layer(pull, manifest->layers->pdata[i], error);
        if (commit == NULL || !mca_layer_apply(pull->store, commit, image->root, error))
            return mca_prefix_error(error, "layer %u of %u", i + 1, manifest->layers->len);
    }
    return TRUE;
}

McaImage *
mca_pull(const McaPuller *puller, const char *reference, const char *tag_digest, GError **error)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(reference, error);
    if (ref == NULL)
        return NULL;

    g_autoptr(McaImage) image = g_new0(McaImage, 1);
    image->refs = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(McaRegistryClient) client = mca_registry_client_new(ref, puller->host, error);
    const Pull pull = {.store = puller->store, .client = client, .machine = puller->machine, .image = image};
    if (tag_digest != NULL)
        mca_string_set(&ref->digest, tag_digest);
    if (client == NULL || !fill_image(&pull, ref, error))
        return mca_null(mca_prefix_error(error, "pulling %s", reference));
    return g_steal_pointer(&image);
}

void
mca_image_free(McaImage *image)
{
    g_clear_object(&image->root);
    g_clear_pointer(&image->config, mca_oci_config_free);
    g_ptr_array_unref(image->refs);
    g_free(image);
}
