#include "common/host/overlay.h"

#include "common/collections.h"

#include <string.h>

typedef struct {
    McaTree tree;
    McaTree *base;
    GHashTable *inodes;   /* path to McaInode */
    GHashTable *children; /* a directory's path to the names that were set in it, each to its McaInode */
} Overlay;

static McaInode *
overlay_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    Overlay *overlay = (Overlay *)tree;
    McaInode *inode = g_hash_table_lookup(overlay->inodes, path);

    if (inode != NULL)
        return mca_inode_ref(inode);
    if (overlay->base != NULL)
        return mca_tree_lookup(overlay->base, path, depth, error);
    return g_str_equal(path, "/") ? mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0) : mca_inode_new_absent();
}

static GPtrArray *
overlay_list(McaTree *tree, const char *path, GError **error)
{
    Overlay *overlay = (Overlay *)tree;
    g_autoptr(GPtrArray) below =
        overlay->base != NULL ? mca_tree_list(overlay->base, path, error) : g_ptr_array_new();
    if (below == NULL)
        return NULL;

    GHashTable *changed = g_hash_table_lookup(overlay->children, path);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    MCA_FOREACH (const char, name, below)
        if (changed == NULL || !g_hash_table_contains(changed, name))
            g_ptr_array_add(names, g_strdup(name));
    if (changed == NULL)
        return names;

    GHashTableIter iter;
    gpointer name, inode;
    g_hash_table_iter_init(&iter, changed);
    while (g_hash_table_iter_next(&iter, &name, &inode))
        if (((McaInode *)inode)->type != MCA_INODE_ABSENT)
            g_ptr_array_add(names, g_strdup(name));
    return names;
}

static int
overlay_open(McaTree *tree, const char *path)
{
    Overlay *overlay = (Overlay *)tree;
    if (overlay->base == NULL || g_hash_table_contains(overlay->inodes, path))
        return -1;
    return mca_tree_open_fd(overlay->base, path);
}

static void
overlay_free(McaTree *tree)
{
    Overlay *overlay = (Overlay *)tree;
    g_hash_table_unref(overlay->children);
    g_hash_table_unref(overlay->inodes);
    g_free(overlay);
}

McaTree *
mca_overlay_new(McaTree *base)
{
    static const McaTreeClass class = {overlay_lookup, overlay_list, overlay_free, overlay_open};
    Overlay *overlay = g_new0(Overlay, 1);

    overlay->tree.class = &class;
    overlay->base = base;
    overlay->inodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)mca_inode_unref);
    overlay->children =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    return &overlay->tree;
}

void
mca_overlay_set(McaTree *tree, const char *path, McaInode *inode)
{
    Overlay *overlay = (Overlay *)tree;
    g_autofree char *parent = g_path_get_dirname(path);

    GHashTable *siblings = g_hash_table_lookup(overlay->children, parent);
    if (siblings == NULL) {
        siblings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_hash_table_insert(overlay->children, g_steal_pointer(&parent), siblings);
    }
    g_hash_table_insert(siblings, g_strdup(strrchr(path, '/') + 1), inode);
    g_hash_table_insert(overlay->inodes, g_strdup(path), mca_inode_ref(inode));
}

void
mca_overlay_set_base(McaTree *tree, McaTree *base)
{
    ((Overlay *)tree)->base = base;
}

GPtrArray *
mca_overlay_get_paths(McaTree *tree)
{
    return mca_table_sorted_keys(((Overlay *)tree)->inodes);
}
