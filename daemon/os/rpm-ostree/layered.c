#include "daemon/os/rpm-ostree/layered.h"

#include "common/collections.h"
#include "common/paths.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/layout.h"
#include "daemon/os/mtree.h"
#include "policy/os/bootable.h"

static gboolean
add_new_paths(McaTree *layered, McaTree *base, const char *path, GPtrArray *paths, GError **error)
{
    g_autoptr(McaInode) after = mca_tree_lookup(layered, path, MCA_LOOKUP_METADATA, error);
    g_autoptr(McaInode) before =
        after != NULL ? mca_tree_lookup(base, path, MCA_LOOKUP_METADATA, error) : NULL;
    if (before == NULL)
        return FALSE;
    if (before->type == MCA_INODE_ABSENT)
        g_ptr_array_add(paths, g_strdup(path));
    if (before->type != MCA_INODE_DIRECTORY ||
        (before->checksum != NULL && g_strcmp0(before->checksum, after->checksum) == 0))
        return TRUE;

    g_autoptr(GPtrArray) names = mca_tree_list(layered, path, error);
    if (names == NULL)
        return FALSE;
    MCA_FOREACH (const char, name, names) {
        g_autofree char *child = g_build_filename(path, name, NULL);
        if (!add_new_paths(layered, base, child, paths, error))
            return FALSE;
    }
    return TRUE;
}

GPtrArray *
mca_layered_list(McaStore *store, const McaBuild *build, GError **error)
{
    g_autoptr(McaTree) layered = mca_commit_tree_open(store, build->commit, error);
    g_autoptr(McaTree) base = layered != NULL ? mca_commit_tree_open(store, build->base, error) : NULL;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    return base != NULL && add_new_paths(layered, base, "/usr", paths, error) ? g_steal_pointer(&paths)
                                                                              : NULL;
}

static gboolean
carry(OstreeRepo *repo, OstreeMutableTree *from, OstreeMutableTree *to, const char *path, GError **error)
{
    g_autofree char *above = g_path_get_dirname(path);
    McaMtreeEntry source, present, parent;
    if (!mca_mtree_find(from, path, &source, error) || !mca_mtree_find(to, path, &present, error) ||
        !mca_mtree_find(to, above, &parent, error))
        return FALSE;
    if (present.file != NULL || present.directory != NULL || parent.directory == NULL)
        return TRUE;
    if (source.directory == NULL)
        return source.file == NULL ||
               mca_mtree_put_file(parent.directory, strrchr(path, '/') + 1, source.file, error);

    const char *metadata = ostree_mutable_tree_get_metadata_checksum(source.directory);
    OstreeMutableTree *made = mca_mtree_make_directory(to, path, metadata, NULL, error);
    return made != NULL &&
           mca_mtree_overlay(&(McaOverlay){.repo = repo}, made, source.directory, path, error);
}

McaTree *
mca_layered_carry_over(McaStore *store, const McaBuild *build, const char *base, GError **error)
{
    OstreeRepo *repo = mca_store_repo(store);
    g_autoptr(GPtrArray) paths = mca_layered_list(store, build, error);
    g_autoptr(OstreeMutableTree) from =
        paths != NULL ? ostree_mutable_tree_new_from_commit(repo, build->commit, error) : NULL;
    g_autoptr(OstreeMutableTree) to =
        from != NULL ? ostree_mutable_tree_new_from_commit(repo, base, error) : NULL;
    if (to == NULL || !mca_layout_move_etc(store, to, error))
        return NULL;

    MCA_FOREACH (const char, path, paths)
        if (!mca_path_is_within(path, MCA_MODULES_DIRECTORY) && !carry(repo, from, to, path, error))
            return NULL;
    return mca_commit_tree_new(store, to);
}
