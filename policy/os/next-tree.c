#include "policy/os/next-tree.h"

#include "common/collections.h"
#include "common/paths.h"

typedef struct {
    McaTree tree;
    McaTree *host;
    McaTree *image;
} NextTree;

static GPtrArray *list_etc(NextTree *next, const char *path, GError **error);

static McaInode *
lookup_etc(NextTree *next, const char *path, McaLookup depth, GError **error)
{
    g_autofree char *in_usr = g_strconcat("/usr", path, NULL);
    g_autoptr(McaInode) old_default = mca_tree_lookup(next->host, in_usr, MCA_LOOKUP_CONTENTS, error);
    if (old_default == NULL)
        return NULL;
    g_autoptr(McaInode) found = mca_tree_lookup(
        next->host, path, old_default->type == MCA_INODE_FILE ? MCA_LOOKUP_CONTENTS : depth, error);
    if (found == NULL || !mca_inode_equal(found, old_default))
        return g_steal_pointer(&found);

    g_autoptr(McaInode) new_default = mca_tree_lookup(next->image, in_usr, depth, error);
    if (new_default == NULL || new_default->type != MCA_INODE_ABSENT || found->type != MCA_INODE_DIRECTORY)
        return g_steal_pointer(&new_default);

    /* A directory that the OS drops stays for the sake of what was edited in it. */
    g_autoptr(GPtrArray) names = list_etc(next, path, error);
    if (names == NULL)
        return NULL;
    return mca_inode_ref(names->len > 0 ? found : new_default);
}

static GPtrArray *
list_etc(NextTree *next, const char *path, GError **error)
{
    g_autofree char *in_usr = g_strconcat("/usr", path, NULL);
    g_autoptr(GPtrArray) candidates = mca_tree_list(next->host, path, error);
    GPtrArray *shipped = candidates != NULL ? mca_tree_list(next->image, in_usr, error) : NULL;
    if (shipped == NULL)
        return NULL;
    g_ptr_array_extend_and_steal(candidates, shipped);

    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    MCA_FOREACH (char, name, candidates) {
        if (!g_hash_table_add(seen, name))
            continue;
        g_autofree char *child = g_build_filename(path, name, NULL);
        g_autoptr(McaInode) inode = lookup_etc(next, child, MCA_LOOKUP_METADATA, error);
        if (inode == NULL)
            return NULL;
        if (inode->type != MCA_INODE_ABSENT)
            g_ptr_array_add(names, g_strdup(name));
    }
    return g_steal_pointer(&names);
}

static McaInode *
next_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    NextTree *next = (NextTree *)tree;
    if (mca_path_is_within(path, "/etc"))
        return lookup_etc(next, path, depth, error);
    gboolean kept = mca_path_is_within(path, "/var") || g_str_equal(path, "/");
    return mca_tree_lookup(kept ? next->host : next->image, path, depth, error);
}

static GPtrArray *
next_list(McaTree *tree, const char *path, GError **error)
{
    NextTree *next = (NextTree *)tree;
    if (mca_path_is_within(path, "/etc"))
        return list_etc(next, path, error);
    return mca_tree_list(mca_path_is_within(path, "/var") ? next->host : next->image, path, error);
}

static void
next_free(McaTree *tree)
{
    mca_tree_free(((NextTree *)tree)->image);
    g_free(tree);
}

McaTree *
mca_next_tree_new(McaTree *host, McaTree *image)
{
    static const McaTreeClass class = {next_lookup, next_list, next_free};
    NextTree *next = g_new(NextTree, 1);
    *next = (NextTree){{&class}, host, image};
    return &next->tree;
}
