#include "daemon/os/commit-tree.h"

#include "common/error.h"
#include "common/limits.h"
#include "daemon/os/layout.h"
#include "daemon/os/mtree.h"

#include <sys/stat.h>

typedef struct {
    McaTree parent;
    McaStore *store;
    OstreeMutableTree *root;
} CommitTree;

static McaInode *
load_directory(OstreeRepo *repo, OstreeMutableTree *directory, McaLookup depth, GError **error)
{
    g_autoptr(GVariant) dirmeta = NULL;
    if (!ostree_repo_load_variant(repo, OSTREE_OBJECT_TYPE_DIR_META,
                                  ostree_mutable_tree_get_metadata_checksum(directory), &dirmeta, error))
        return NULL;

    guint32 uid;
    guint32 gid;
    guint32 mode;
    g_autoptr(GVariant) xattrs = NULL;
    g_variant_get(dirmeta, "(uuu@a(ayay))", &uid, &gid, &mode, &xattrs);
    McaInode *inode = mca_inode_new(MCA_INODE_DIRECTORY, GUINT32_FROM_BE(mode) & ALLPERMS,
                                    GUINT32_FROM_BE(uid), GUINT32_FROM_BE(gid));
    const char *contents = ostree_mutable_tree_get_contents_checksum(directory);
    if (contents != NULL)
        inode->checksum = g_strconcat(contents, ostree_mutable_tree_get_metadata_checksum(directory), NULL);
    if (depth == MCA_LOOKUP_CONTENTS)
        inode->xattrs = g_steal_pointer(&xattrs);
    return inode;
}

static GBytes *
read_contents(GInputStream *stream, gsize size, GError **error)
{
    if (size > MCA_MAX_FILE_BYTES)
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST, "above the limit of %zu MiB", MCA_MAX_FILE_BYTES / MCA_MIB));

    g_autofree char *data = g_malloc(size + 1);
    if (!g_input_stream_read_all(stream, data, size, &size, NULL, error))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&data), size);
}

static McaInode *
load_file(OstreeRepo *repo, const char *checksum, McaLookup depth, GError **error)
{
    gboolean whole = depth == MCA_LOOKUP_CONTENTS;
    g_autoptr(GInputStream) stream = NULL;
    g_autoptr(GFileInfo) info = NULL;
    g_autoptr(GVariant) xattrs = NULL;
    if (!ostree_repo_load_file(repo, checksum, whole ? &stream : NULL, &info, whole ? &xattrs : NULL, NULL,
                               error))
        return NULL;

    guint32 uid = g_file_info_get_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_UID);
    guint32 gid = g_file_info_get_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_GID);
    guint32 mode = g_file_info_get_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_MODE);
    g_autoptr(McaInode) inode = S_ISLNK(mode)
                                    ? mca_inode_new_symlink(g_file_info_get_symlink_target(info), uid, gid)
                                    : mca_inode_new(MCA_INODE_FILE, mode & ALLPERMS, uid, gid);
    inode->xattrs = g_steal_pointer(&xattrs);
    inode->checksum = g_strdup(checksum);
    if (inode->type == MCA_INODE_FILE)
        inode->size = g_file_info_get_size(info);
    if (whole && inode->type == MCA_INODE_FILE) {
        inode->contents = read_contents(stream, inode->size, error);
        if (inode->contents == NULL)
            return NULL;
    }
    return g_steal_pointer(&inode);
}

static McaInode *
tree_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    const CommitTree *self = (CommitTree *)tree;
    McaMtreeEntry entry;
    if (!mca_mtree_find(self->root, path, &entry, error))
        return NULL;
    if (entry.directory == NULL && entry.file == NULL)
        return mca_inode_new_absent();

    OstreeRepo *repo = mca_store_repo(self->store);
    McaInode *inode = entry.directory != NULL ? load_directory(repo, entry.directory, depth, error)
                                              : load_file(repo, entry.file, depth, error);
    return inode != NULL ? inode : mca_null(mca_prefix_error(error, "reading %s in the OS image", path));
}

static GPtrArray *
tree_list(McaTree *tree, const char *path, GError **error)
{
    McaMtreeEntry entry;
    if (!mca_mtree_find(((CommitTree *)tree)->root, path, &entry, error))
        return NULL;
    return entry.directory != NULL ? mca_mtree_list(entry.directory, error)
                                   : g_ptr_array_new_with_free_func(g_free);
}

static void
tree_free(McaTree *tree)
{
    CommitTree *self = (CommitTree *)tree;
    g_object_unref(self->root);
    mca_store_unref(self->store);
    g_free(self);
}

McaTree *
mca_commit_tree_new(McaStore *store, OstreeMutableTree *root)
{
    static const McaTreeClass class = {.lookup = tree_lookup, .list = tree_list, .free = tree_free};
    CommitTree *self = g_new0(CommitTree, 1);
    *self = (CommitTree){.parent.class = &class, .store = mca_store_ref(store), .root = g_object_ref(root)};
    return &self->parent;
}

McaTree *
mca_commit_tree_open(McaStore *store, const char *commit, GError **error)
{
    g_autoptr(OstreeMutableTree) root =
        ostree_mutable_tree_new_from_commit(mca_store_repo(store), commit, error);
    /* A commit that others made may have its defaults in /etc, which ostree moves when it deploys. */
    if (root == NULL || !mca_layout_move_etc(store, root, error))
        return NULL;
    return mca_commit_tree_new(store, root);
}
