#include "common/image/oci.h"

#include "common/digest.h"
#include "common/error.h"
#include "common/image/image-ref.h"

#define STREAM_LABEL "io.openshift.os.streamclass"
#define TAG_ANNOTATION "org.opencontainers.image.ref.name"

char *
mca_oci_digest_of(GBytes *document)
{
    g_autofree char *hash = mca_digest_bytes("sha256", document);
    return g_strconcat("sha256:", hash, NULL);
}

/* Images use the names of the Go language. */
static const char *
architecture_of(const char *machine)
{
    static const char *const names[][2] = {
        {"x86_64", "amd64"}, {"aarch64", "arm64"},       {"i686", "386"},
        {"armv7l", "arm"},   {"loongarch64", "loong64"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_str_equal(machine, names[i][0]))
            return names[i][1];
    return machine;
}

void
mca_oci_blob_free(McaOciBlob *blob)
{
    g_free(blob->digest);
    g_free(blob);
}

McaOciBlob *
mca_oci_descriptor_read(const json_t *descriptor, const char *what, GError **error)
{
    const char *digest = mca_json_get_string(descriptor, "digest");
    const json_t *size = mca_json_get(descriptor, "size");
    if (!mca_image_digest_is_valid(digest) || !json_is_integer(size) || json_integer_value(size) < 0)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                                 "the manifest gives no valid digest and size for %s; push the image again",
                                 what));

    McaOciBlob *blob = g_new0(McaOciBlob, 1);
    blob->digest = g_strdup(digest);
    blob->size = (guint64)json_integer_value(size);
    return blob;
}

/* A higher variant, such as amd64's v3, may use instructions that this processor lacks. */
static gboolean
is_baseline(const char *variant)
{
    static const char *const baselines[] = {"v1", "v7", "v8", NULL};
    return variant == NULL || g_strv_contains(baselines, variant);
}

static McaOciBlob *
choose_platform(const json_t *entries, const char *architecture, GError **error)
{
    g_autoptr(GString) offered = g_string_new(NULL);
    const json_t *last_resort = NULL;
    size_t i;
    json_t *entry;

    json_array_foreach (entries, i, entry) {
        const char *os = mca_json_get_string(entry, "platform.os");
        const char *its = mca_json_get_string(entry, "platform.architecture");
        const char *variant = mca_json_get_string(entry, "platform.variant");
        if (os == NULL || its == NULL)
            last_resort = last_resort != NULL ? last_resort : entry;
        else if (g_str_equal(os, "linux") && g_str_equal(its, architecture) && is_baseline(variant))
            return mca_oci_descriptor_read(entry, "this platform", error);
        else
            g_string_append_printf(offered, "%s%s/%s%s%s", offered->len > 0 ? ", " : "", os, its,
                                   variant != NULL ? "/" : "", variant != NULL ? variant : "");
    }
    if (last_resort != NULL)
        return mca_oci_descriptor_read(last_resort, "its entry without a platform", error);
    return mca_null(mca_fail(error, MCA_ERROR_IMAGE_NOT_BOOTABLE,
                             "it is built for %.500s, and this host is linux/%s; name an image for this host",
                             offered->len > 0 ? offered->str : "no platform", architecture));
}

static gboolean
read_layers(McaOciManifest *manifest, const json_t *layers, GError **error)
{
    if (!json_is_array(layers) || json_array_size(layers) > MCA_MAX_IMAGE_LAYERS)
        return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                        "the manifest has no list of at most %d layers; push the image again",
                        MCA_MAX_IMAGE_LAYERS);

    size_t i;
    json_t *descriptor;
    json_array_foreach (layers, i, descriptor) {
        McaOciBlob *layer = mca_oci_descriptor_read(descriptor, "a layer", error);
        if (layer == NULL)
            return FALSE;
        g_ptr_array_add(manifest->layers, layer);
        if (layer->size > (guint64)MCA_MAX_LAYER_GIB << 30)
            return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "layer %zu is larger than %d GiB; split it",
                            i + 1, MCA_MAX_LAYER_GIB);
    }
    return TRUE;
}

static json_t *
load(GBytes *bytes, const char *what, GError **error)
{
    g_autoptr(json_t) root = mca_json_load(bytes, NULL);
    if (!json_is_object(root))
        return mca_null(
            mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "the %s is no JSON object; push the image again", what));
    return g_steal_pointer(&root);
}

McaOciManifest *
mca_oci_manifest_parse(GBytes *bytes, const char *machine, GError **error)
{
    g_autoptr(json_t) root = load(bytes, "manifest", error);
    if (root == NULL)
        return NULL;

    /* The digest does not cover the Content-Type, so the bytes alone must say what they are. */
    const json_t *entries = mca_json_get(root, "manifests");
    const json_t *layers = mca_json_get(root, "layers");
    if (json_integer_value(mca_json_get(root, "schemaVersion")) != 2 || (entries != NULL && layers != NULL))
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                                 "the manifest is of an unknown kind; push the image in the OCI format or in "
                                 "Docker's schema 2"));

    g_autoptr(McaOciManifest) manifest = g_new0(McaOciManifest, 1);
    manifest->layers = g_ptr_array_new_with_free_func((GDestroyNotify)mca_oci_blob_free);
    if (entries != NULL) {
        manifest->for_platform = choose_platform(entries, architecture_of(machine), error);
        return manifest->for_platform != NULL ? g_steal_pointer(&manifest) : NULL;
    }

    manifest->config = mca_oci_descriptor_read(mca_json_get(root, "config"), "the config", error);
    if (manifest->config == NULL || !read_layers(manifest, layers, error))
        return NULL;
    return g_steal_pointer(&manifest);
}

void
mca_oci_manifest_free(McaOciManifest *manifest)
{
    g_clear_pointer(&manifest->for_platform, mca_oci_blob_free);
    g_clear_pointer(&manifest->config, mca_oci_blob_free);
    g_ptr_array_unref(manifest->layers);
    g_free(manifest);
}

gboolean
mca_oci_layout_find(GBytes *index, const char *tag, McaOciBlob **entry, char **offered, GError **error)
{
    g_autoptr(json_t) root = load(index, "index.json", error);
    if (root == NULL)
        return FALSE;

    g_autoptr(GString) images = g_string_new(NULL);
    const json_t *found = NULL;
    gboolean ambiguous = FALSE;
    size_t i;
    json_t *descriptor;
    json_array_foreach (mca_json_get(root, "manifests"), i, descriptor) {
        const char *name =
            json_string_value(json_object_get(mca_json_get(descriptor, "annotations"), TAG_ANNOTATION));
        gboolean is_signature =
            name != NULL && g_str_has_prefix(name, "sha256-") && g_str_has_suffix(name, ".sig");
        if (!is_signature)
            g_string_append_printf(images, "%s%s", images->len > 0 ? ", " : "",
                                   name != NULL ? name : "(no tag)");
        if (tag != NULL ? g_strcmp0(name, tag) != 0 : is_signature)
            continue;
        if (found == NULL)
            found = descriptor;
        ambiguous |= !json_equal(mca_json_get(found, "digest"), mca_json_get(descriptor, "digest"));
    }

    if (found != NULL && !ambiguous)
        return (*entry = mca_oci_descriptor_read(found, "the image", error)) != NULL;
    *offered = g_strdup_printf("%.500s", images->len > 0 ? images->str : "no image");
    return TRUE;
}

static char *
copy_label(const json_t *root, const char *name)
{
    const json_t *value = json_object_get(mca_json_get(root, "config.Labels"), name);
    return json_string_length(value) > 0 ? g_strdup(json_string_value(value)) : NULL;
}

static GHashTable *
copy_labels(const json_t *root)
{
    GHashTable *labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    const char *name;
    json_t *value;
    json_object_foreach (mca_json_get(root, "config.Labels"), name, value)
        if (json_is_string(value))
            g_hash_table_insert(labels, g_strdup(name), g_strdup(json_string_value(value)));
    return labels;
}

McaOciConfig *
mca_oci_config_parse(GBytes *bytes, const char *machine, GError **error)
{
    g_autoptr(json_t) root = load(bytes, "config", error);
    if (root == NULL)
        return NULL;

    const char *architecture = mca_json_get_string(root, "architecture");
    if (architecture != NULL && !g_str_equal(architecture, architecture_of(machine)))
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_NOT_BOOTABLE,
                                 "it is built for %.100s, and this host is %s; name an image for this host",
                                 architecture, architecture_of(machine)));

    McaOciConfig *config = g_new0(McaOciConfig, 1);
    config->labels = copy_labels(root);
    config->stream = copy_label(root, STREAM_LABEL);
    config->version = copy_label(root, "org.opencontainers.image.version");
    if (config->version == NULL)
        config->version = copy_label(root, "version");
    return config;
}

void
mca_oci_config_free(McaOciConfig *config)
{
    g_free(config->stream);
    g_free(config->version);
    g_hash_table_unref(config->labels);
    g_free(config);
}
