#include "daemon/os/layer.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/limits.h"
#include "daemon/os/layer-format.h"
#include "daemon/os/mtree.h"
#include "daemon/os/tar-stream.h"

#include <string.h>
#include <sys/stat.h>

#define MAX_LAYER_ENTRIES 2000000
#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARKER ".wh..wh..opq"
#define OBJECTS_DIRECTORY "/sysroot/ostree/repo/objects/"
#define MAX_XATTRS_BYTES MCA_MIB

typedef struct {
    McaStore *store;
    McaTarStream *tar;
    OstreeMutableTree *root;
    char *plain_dirmeta;
    GHashTable *removed;
    GHashTable *emptied;
    GHashTable *implied;
    GHashTable *links;
    GHashTable *skipped; /* devices and FIFOs, which ostree cannot store */
} Import;

static GHashTable *
new_path_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void
import_clear(Import *import)
{
    g_clear_object(&import->tar);
    g_clear_object(&import->root);
    g_free(import->plain_dirmeta);
    g_hash_table_unref(import->removed);
    g_hash_table_unref(import->emptied);
    g_hash_table_unref(import->implied);
    g_hash_table_unref(import->links);
    g_hash_table_unref(import->skipped);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Import, import_clear)

static OstreeMutableTree *
make_parent(Import *import, const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return mca_mtree_make_directory(import->root, parent, import->plain_dirmeta, import->implied, error);
}

static gboolean
add_object(Import *import, const char *path, const char *checksum, GError **error)
{
    OstreeMutableTree *parent = make_parent(import, path, error);
    return parent != NULL && mca_mtree_put_file(parent, strrchr(path, '/') + 1, checksum, error);
}

static gboolean
add_whiteout(Import *import, const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;
    const char *hidden = name + strlen(WHITEOUT_PREFIX);

    if (g_str_equal(name, OPAQUE_MARKER))
        g_hash_table_add(import->emptied, g_steal_pointer(&parent));
    else if (hidden[0] == '\0' || g_str_equal(hidden, ".") || g_str_equal(hidden, ".."))
        return mca_layer_fail(path, "is a whiteout of no name", error);
    else
        g_hash_table_add(import->removed, g_build_filename(parent, hidden, NULL));
    return TRUE;
}

static gboolean
add_hard_link(Import *import, const char *path, const char *name, GError **error)
{
    g_autofree char *written = mca_tar_clean_path(name, error);
    g_autofree char *target =
        written != NULL ? mca_layer_follow_parents(import->store, import->root, written, error) : NULL;
    McaMtreeEntry entry;
    if (target == NULL || !mca_mtree_find(import->root, target, &entry, error))
        return FALSE;
    if (entry.file != NULL)
        return add_object(import, path, entry.file, error);
    if (g_hash_table_contains(import->skipped, target))
        return TRUE;

    const char *onward = g_hash_table_lookup(import->links, target);
    g_hash_table_replace(import->links, g_strdup(path), g_strdup(onward != NULL ? onward : target));
    return make_parent(import, path, error) != NULL;
}

static gboolean
add_directory(Import *import, const char *path, struct archive_entry *entry, GError **error)
{
    g_autoptr(GVariant) xattrs = mca_tar_entry_xattrs(entry, NULL);
    g_autofree char *metadata = mca_store_write_dirmeta(import->store, (guint32)archive_entry_uid(entry),
                                                        (guint32)archive_entry_gid(entry),
                                                        archive_entry_perm(entry) & ALLPERMS, xattrs, error);
    McaMtreeEntry earlier;
    if (metadata == NULL || !mca_mtree_find(import->root, path, &earlier, error) ||
        (earlier.file != NULL && !mca_mtree_remove(import->root, path, error)))
        return FALSE;

    OstreeMutableTree *directory =
        mca_mtree_make_directory(import->root, path, import->plain_dirmeta, import->implied, error);
    if (directory == NULL)
        return FALSE;
    ostree_mutable_tree_set_metadata_checksum(directory, metadata);
    g_hash_table_remove(import->implied, path);
    return TRUE;
}

static GVariant *
load_xattrs(const Import *import, const char *path, const char *checksum, GError **error)
{
    g_autoptr(GInputStream) stream = NULL;
    g_autoptr(GFileInfo) info = NULL;
    if (!ostree_repo_load_file(mca_store_repo(import->store), checksum, &stream, &info, NULL, NULL, error))
        return NULL;
    if (stream == NULL || (gsize)g_file_info_get_size(info) > MAX_XATTRS_BYTES)
        return mca_null(mca_layer_fail(path, "is no file of at most 1 MiB", error));

    gsize size = g_file_info_get_size(info);
    g_autofree char *data = g_malloc(size + 1);
    if (!g_input_stream_read_all(stream, data, size, &size, NULL, error))
        return NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_take(g_steal_pointer(&data), size);
    g_autoptr(GVariant) xattrs =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE("a(ayay)"), bytes, FALSE));
    if (!g_variant_is_normal_form(xattrs))
        return mca_null(mca_layer_fail(path, "is no list of xattrs", error));
    return g_steal_pointer(&xattrs);
}

/* In an image that encapsulates an ostree commit, a file is a hard link to an object, whose xattrs are in an
 * earlier entry beside it. */
static GVariant *
get_xattrs(const Import *import, const char *path, struct archive_entry *entry, GError **error)
{
    static const char *const suffixes[] = {"-xattrs-link", ".xattrs"};
    gboolean is_object = g_str_has_prefix(path, OBJECTS_DIRECTORY) && g_str_has_suffix(path, ".file");

    for (gsize i = 0; is_object && i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *beside = g_strconcat(path, suffixes[i], NULL);
        if (g_hash_table_contains(import->links, beside))
            return mca_null(mca_layer_fail(beside, "is a hard link to no xattrs of this layer", error));
        McaMtreeEntry found;
        if (!mca_mtree_find(import->root, beside, &found, error))
            return NULL;
        if (found.file != NULL) {
            g_autoptr(GVariant) detached = load_xattrs(import, beside, found.file, error);
            return detached != NULL ? mca_tar_entry_xattrs(entry, detached) : NULL;
        }
    }
    return mca_tar_entry_xattrs(entry, NULL);
}

static gboolean
add_symlink(Import *import, const char *path, struct archive_entry *entry, GError **error)
{
    const char *target = archive_entry_symlink(entry);
    if (target == NULL || target[0] == '\0' || !g_utf8_validate(target, -1, NULL))
        return mca_layer_fail(path, "is a symbolic link whose target is empty or not in UTF-8", error);

    g_autoptr(GVariant) xattrs = get_xattrs(import, path, entry, error);
    if (xattrs == NULL)
        return FALSE;
    g_autofree char *checksum =
        ostree_repo_write_symlink(mca_store_repo(import->store), NULL, (guint32)archive_entry_uid(entry),
                                  (guint32)archive_entry_gid(entry), xattrs, target, NULL, error);
    return checksum != NULL && add_object(import, path, checksum, error);
}

/* ostree_repo_write_regfile() would be shorter, but it replaces an object that the repository has already, so
 * the file would no longer share its blocks with the deployments. */
static gboolean
add_file(Import *import, const char *path, struct archive_entry *entry, GError **error)
{
    g_autoptr(GFileInfo) info = g_file_info_new();
    g_file_info_set_file_type(info, G_FILE_TYPE_REGULAR);
    g_file_info_set_size(info, archive_entry_size(entry));
    g_file_info_set_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_UID, (guint32)archive_entry_uid(entry));
    g_file_info_set_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_GID, (guint32)archive_entry_gid(entry));
    g_file_info_set_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_MODE,
                                     S_IFREG | (archive_entry_perm(entry) & ALLPERMS));

    /* libostree closes the stream that it is given. */
    g_autoptr(GInputStream) data = g_buffered_input_stream_new(G_INPUT_STREAM(import->tar));
    g_filter_input_stream_set_close_base_stream(G_FILTER_INPUT_STREAM(data), FALSE);

    g_autoptr(GVariant) xattrs = get_xattrs(import, path, entry, error);
    if (xattrs == NULL)
        return FALSE;
    g_autoptr(GInputStream) object = NULL;
    guint64 size;
    g_autofree char *checksum =
        ostree_raw_file_to_content_stream(data, info, xattrs, &object, &size, NULL, error)
            ? mca_store_write_content(import->store, object, size, error)
            : NULL;
    return checksum != NULL ? add_object(import, path, checksum, error) : mca_prefix_error(error, "%s", path);
}

static gboolean
add_entry(Import *import, struct archive_entry *entry, GError **error)
{
    g_autofree char *written = mca_tar_clean_path(archive_entry_pathname(entry), error);
    if (written == NULL)
        return FALSE;
    if (g_str_has_prefix(strrchr(written, '/') + 1, WHITEOUT_PREFIX))
        return add_whiteout(import, written, error);
    /* Such a directory is the bookkeeping of a union file system. */
    if (strstr(written, "/" WHITEOUT_PREFIX) != NULL)
        return TRUE;

    g_autofree char *path = mca_layer_follow_parents(import->store, import->root, written, error);
    if (path == NULL)
        return FALSE;
    if ((guint64)archive_entry_uid(entry) >= G_MAXUINT32 || (guint64)archive_entry_gid(entry) >= G_MAXUINT32)
        return mca_layer_fail(path, "has an owner that is out of range", error);

    g_hash_table_remove(import->links, path);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return add_directory(import, path, entry, error);
    if (g_str_equal(path, "/"))
        return mca_layer_fail(path, "is not a directory", error);
    if (archive_entry_hardlink(entry) != NULL)
        return add_hard_link(import, path, archive_entry_hardlink(entry), error);
    if (archive_entry_filetype(entry) == AE_IFLNK)
        return add_symlink(import, path, entry, error);
    if (archive_entry_filetype(entry) == AE_IFREG)
        return add_file(import, path, entry, error);
    g_hash_table_add(import->skipped, g_steal_pointer(&path));
    return TRUE;
}

static gboolean
add_entries(Import *import, McaDownload *download, GError **error)
{
    import->tar = mca_tar_stream_open(download, error);
    if (import->tar == NULL)
        return FALSE;

    guint64 left_bytes = (guint64)MCA_MAX_LAYER_GIB << 30;
    for (guint count = 0; count <= MAX_LAYER_ENTRIES; count++) {
        struct archive_entry *entry;
        if (!mca_tar_stream_next(import->tar, &entry, error))
            return FALSE;
        if (entry == NULL)
            return TRUE;
        if ((guint64)archive_entry_size(entry) > left_bytes)
            return mca_layer_fail("it", "has more than " G_STRINGIFY(MCA_MAX_LAYER_GIB) " GiB of files",
                                  error);
        left_bytes -= archive_entry_size(entry);
        if (!add_entry(import, entry, error))
            return FALSE;
    }
    return mca_layer_fail("it", "has more than " G_STRINGIFY(MAX_LAYER_ENTRIES) " entries", error);
}

static GVariant *
list_paths(GHashTable *set)
{
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(set);
    return g_variant_new_strv((const char *const *)paths->pdata, paths->len);
}

static GVariant *
describe(const Import *import)
{
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(import->links);
    GVariantBuilder links;
    g_variant_builder_init(&links, G_VARIANT_TYPE("a{ss}"));
    MCA_FOREACH (const char, path, paths)
        g_variant_builder_add(&links, "{ss}", path, g_hash_table_lookup(import->links, path));

    GVariantBuilder metadata;
    g_variant_builder_init(&metadata, G_VARIANT_TYPE_VARDICT);
    g_variant_builder_add(&metadata, "{sv}", MCA_LAYER_KEY_REMOVED, list_paths(import->removed));
    g_variant_builder_add(&metadata, "{sv}", MCA_LAYER_KEY_EMPTIED, list_paths(import->emptied));
    g_variant_builder_add(&metadata, "{sv}", MCA_LAYER_KEY_IMPLIED, list_paths(import->implied));
    g_variant_builder_add(&metadata, "{sv}", MCA_LAYER_KEY_LINKS, g_variant_builder_end(&links));
    return g_variant_ref_sink(g_variant_builder_end(&metadata));
}

char *
mca_layer_import(McaStore *store, McaDownload *download, GError **error)
{
    g_auto(Import) import = {
        .store = store,
        .root = mca_store_new_tree(store, error),
        .removed = new_path_set(),
        .emptied = new_path_set(),
        .implied = new_path_set(),
        .links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .skipped = new_path_set(),
    };
    if (import.root == NULL)
        return NULL;
    import.plain_dirmeta = g_strdup(ostree_mutable_tree_get_metadata_checksum(import.root));
    g_hash_table_add(import.implied, g_strdup("/"));

    g_autoptr(GError) cause = NULL;
    gboolean unpacked = add_entries(&import, download, &cause);
    /* If the bytes are not the image's, that is the news, and not what they did to the archive. */
    if ((unpacked || g_error_matches(cause, MCA_ERROR, MCA_ERROR_IMAGE_CORRUPT)) &&
        !mca_download_finish(download, error))
        return NULL;
    if (!unpacked)
        return mca_null(mca_layer_blame_image(cause, error));

    g_autoptr(GVariant) metadata = describe(&import);
    return mca_store_write_commit(store, import.root, metadata, error);
}
