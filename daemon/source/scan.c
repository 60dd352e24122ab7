#include "daemon/source/scan.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/limits.h"

#include <string.h>

#define BUTANE_SUFFIX ".bu"

typedef struct {
    McaTree *tree;
    McaScanFunc func;
    gpointer data;
    GHashTable *visited; /* directories, so that a symlink to a parent ends */
    GPtrArray *roots;    /* for mca_scan_list_roots(), or NULL */
} Scan;

static gboolean
is_manifest_name(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return g_str_has_suffix(lower, ".yaml") || g_str_has_suffix(lower, ".yml") ||
           g_str_has_suffix(lower, ".json") || g_str_has_suffix(lower, ".ign");
}

gboolean
mca_scan_is_butane_name(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix != NULL && g_ascii_strcasecmp(suffix, BUTANE_SUFFIX) == 0;
}

/* What editors and package managers leave behind. */
static gboolean
is_backup_name(const char *name)
{
    return g_regex_match_simple("(~|#|\\.(bak|old|orig|swp|dpkg-[a-z]+|rpm(new|orig|save)))\\z", name,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static gboolean
is_empty_file(McaTree *tree, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_TRUSTING, NULL);
    g_autoptr(McaInode) inode =
        resolved != NULL ? mca_tree_lookup(tree, resolved, MCA_LOOKUP_METADATA, NULL) : NULL;
    return inode != NULL && inode->type == MCA_INODE_FILE && inode->size == 0;
}

/* Whether @name is a Butane file, and one of the @names in @directory what butane made of it. */
static gboolean
is_translated(McaTree *tree, const char *directory, const char *name, GPtrArray *names)
{
    if (!mca_scan_is_butane_name(name))
        return FALSE;

    g_autofree char *stem = g_strndup(name, strlen(name) - strlen(BUTANE_SUFFIX) + 1);
    MCA_FOREACH (const char, other, names)
        if (g_str_has_prefix(other, stem) && is_manifest_name(other) &&
            !is_empty_file(tree, directory, other))
            return TRUE;
    return FALSE;
}

/* Whether the entry @name of a directory is part of the source. It is @inode, or if @linked leads to that. */
static gboolean
counts(const char *name, const McaInode *inode, gboolean linked)
{
    return inode->type == MCA_INODE_DIRECTORY || is_manifest_name(name) ||
           (inode->type == MCA_INODE_FILE && mca_scan_is_butane_name(name)) ||
           (inode->type == MCA_INODE_ABSENT && linked && !is_backup_name(name));
}

static void
note_root(const Scan *scan, const char *resolved)
{
    if (scan->roots != NULL)
        g_ptr_array_add(scan->roots, g_strdup(resolved));
}

static gboolean visit(const Scan *scan, const char *path, const char *shown, guint depth, GError **error);

static gboolean
visit_directory(const Scan *scan, const char *path, const char *shown, guint depth, GError **error)
{
    if (!g_hash_table_add(scan->visited, g_strdup(path)))
        return TRUE;
    if (depth >= MCA_MAX_DIRECTORY_DEPTH)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE,
                        "%s is more than %d directories deep; move it up", shown, MCA_MAX_DIRECTORY_DEPTH);

    g_autoptr(GPtrArray) names = mca_tree_list(scan->tree, path, error);
    if (names == NULL)
        return FALSE;
    MCA_FOREACH (const char, name, names) {
        g_autofree char *child = g_build_filename(path, name, NULL);
        g_autofree char *child_shown = g_build_filename(shown, name, NULL);
        if (depth > 0 && g_str_equal(name, ".git"))
            note_root(scan, path);
        if (name[0] != '.' && !is_translated(scan->tree, path, name, names) &&
            !visit(scan, child, child_shown, depth + 1, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean
visit(const Scan *scan, const char *path, const char *shown, guint depth, GError **error)
{
    g_autofree char *resolved = mca_tree_resolve(scan->tree, path, MCA_RESOLVE_TRUSTING, error);
    g_autoptr(McaInode) inode =
        resolved != NULL ? mca_tree_lookup(scan->tree, resolved, MCA_LOOKUP_METADATA, error) : NULL;
    if (inode == NULL)
        return FALSE;

    gboolean linked = !g_str_equal(resolved, path);
    if (depth == 0 ? inode->type == MCA_INODE_ABSENT : !counts(shown, inode, linked))
        return TRUE;
    if (depth > 0 && linked)
        note_root(scan, resolved);

    if (inode->type == MCA_INODE_DIRECTORY)
        return visit_directory(scan, resolved, shown, depth, error);
    /* Passing over a manifest or a directory that is only unreachable would remove all that it wrote. */
    if (inode->type != MCA_INODE_FILE)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE,
                        "%s leads to %s, which is %s; repair or remove it", shown, resolved,
                        mca_inode_describe(inode));
    return scan->func == NULL || scan->func(scan->tree, shown, resolved, scan->data, error);
}

gboolean
mca_scan(McaTree *tree, const char *path, const char *shown, McaScanFunc func, gpointer data, GError **error)
{
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (visit(&(Scan){tree, func, data, visited}, path, shown, 0, error))
        return TRUE;

    if (error != NULL && *error != NULL)
        (*error)->code = MCA_ERROR_SOURCE_UNAVAILABLE;
    return FALSE;
}

GPtrArray *
mca_scan_list_roots(McaTree *tree, const char *path)
{
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const Scan scan = {tree, .visited = visited, .roots = g_ptr_array_new_with_free_func(g_free)};

    g_ptr_array_add(scan.roots, g_strdup(path));
    visit(&scan, path, path, 0, NULL);
    return scan.roots;
}
