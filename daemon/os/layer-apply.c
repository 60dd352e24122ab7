/* Laying an imported layer over those below. A layer is imported without knowing them, so this is where its
 * paths meet their symlinks: a directory that has an entry replaces one, and any other path follows it. */
#include "common/collections.h"
#include "common/error.h"
#include "daemon/os/layer-format.h"
#include "daemon/os/layer.h"
#include "daemon/os/mtree.h"

#include <string.h>

typedef struct {
    McaStore *store;
    GVariant *metadata;
    OstreeMutableTree *root;
    OstreeMutableTree *layer;
    GHashTable *implied;
} Merge;

static const char **
get_paths(const Merge *merge, const char *key)
{
    const char **paths = NULL;
    return g_variant_lookup(merge->metadata, key, "^a&s", &paths) ? paths : g_new0(const char *, 1);
}

/* Finds what stands at @path in @tree, behind any symlinked parents. */
static gboolean
find(const Merge *merge, OstreeMutableTree *tree, const char *path, McaMtreeEntry *entry, GError **error)
{
    g_autofree char *real = mca_layer_follow_parents(merge->store, tree, path, error);
    return real != NULL && mca_mtree_find(tree, real, entry, error);
}

/* Makes @path in @tree a link to the file that the merged layers have at @target, if they have one. */
static gboolean
make_link(const Merge *merge, OstreeMutableTree *tree, const char *path, const char *target, gboolean *made,
          GError **error)
{
    g_autofree char *real = mca_layer_follow_parents(merge->store, tree, path, error);
    g_autofree char *parent_path = real != NULL ? g_path_get_dirname(real) : NULL;
    McaMtreeEntry original;
    McaMtreeEntry parent;
    if (real == NULL || !find(merge, merge->root, target, &original, error) ||
        !mca_mtree_find(tree, parent_path, &parent, error))
        return FALSE;

    *made = original.file != NULL;
    return !*made || parent.directory == NULL ||
           mca_mtree_put_file(parent.directory, strrchr(real, '/') + 1, original.file, error);
}

/* Makes in @tree those of the @links, from path to target, that have a target by now, and forgets them. */
static gboolean
make_links(const Merge *merge, OstreeMutableTree *tree, GHashTable *links, GError **error)
{
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(links);
    MCA_FOREACH (const char, path, paths) {
        gboolean made;
        if (!make_link(merge, tree, path, g_hash_table_lookup(links, path), &made, error))
            return FALSE;
        if (made)
            g_hash_table_remove(links, path);
    }
    return TRUE;
}

static GHashTable *
get_links(const Merge *merge)
{
    GHashTable *links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GVariantIter) iter = NULL;
    char *path;
    char *target;
    g_variant_lookup(merge->metadata, MCA_LAYER_KEY_LINKS, "a{ss}", &iter);
    while (iter != NULL && g_variant_iter_next(iter, "{ss}", &path, &target))
        g_hash_table_replace(links, path, target);
    return links;
}

/* Returns the lower layers' directory that a whiteout in @directory is about, or "" if there is none: where
 * this layer puts something in place of a symlink, its whiteouts are not about the link's target. */
static char *
find_whiteout_directory(const Merge *merge, const char *directory, GError **error)
{
    g_auto(GStrv) names = g_strsplit(directory + 1, "/", -1);
    g_autoptr(GString) written = g_string_new(NULL);
    g_autofree char *real = g_strdup("/");

    for (char **name = names; *name != NULL; name++) {
        g_string_append(g_string_append_c(written, '/'), *name);
        g_autofree char *next = g_build_filename(real, *name, NULL);
        McaMtreeEntry below;
        McaMtreeEntry above;
        if (!mca_mtree_find(merge->root, next, &below, error) ||
            !mca_mtree_find(merge->layer, written->str, &above, error))
            return NULL;

        gboolean replaced = above.directory != NULL && !g_hash_table_contains(merge->implied, written->str);
        if (below.directory == NULL && (below.file == NULL || replaced || above.file != NULL))
            return g_strdup("");
        g_free(real);
        real = mca_layer_follow(merge->store, merge->root, next, error);
        if (real == NULL)
            return NULL;
    }
    return g_steal_pointer(&real);
}

static gboolean
apply_whiteouts(const Merge *merge, GError **error)
{
    g_autofree const char **removed = get_paths(merge, MCA_LAYER_KEY_REMOVED);
    for (const char **path = removed; *path != NULL; path++) {
        g_autofree char *parent = g_path_get_dirname(*path);
        g_autofree char *directory = find_whiteout_directory(merge, parent, error);
        if (directory == NULL)
            return FALSE;
        g_autofree char *real = g_build_filename(directory, strrchr(*path, '/'), NULL);
        if (directory[0] != '\0' && !mca_mtree_remove(merge->root, real, error))
            return FALSE;
    }

    g_autofree const char **emptied = get_paths(merge, MCA_LAYER_KEY_EMPTIED);
    for (const char **path = emptied; *path != NULL; path++) {
        g_autofree char *directory = find_whiteout_directory(merge, *path, error);
        if (directory == NULL || (directory[0] != '\0' && !mca_mtree_empty(merge->root, directory, error)))
            return FALSE;
    }
    return TRUE;
}

/* Lays the layer's directory @path over the one that it leads to, which is made if the link dangles. */
static gboolean
overlay_at(const Merge *merge, const McaOverlay *how, const char *path, GError **error)
{
    McaMtreeEntry upper;
    g_autofree char *real = mca_layer_follow(merge->store, merge->root, path, error);
    if (real == NULL || !mca_mtree_find(merge->layer, path, &upper, error))
        return FALSE;

    const char *plain = ostree_mutable_tree_get_metadata_checksum(upper.directory);
    OstreeMutableTree *lower = mca_mtree_make_directory(merge->root, real, plain, NULL, error);
    return lower != NULL && mca_mtree_overlay(how, lower, upper.directory, path, error);
}

static gboolean
overlay(const Merge *merge, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    const McaOverlay how = {
        .repo = mca_store_repo(merge->store), .implied = merge->implied, .diverted = paths};

    /* Each path that this adds is deeper than the one that it was found in. */
    g_ptr_array_add(paths, g_strdup("/"));
    for (guint i = 0; i < paths->len; i++)
        if (!overlay_at(merge, &how, paths->pdata[i], error))
            return FALSE;
    return TRUE;
}

static gboolean
merge_layer(const Merge *merge, GError **error)
{
    /* Most hard links are to what the whiteouts or the layer's files are about to take away. The others are
     * to a file that the layer itself brings under another path. */
    g_autoptr(GHashTable) links = get_links(merge);
    if (!make_links(merge, merge->layer, links, error) || !apply_whiteouts(merge, error) ||
        !overlay(merge, error) || !make_links(merge, merge->root, links, error))
        return FALSE;

    g_autoptr(GPtrArray) dangling = mca_table_sorted_keys(links);
    return dangling->len == 0 || mca_layer_fail(dangling->pdata[0], "is a hard link to no file", error);
}

gboolean
mca_layer_apply(McaStore *store, const char *commit, OstreeMutableTree *root, GError **error)
{
    g_autoptr(GVariant) metadata = mca_store_read_metadata(store, commit, error);
    if (metadata == NULL)
        return FALSE;
    g_autoptr(OstreeMutableTree) layer =
        ostree_mutable_tree_new_from_commit(mca_store_repo(store), commit, error);
    if (layer == NULL)
        return FALSE;

    g_autoptr(GHashTable) implied = g_hash_table_new(g_str_hash, g_str_equal);
    const Merge merge = {store, metadata, root, layer, implied};
    g_autofree const char **paths = get_paths(&merge, MCA_LAYER_KEY_IMPLIED);
    for (const char **path = paths; *path != NULL; path++)
        g_hash_table_add(implied, (gpointer)*path);

    g_autoptr(GError) cause = NULL;
    return merge_layer(&merge, &cause) || mca_layer_blame_image(cause, error);
}
