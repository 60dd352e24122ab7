#include "daemon/os/tar-stream.h"

#include "common/collections.h"
#include "common/error.h"

#include <archive.h>
#include <limits.h>
#include <string.h>

#define MAX_PATH_DEPTH 128

struct _McaTarStream {
    GInputStream parent;
    struct archive *archive;
    McaDownload *download;
    GError *download_error;
};

G_DEFINE_TYPE(McaTarStream, mca_tar_stream, G_TYPE_INPUT_STREAM)

static la_ssize_t
supply(struct archive *archive, void *data, const void **piece)
{
    McaTarStream *stream = data;
    if (stream->download_error != NULL)
        return -1;
    return mca_download_read(stream->download, piece, &stream->download_error);
}

static gboolean
fail_archive(const McaTarStream *stream, GError **error)
{
    if (stream->download_error != NULL) {
        g_propagate_error(error, g_error_copy(stream->download_error));
        return FALSE;
    }
    const char *cause = archive_error_string(stream->archive);
    return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                    "it is no valid tar archive, plain or with gzip or zstd (%s); rebuild the image",
                    cause != NULL ? cause : "damaged");
}

static gssize
read_data(GInputStream *input, void *buffer, gsize size, GCancellable *cancel, GError **error)
{
    McaTarStream *stream = MCA_TAR_STREAM(input);
    la_ssize_t count = archive_read_data(stream->archive, buffer, size);
    if (count >= 0)
        return count;
    fail_archive(stream, error);
    return -1;
}

static void
finalize(GObject *object)
{
    McaTarStream *stream = MCA_TAR_STREAM(object);
    archive_read_free(stream->archive);
    g_clear_error(&stream->download_error);
    G_OBJECT_CLASS(mca_tar_stream_parent_class)->finalize(object);
}

static void
mca_tar_stream_class_init(McaTarStreamClass *class)
{
    G_OBJECT_CLASS(class)->finalize = finalize;
    G_INPUT_STREAM_CLASS(class)->read_fn = read_data;
}

static void
mca_tar_stream_init(McaTarStream *stream)
{
    stream->archive = archive_read_new();
    archive_read_support_filter_gzip(stream->archive);
    archive_read_support_filter_zstd(stream->archive);
    archive_read_support_format_tar(stream->archive);
    archive_read_support_format_empty(stream->archive);
}

McaTarStream *
mca_tar_stream_open(McaDownload *download, GError **error)
{
    g_autoptr(McaTarStream) stream = g_object_new(mca_tar_stream_get_type(), NULL);
    stream->download = download;
    if (archive_read_open(stream->archive, stream, NULL, supply, NULL) != ARCHIVE_OK)
        return mca_null(fail_archive(stream, error));
    return g_steal_pointer(&stream);
}

gboolean
mca_tar_stream_next(McaTarStream *stream, struct archive_entry **entry, GError **error)
{
    int result = archive_read_next_header(stream->archive, entry);
    if (result == ARCHIVE_EOF)
        *entry = NULL;
    /* A name that the locale cannot show earns a warning, and keeps its bytes. */
    return (stream->download_error == NULL &&
            (result == ARCHIVE_OK || result == ARCHIVE_EOF || result == ARCHIVE_WARN)) ||
           fail_archive(stream, error);
}

static gboolean
fail_path(const char *name, const char *fault, GError **error)
{
    g_autofree char *shown = g_utf8_make_valid(name, (gssize)strnlen(name, NAME_MAX));
    return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "the path %s %s; rebuild the image without it", shown,
                    fault);
}

char *
mca_tar_clean_path(const char *name, GError **error)
{
    if (name == NULL || !g_utf8_validate(name, -1, NULL))
        return mca_null(fail_path(name != NULL ? name : "of an entry", "is not in UTF-8", error));

    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    g_autoptr(GString) path = g_string_new(NULL);
    guint depth = 0;
    for (char **part = parts; *part != NULL; part++) {
        if (**part == '\0' || g_str_equal(*part, "."))
            continue;
        if (g_str_equal(*part, ".."))
            return mca_null(fail_path(name, "has a \"..\" component", error));
        g_string_append(g_string_append_c(path, '/'), *part);
        if (++depth > MAX_PATH_DEPTH || strlen(*part) > NAME_MAX || path->len >= PATH_MAX)
            return mca_null(fail_path(name, "is too long", error));
    }
    return g_strdup(path->len > 0 ? path->str : "/");
}

static gboolean
is_build_hosts(gpointer name, gpointer value, gpointer data)
{
    return g_str_equal(name, "") || g_str_equal(name, "security.selinux") ||
           g_str_equal(name, "system.nfs4_acl") || g_str_has_prefix(name, "trusted.overlay.");
}

static void
add_detached(GHashTable *values, GVariant *detached)
{
    GVariantIter iter;
    char *name;
    GVariant *value;
    g_variant_iter_init(&iter, detached);
    while (g_variant_iter_next(&iter, "(^ay@ay)", &name, &value))
        g_hash_table_replace(values, name, value);
}

GVariant *
mca_tar_entry_xattrs(struct archive_entry *entry, GVariant *detached)
{
    /* An archive may give each xattr in three ways, and ostree's checksums need them once, and sorted. */
    g_autoptr(GHashTable) values =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_variant_unref);
    if (detached != NULL)
        add_detached(values, detached);

    const char *key;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &key, &value, &size) == ARCHIVE_OK)
        g_hash_table_replace(
            values, g_strdup(key),
            g_variant_ref_sink(g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, value, size, 1)));
    g_hash_table_foreach_remove(values, is_build_hosts, NULL);

    g_autoptr(GPtrArray) names = mca_table_sorted_keys(values);
    GVariantBuilder xattrs;
    g_variant_builder_init(&xattrs, G_VARIANT_TYPE("a(ayay)"));
    MCA_FOREACH (const char, name, names)
        g_variant_builder_add(&xattrs, "(^ay@ay)", name, g_hash_table_lookup(values, name));
    return g_variant_ref_sink(g_variant_builder_end(&xattrs));
}
