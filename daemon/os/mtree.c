#include "daemon/os/mtree.h"

#include "common/collections.h"
#include "common/error.h"

/* The getters load the directory, and keep a failure to do so for later. */
static gboolean
find_child(OstreeMutableTree *directory, const char *name, McaMtreeEntry *entry, GError **error)
{
    entry->directory = g_hash_table_lookup(ostree_mutable_tree_get_subdirs(directory), name);
    entry->file = g_hash_table_lookup(ostree_mutable_tree_get_files(directory), name);
    return ostree_mutable_tree_check_error(directory, error);
}

gboolean
mca_mtree_find(OstreeMutableTree *root, const char *path, McaMtreeEntry *entry, GError **error)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    *entry = (McaMtreeEntry){.directory = root};

    for (char **name = names; *name != NULL; name++) {
        if (**name == '\0')
            continue;
        if (entry->directory == NULL)
            entry->file = NULL;
        else if (!find_child(entry->directory, *name, entry, error))
            return FALSE;
    }
    return TRUE;
}

static void
add_name(gpointer name, gpointer value, gpointer names)
{
    g_ptr_array_add(names, g_strdup(name));
}

GPtrArray *
mca_mtree_list(OstreeMutableTree *directory, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_hash_table_foreach(ostree_mutable_tree_get_subdirs(directory), add_name, names);
    g_hash_table_foreach(ostree_mutable_tree_get_files(directory), add_name, names);
    mca_strings_sort(names);
    return ostree_mutable_tree_check_error(directory, error) ? g_steal_pointer(&names) : NULL;
}

gboolean
mca_mtree_remove(OstreeMutableTree *root, const char *path, GError **error)
{
    g_autofree char *absolute = g_build_filename("/", path, NULL);
    g_autofree char *parent_path = g_path_get_dirname(absolute);
    g_autofree char *name = g_path_get_basename(absolute);
    McaMtreeEntry parent;

    if (!mca_mtree_find(root, parent_path, &parent, error))
        return FALSE;
    return parent.directory == NULL || ostree_mutable_tree_remove(parent.directory, name, TRUE, error);
}

gboolean
mca_mtree_empty(OstreeMutableTree *root, const char *path, GError **error)
{
    McaMtreeEntry entry;
    if (!mca_mtree_find(root, path, &entry, error))
        return FALSE;
    if (entry.directory == NULL)
        return TRUE;

    g_autoptr(GPtrArray) names = mca_mtree_list(entry.directory, error);
    if (names == NULL)
        return FALSE;
    MCA_FOREACH (const char, name, names)
        if (!ostree_mutable_tree_remove(entry.directory, name, FALSE, error))
            return FALSE;
    return TRUE;
}

static gboolean
fail_conflict(const char *path, GError **error)
{
    return mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                    "%s would be both a directory and a file or symbolic link", path);
}

static OstreeMutableTree *
add_directory(OstreeMutableTree *parent, const char *name, const char *metadata, GError **error)
{
    g_autoptr(OstreeMutableTree) child = NULL;
    if (!ostree_mutable_tree_ensure_dir(parent, name, &child, error))
        return NULL;
    ostree_mutable_tree_set_metadata_checksum(child, metadata);
    /* The parent holds a reference of its own. */
    return child;
}

OstreeMutableTree *
mca_mtree_make_directory(OstreeMutableTree *root, const char *path, const char *metadata, GHashTable *made,
                         GError **error)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_autoptr(GString) walked = g_string_new(NULL);
    OstreeMutableTree *directory = root;

    for (char **name = names; *name != NULL && directory != NULL; name++) {
        if (**name == '\0')
            continue;
        g_string_append(g_string_append_c(walked, '/'), *name);
        McaMtreeEntry child;
        if (!find_child(directory, *name, &child, error))
            return NULL;
        if (child.file != NULL)
            return mca_null(fail_conflict(walked->str, error));
        if (child.directory == NULL && made != NULL)
            g_hash_table_add(made, g_strdup(walked->str));
        directory =
            child.directory != NULL ? child.directory : add_directory(directory, *name, metadata, error);
    }
    return directory;
}

gboolean
mca_mtree_put_file(OstreeMutableTree *directory, const char *name, const char *checksum, GError **error)
{
    /* @checksum may belong to the very entry that it replaces. */
    g_autofree char *copy = g_strdup(checksum);
    return ostree_mutable_tree_remove(directory, name, TRUE, error) &&
           ostree_mutable_tree_replace_file(directory, name, copy, error);
}

static gboolean
only_adds(const McaOverlay *how, const char *path)
{
    return how->additive || (how->implied != NULL && g_hash_table_contains(how->implied, path));
}

static gboolean
overlay_child(const McaOverlay *how, OstreeMutableTree *lower, OstreeMutableTree *upper, const char *name,
              const char *path, GError **error)
{
    McaMtreeEntry below;
    McaMtreeEntry above;
    if (!find_child(lower, name, &below, error) || !find_child(upper, name, &above, error))
        return FALSE;

    if (above.file != NULL) {
        if (below.directory != NULL && how->additive)
            return fail_conflict(path, error);
        return mca_mtree_put_file(lower, name, above.file, error);
    }
    if (below.directory != NULL)
        return mca_mtree_overlay(how, below.directory, above.directory, path, error);

    /* A directory in place of a link such as /lib would hide all that the link leads to. */
    if (below.file != NULL && how->additive)
        return fail_conflict(path, error);
    if (below.file != NULL && only_adds(how, path)) {
        g_ptr_array_add(how->diverted, g_strdup(path));
        return TRUE;
    }
    if (!ostree_mutable_tree_remove(lower, name, TRUE, error))
        return FALSE;

    const char *metadata = ostree_mutable_tree_get_metadata_checksum(above.directory);
    const char *contents = ostree_mutable_tree_get_contents_checksum(above.directory);
    OstreeMutableTree *added = add_directory(lower, name, metadata, error);
    if (added == NULL)
        return FALSE;
    return (contents != NULL &&
            ostree_mutable_tree_fill_empty_from_dirtree(added, how->repo, contents, metadata)) ||
           mca_mtree_overlay(how, added, above.directory, path, error);
}

gboolean
mca_mtree_overlay(const McaOverlay *how, OstreeMutableTree *lower, OstreeMutableTree *upper, const char *path,
                  GError **error)
{
    if (!only_adds(how, path))
        ostree_mutable_tree_set_metadata_checksum(lower, ostree_mutable_tree_get_metadata_checksum(upper));

    g_autoptr(GPtrArray) names = mca_mtree_list(upper, error);
    if (names == NULL)
        return FALSE;
    MCA_FOREACH (const char, name, names) {
        g_autofree char *child_path = g_build_filename(path, name, NULL);
        if (!overlay_child(how, lower, upper, name, child_path, error))
            return FALSE;
    }
    return TRUE;
}
