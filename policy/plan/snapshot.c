#include "policy/plan/snapshot.h"

typedef struct {
    McaTree tree;
    McaTree *base;
    GHashTable *known; /* path to McaInode */
} Snapshot;

static McaInode *
snapshot_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    Snapshot *snapshot = (Snapshot *)tree;
    McaInode *inode = g_hash_table_lookup(snapshot->known, path);

    /* A directory may have been remembered without its xattrs. */
    if (inode != NULL && (depth == MCA_LOOKUP_METADATA || inode->type == MCA_INODE_ABSENT))
        return mca_inode_ref(inode);

    inode = mca_tree_lookup(snapshot->base, path, depth, error);
    if (inode != NULL && (inode->type == MCA_INODE_DIRECTORY || inode->type == MCA_INODE_ABSENT))
        g_hash_table_insert(snapshot->known, g_strdup(path), mca_inode_ref(inode));
    return inode;
}

static GPtrArray *
snapshot_list(McaTree *tree, const char *path, GError **error)
{
    McaTree *base = ((Snapshot *)tree)->base;
    return base->class->list(base, path, error);
}

static int
snapshot_open(McaTree *tree, const char *path)
{
    return mca_tree_open_fd(((Snapshot *)tree)->base, path);
}

static gboolean
snapshot_holds(McaTree *tree, const char *path, GBytes *contents)
{
    return mca_tree_surely_holds(((Snapshot *)tree)->base, path, contents);
}

static void
snapshot_free(McaTree *tree)
{
    g_hash_table_unref(((Snapshot *)tree)->known);
    g_free(tree);
}

McaTree *
mca_snapshot_new(McaTree *base)
{
    static const McaTreeClass class = {snapshot_lookup, snapshot_list, snapshot_free, snapshot_open,
                                       snapshot_holds};
    Snapshot *snapshot = g_new(Snapshot, 1);

    *snapshot =
        (Snapshot){{&class},
                   base,
                   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)mca_inode_unref)};
    return &snapshot->tree;
}
