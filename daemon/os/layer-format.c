#include "daemon/os/layer-format.h"

#include "common/error.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/mtree.h"
#include "daemon/os/tar-stream.h"

#include <string.h>

char *
mca_layer_follow(McaStore *store, OstreeMutableTree *root, const char *path, GError **error)
{
    McaMtreeEntry entry;
    if (!mca_mtree_find(root, path, &entry, error))
        return NULL;
    if (entry.directory != NULL)
        return g_strdup(path);

    g_autoptr(GError) cause = NULL;
    g_autoptr(McaTree) tree = mca_commit_tree_new(store, root);
    g_autofree char *real = mca_tree_resolve(tree, path, MCA_RESOLVE_TRUSTING, &cause);
    if (real != NULL)
        return mca_tar_clean_path(real, error);
    if (g_error_matches(cause, MCA_ERROR, MCA_ERROR_PATH_CONFLICT))
        return mca_null(mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                                 "%s is below a file, or a loop of symbolic links", path));
    g_propagate_error(error, g_steal_pointer(&cause));
    return NULL;
}

char *
mca_layer_follow_parents(McaStore *store, OstreeMutableTree *root, const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *real = mca_layer_follow(store, root, parent, error);
    return real != NULL ? g_build_filename(real, strrchr(path, '/') + 1, NULL) : NULL;
}

gboolean
mca_layer_fail(const char *path, const char *fault, GError **error)
{
    return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "%s %s; rebuild the image", path, fault);
}

gboolean
mca_layer_blame_image(const GError *cause, GError **error)
{
    if (g_error_matches(cause, MCA_ERROR, MCA_ERROR_PATH_CONFLICT))
        return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "%s; rebuild the image with the real path",
                        cause->message);
    g_propagate_error(error, g_error_copy(cause));
    return FALSE;
}
