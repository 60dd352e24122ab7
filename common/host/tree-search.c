#include "common/host/tree-search.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/text.h"

#include <fnmatch.h>
#include <string.h>

#define MAX_MATCHES 4096

/* Leaves *@resolved NULL below a file and in a loop. */
static gboolean
resolve(McaTree *tree, const char *path, char **resolved, GError **error)
{
    g_autoptr(GError) cause = NULL;
    *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_TRUSTING, &cause);
    if (*resolved == NULL && !g_error_matches(cause, MCA_ERROR, MCA_ERROR_PATH_CONFLICT)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return FALSE;
    }
    return TRUE;
}

McaInode *
mca_tree_open(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    g_autofree char *real = NULL;
    if (!resolve(tree, path, &real, error))
        return NULL;
    McaInode *inode = real != NULL ? mca_tree_lookup(tree, real, depth, error) : mca_inode_new_absent();
    if (inode == NULL || inode->type != MCA_INODE_HARDLINK)
        return inode;

    /* One that is only planned. */
    g_autoptr(McaInode) link = inode;
    return mca_tree_follow(tree, link->target, depth, error);
}

char *
mca_tree_open_text(McaTree *tree, const char *path, GError **error)
{
    g_autoptr(McaInode) inode = mca_tree_open(tree, path, MCA_LOOKUP_CONTENTS, error);
    return inode != NULL ? mca_text_from_bytes(inode->contents) : NULL;
}

static gboolean
add_matches(McaTree *tree, const char *directory, const char *pattern, GPtrArray *paths, GError **error)
{
    if (strpbrk(pattern, "*?[") == NULL) {
        g_ptr_array_add(paths, g_build_filename(directory, pattern, NULL));
        return TRUE;
    }

    g_autofree char *real = NULL;
    if (!resolve(tree, directory, &real, error))
        return FALSE;
    g_autoptr(GPtrArray) names = real != NULL ? mca_tree_list(tree, real, error) : g_ptr_array_new();
    if (names == NULL)
        return FALSE;
    MCA_FOREACH (const char, name, names)
        if (fnmatch(pattern, name, FNM_PERIOD) == 0)
            g_ptr_array_add(paths, g_build_filename(directory, name, NULL));
    return paths->len <= MAX_MATCHES ||
           mca_fail(error, MCA_ERROR_HOST, "more than %d paths match %s", MAX_MATCHES, pattern);
}

gboolean
mca_tree_glob(McaTree *tree, const char *pattern, GPtrArray *paths, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(pattern, "/", -1);
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(found, g_strdup("/"));

    for (char **part = parts; *part != NULL; part++) {
        g_autoptr(GPtrArray) directories = found;
        found = g_ptr_array_new_with_free_func(g_free);
        MCA_FOREACH (const char, directory, directories)
            if (!add_matches(tree, directory, *part, found, error))
                return FALSE;
    }
    g_ptr_array_extend_and_steal(paths, g_steal_pointer(&found));
    return TRUE;
}
