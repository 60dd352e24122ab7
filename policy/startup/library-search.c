#include "policy/startup/library-search.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/host/tree-search.h"

#include <string.h>

#define MAX_CONFIG_FILES 256
#define MAX_DIRECTORIES 1024

typedef struct {
    McaTree *tree;
    GPtrArray *directories;
    guint config_files;
} Search;

static gboolean
add_directory(Search *search, const char *path, GError **error)
{
    if (!g_ptr_array_find_with_equal_func(search->directories, path, g_str_equal, NULL))
        g_ptr_array_add(search->directories, g_strdup(path));
    return search->directories->len <= MAX_DIRECTORIES ||
           mca_fail(error, MCA_ERROR_HOST, "libraries are in more than %d directories", MAX_DIRECTORIES);
}

/* Every format of the cache has its libraries' paths as strings, and a stray match does no harm. */
static gboolean
add_cached(Search *search, GError **error)
{
    g_autoptr(McaInode) cache = mca_tree_open(search->tree, "/etc/ld.so.cache", MCA_LOOKUP_CONTENTS, error);
    if (cache == NULL || cache->contents == NULL)
        return cache != NULL;

    gsize size;
    const char *data = g_bytes_get_data(cache->contents, &size);
    for (gsize at = 0; at < size; at += strnlen(data + at, size - at) + 1) {
        g_autofree char *text = g_strndup(data + at, strnlen(data + at, size - at));
        if (strchr(text, '/') == NULL || strstr(text, ".so") == NULL)
            continue;
        g_autofree char *directory = g_path_get_dirname(strchr(text, '/'));
        if (!add_directory(search, directory, error))
            return FALSE;
    }
    return TRUE;
}

/* Each distribution compiles some of these into its loader. */
static gboolean
add_built_in(Search *search, GError **error)
{
    static const char *const patterns[] = {"/lib/*-linux-*", "/usr/lib/*-linux-*", "/lib64", "/usr/lib64",
                                           "/lib32",         "/usr/lib32",         "/lib",   "/usr/lib"};
    for (gsize i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (!mca_tree_glob(search->tree, patterns[i], search->directories, error))
            return FALSE;
    return TRUE;
}

static gboolean add_configured(Search *search, const char *path, GError **error);

static gboolean
add_included(Search *search, const char *includer, const char *words, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(includer);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) patterns = g_strsplit_set(words, " \t", -1);
    for (char **pattern = patterns; *pattern != NULL; pattern++) {
        g_autofree char *absolute = g_build_filename(**pattern == '/' ? "/" : directory, *pattern, NULL);
        if (**pattern != '\0' && !mca_tree_glob(search->tree, absolute, paths, error))
            return FALSE;
    }
    MCA_FOREACH (const char, path, paths)
        if (!add_configured(search, path, error))
            return FALSE;
    return TRUE;
}

static gboolean
add_configured(Search *search, const char *path, GError **error)
{
    if (++search->config_files > MAX_CONFIG_FILES)
        return mca_fail(error, MCA_ERROR_HOST, "ld.so.conf includes more than %d files", MAX_CONFIG_FILES);
    g_autofree char *text = mca_tree_open_text(search->tree, path, error);
    if (text == NULL)
        return FALSE;

    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (gsize i = 0; lines[i] != NULL; i++) {
        /* "=" starts the obsolete type of a directory. */
        const char *line = g_strstrip(g_strdelimit(lines[i], "#=", '\0'));
        gboolean includes = g_str_has_prefix(line, "include ") || g_str_has_prefix(line, "include\t");
        if (includes && !add_included(search, path, line + strlen("include "), error))
            return FALSE;
        if (line[0] == '/' && !add_directory(search, line, error))
            return FALSE;
    }
    return TRUE;
}

GPtrArray *
mca_library_search_get_directories(McaTree *tree, GError **error)
{
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
    Search search = {.tree = tree, .directories = directories};
    if (!add_cached(&search, error) || !add_built_in(&search, error) ||
        !add_configured(&search, "/etc/ld.so.conf", error))
        return NULL;
    return g_steal_pointer(&directories);
}
