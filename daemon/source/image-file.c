#include "daemon/source/image-file.h"

#include "common/error.h"
#include "common/paths.h"
#include "daemon/os/tar-stream.h"

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARK ".wh..wh..opq"

typedef struct {
    const char *path;
    gsize max_bytes;
    GBytes *contents;
    gboolean settled; /* lower layers have no say */
} Search;

/* Whether an entry at @name hides what lower layers have at @path. */
static gboolean
hides(const char *name, gboolean is_directory, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(name);
    const char *base = strrchr(name, '/') + 1;

    if (g_str_equal(base, OPAQUE_MARK))
        return g_str_equal(directory, "/") || mca_path_is_within(path, directory);
    if (!g_str_has_prefix(base, WHITEOUT_PREFIX))
        return g_str_equal(name, path) || (!is_directory && mca_path_is_within(path, name));

    g_autofree char *removed = g_build_filename(directory, base + strlen(WHITEOUT_PREFIX), NULL);
    return mca_path_is_within(path, removed);
}

static GBytes *
read_entry(const Search *search, McaTarStream *stream, struct archive_entry *entry, GError **error)
{
    if ((guint64)archive_entry_size(entry) > search->max_bytes)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                                 "%s is above the limit of %zu bytes; shorten it", search->path,
                                 search->max_bytes));

    gsize size = (gsize)archive_entry_size(entry);
    g_autofree char *data = g_malloc(size + 1);
    if (!g_input_stream_read_all(G_INPUT_STREAM(stream), data, size, &size, NULL, error))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&data), size);
}

static gboolean
visit_entry(Search *search, McaTarStream *stream, struct archive_entry *entry, GError **error)
{
    g_autofree char *name = mca_tar_clean_path(archive_entry_pathname(entry), error);
    if (name == NULL)
        return FALSE;

    search->settled |= hides(name, archive_entry_filetype(entry) == AE_IFDIR, search->path);
    if (!g_str_equal(name, search->path))
        return TRUE;

    g_clear_pointer(&search->contents, g_bytes_unref);
    return archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != NULL ||
           (search->contents = read_entry(search, stream, entry, error)) != NULL;
}

/* Reads to the end, since only the whole layer can be checked against its digest. */
static gboolean
search_layer(Search *search, McaRegistryClient *client, const McaOciBlob *layer, GError **error)
{
    g_autoptr(McaDownload) download = mca_registry_client_download(client, layer, error);
    g_autoptr(McaTarStream) stream = download != NULL ? mca_tar_stream_open(download, error) : NULL;
    struct archive_entry *entry;

    while (stream != NULL && mca_tar_stream_next(stream, &entry, error)) {
        if (entry == NULL)
            return mca_download_finish(download, error);
        if (!visit_entry(search, stream, entry, error))
            break;
    }
    return FALSE;
}

gboolean
mca_image_read_file(const McaImageQuery *query, const char *path, gsize max_bytes, GBytes **contents,
                    GError **error)
{
    g_autoptr(McaResolvedImage) image = mca_registry_resolve(query, error);
    Search search = {path, max_bytes};
    if (image == NULL)
        return FALSE;

    GPtrArray *layers = image->manifest->layers;
    for (guint i = layers->len; i > 0 && !search.settled; i--) {
        if (!search_layer(&search, image->client, layers->pdata[i - 1], error)) {
            g_bytes_unref(search.contents);
            return mca_prefix_error(error, "layer %u of %u", i, layers->len);
        }
    }
    *contents = search.contents;
    return TRUE;
}
