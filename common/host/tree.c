#include "common/host/tree.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"

#include <string.h>

#define MAX_RESOLVE_STEPS 256 /* names that are looked up for one path */

McaInode *
mca_tree_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    return tree->class->lookup(tree, path, depth, error);
}

GPtrArray *
mca_tree_list(McaTree *tree, const char *path, GError **error)
{
    GPtrArray *names = tree->class->list(tree, path, error);
    if (names != NULL)
        mca_strings_sort(names);
    return names;
}

int
mca_tree_open_fd(McaTree *tree, const char *path)
{
    return tree->class->open != NULL ? tree->class->open(tree, path) : -1;
}

gboolean
mca_tree_surely_holds(McaTree *tree, const char *path, GBytes *contents)
{
    return tree->class->holds != NULL && tree->class->holds(tree, path, contents);
}

void
mca_tree_free(McaTree *tree)
{
    tree->class->free(tree);
}

static void
drop_last_component(GString *path)
{
    const char *slash = strrchr(path->str, '/');
    g_string_truncate(path, slash != NULL ? slash - path->str : 0);
}

/* Whoever owns a directory can move any symlink into place there, so both owners count. */
static gboolean
check_trusted(McaTree *tree, const char *path, const McaInode *link, GError **error)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    g_autoptr(McaInode) root = mca_tree_lookup(tree, "/", MCA_LOOKUP_METADATA, error);
    if (root == NULL)
        return FALSE;
    g_autoptr(McaInode) parent = mca_tree_lookup(tree, parent_path, MCA_LOOKUP_METADATA, error);
    if (parent == NULL)
        return FALSE;

    const guint32 owners[] = {link->uid, parent->uid};
    for (gsize i = 0; i < G_N_ELEMENTS(owners); i++)
        if (owners[i] != 0 && owners[i] != root->uid)
            return mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                            "%s is a symbolic link that user %u controls, so it is not followed; "
                            "replace it with a directory, or name the real path",
                            path, owners[i]);
    return TRUE;
}

gboolean
mca_tree_find_controller(McaTree *tree, const char *path, guint32 *uid)
{
    g_autoptr(McaInode) root = mca_tree_lookup(tree, "/", MCA_LOOKUP_METADATA, NULL);

    for (const char *slash = path; root != NULL && (slash = strchr(slash + 1, '/')) != NULL;) {
        g_autofree char *above = g_strndup(path, slash - path);
        g_autoptr(McaInode) inode = mca_tree_lookup(tree, above, MCA_LOOKUP_METADATA, NULL);
        if (inode == NULL || inode->type != MCA_INODE_DIRECTORY)
            return FALSE;
        if (inode->uid != 0 && inode->uid != root->uid) {
            *uid = inode->uid;
            return TRUE;
        }
    }
    return FALSE;
}

char *
mca_tree_resolve(McaTree *tree, const char *path, McaResolve how, GError **error)
{
    g_autoptr(GString) done = g_string_new(NULL);
    g_autoptr(GString) rest = g_string_new(path);
    guint hops = 0;
    guint steps = 0;

    while (rest->len > 0) {
        gsize length = strcspn(rest->str, "/");
        g_autofree char *name = g_strndup(rest->str, length);
        g_string_erase(rest, 0, (gssize)(length + strspn(rest->str + length, "/")));

        if (g_str_equal(name, ".."))
            drop_last_component(done);
        if (length == 0 || g_str_equal(name, ".") || g_str_equal(name, ".."))
            continue;

        g_string_append(g_string_append_c(done, '/'), name);
        if (++steps > MAX_RESOLVE_STEPS)
            return mca_null(
                mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                         "%s leads through more than %d names; shorten the symbolic links on the way", path,
                         MAX_RESOLVE_STEPS));
        if (rest->len == 0 && how == MCA_RESOLVE_PARENTS)
            break;

        g_autoptr(McaInode) inode = mca_tree_lookup(tree, done->str, MCA_LOOKUP_METADATA, error);
        if (inode == NULL)
            return NULL;
        if (inode->type == MCA_INODE_SYMLINK) {
            if (++hops > MCA_MAX_SYMLINK_HOPS)
                return mca_null(mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                                         "%s is part of a loop of symbolic links; remove one of them",
                                         done->str));
            if (how != MCA_RESOLVE_TRUSTING && !check_trusted(tree, done->str, inode, error))
                return NULL;
            drop_last_component(done);
            if (inode->target[0] == '/')
                g_string_truncate(done, 0);
            g_string_prepend(g_string_prepend_c(rest, '/'), inode->target);
        } else if (rest->len > 0 && inode->type != MCA_INODE_DIRECTORY && inode->type != MCA_INODE_ABSENT) {
            return mca_null(mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                                     "%s is %s, not a directory; move it away or choose another path",
                                     done->str, mca_inode_describe(inode)));
        }
    }
    return g_strdup(done->len > 0 ? done->str : "/");
}

/* Leaves *@resolved NULL for a path that cannot be reached. */
static gboolean
resolve_if_reachable(McaTree *tree, const char *path, char **resolved, GError **error)
{
    g_autoptr(GError) cause = NULL;
    *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_ALL, &cause);
    if (*resolved != NULL || g_error_matches(cause, MCA_ERROR, MCA_ERROR_PATH_CONFLICT))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&cause));
    return FALSE;
}

McaInode *
mca_tree_follow(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    g_autofree char *resolved = NULL;
    if (!resolve_if_reachable(tree, path, &resolved, error))
        return NULL;
    return resolved != NULL ? mca_tree_lookup(tree, resolved, depth, error) : mca_inode_new_absent();
}

char *
mca_tree_read_text(McaTree *tree, const char *path, GError **error)
{
    g_autoptr(McaInode) inode = mca_tree_follow(tree, path, MCA_LOOKUP_CONTENTS, error);
    return inode != NULL ? mca_text_from_bytes(inode->contents) : NULL;
}

GPtrArray *
mca_tree_list_following(McaTree *tree, const char *path, GError **error)
{
    g_autofree char *resolved = NULL;
    if (!resolve_if_reachable(tree, path, &resolved, error))
        return NULL;
    return resolved != NULL ? mca_tree_list(tree, resolved, error) : g_ptr_array_new_with_free_func(g_free);
}
