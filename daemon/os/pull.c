#include "daemon/os/pull.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/os/layer.h"
#include "daemon/registry/resolve.h"

/* A document is cached in the metadata of a commit with no files. */
#define KEY_DOCUMENT "mcagent.document"

typedef struct {
    McaStore *store;
    McaRegistryClient *client;
    McaImage *image;
    const char *reference;
    McaProgress progress;
    guint64 done_bytes;
    guint64 total_bytes;
} Pull;

static const char *
note_ref(const Pull *pull, const char *kind, const char *digest)
{
    GPtrArray *refs = pull->image->refs;
    g_autofree char *name = mca_store_name(kind, digest);
    guint index = refs->len;
    if (!g_ptr_array_find_with_equal_func(refs, name, g_str_equal, &index))
        g_ptr_array_add(refs, g_steal_pointer(&name));
    return refs->pdata[index];
}

static gboolean
load_document(gpointer data, const char *kind, const char *digest, GBytes **bytes, GError **error)
{
    const Pull *pull = data;
    const char *name = note_ref(pull, kind, digest);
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
save_document(gpointer data, const char *kind, const char *digest, GBytes *bytes, GError **error)
{
    const Pull *pull = data;
    const char *name = note_ref(pull, kind, digest);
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

static void
report_progress(gpointer data, gsize arrived_bytes)
{
    Pull *pull = data;
    pull->done_bytes += arrived_bytes;
    if (pull->progress.report != NULL)
        pull->progress.report(pull->progress.data, pull->reference, pull->done_bytes, pull->total_bytes);
}

static gboolean
measure_missing(Pull *pull, const GPtrArray *layers, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    MCA_FOREACH (const McaOciBlob, layer, layers) {
        g_autofree char *commit = NULL;
        if (!mca_store_lookup(pull->store, note_ref(pull, "layer", layer->digest), &commit, error))
            return FALSE;
        if (commit == NULL && g_hash_table_add(seen, layer->digest))
            pull->total_bytes += layer->size;
    }
    if (pull->total_bytes > 0)
        report_progress(pull, 0);
    return TRUE;
}

static char *
import_layer(Pull *pull, const McaOciBlob *layer, GError **error)
{
    guint64 done_before = pull->done_bytes;
    GError *cause = NULL;

    do {
        g_autoptr(McaDownload) download = mca_registry_client_download(pull->client, layer, &cause);
        if (download == NULL)
            break;

        pull->done_bytes = done_before;
        mca_download_watch(download, report_progress, pull);
        char *commit = mca_layer_import(pull->store, download, &cause);
        if (commit != NULL)
            return commit;
        mca_store_note_litter(pull->store);
    } while (mca_registry_client_pass_over(pull->client, &cause));
    g_propagate_error(error, cause);
    return NULL;
}

static char *
get_layer(Pull *pull, const McaOciBlob *layer, GError **error)
{
    const char *name = note_ref(pull, "layer", layer->digest);
    g_autofree char *commit = NULL;
    if (!mca_store_lookup(pull->store, name, &commit, error) || commit != NULL)
        return g_steal_pointer(&commit);

    commit = import_layer(pull, layer, error);
    if (commit == NULL || !mca_store_publish_layer(pull->store, name, commit, layer->size, error))
        return NULL;
    return g_steal_pointer(&commit);
}

static gboolean
merge_layers(Pull *pull, const McaOciManifest *manifest, GError **error)
{
    McaImage *image = pull->image;
    image->root = mca_store_new_tree(pull->store, error);
    if (image->root == NULL || !measure_missing(pull, manifest->layers, error))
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
    g_autoptr(McaImage) image = g_new0(McaImage, 1);
    image->refs = g_ptr_array_new_with_free_func(g_free);
    Pull pull = {
        .store = puller->store, .image = image, .reference = reference, .progress = puller->progress};
    const McaImageQuery query = {
        .reference = reference,
        .tag_digest = tag_digest,
        .host = puller->host,
        .machine = puller->machine,
        .cache = &(McaDocumentCache){load_document, save_document, &pull},
    };

    g_autoptr(McaResolvedImage) resolved = mca_registry_resolve(&query, error);
    pull.client = resolved != NULL ? resolved->client : NULL;
    if (resolved == NULL || !merge_layers(&pull, resolved->manifest, error))
        return mca_null(mca_prefix_error(error, "pulling %s", reference));

    image->config = g_steal_pointer(&resolved->config);
    image->digest = g_steal_pointer(&resolved->digest);
    image->manifest_digest = g_steal_pointer(&resolved->manifest_digest);
    return g_steal_pointer(&image);
}

void
mca_image_free(McaImage *image)
{
    g_clear_object(&image->root);
    g_clear_pointer(&image->config, mca_oci_config_free);
    g_free(image->digest);
    g_free(image->manifest_digest);
    g_ptr_array_unref(image->refs);
    g_free(image);
}
