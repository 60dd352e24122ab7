#include "policy/startup/unit-programs.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/host/tree-search.h"
#include "common/host/unit-file.h"
#include "policy/startup/unit-search.h"

#include <string.h>

#define COMMAND_PREFIXES "@-:+!|"

/* Each file starts outside any section. */
static gboolean
append_file(McaTree *tree, const char *path, GString *text, GError **error)
{
    g_autofree char *more = mca_tree_open_text(tree, path, error);
    if (more != NULL)
        g_string_append_printf(text, "[]\n%s\n\n", more);
    return more != NULL;
}

static gboolean
append_matches(McaTree *tree, const char *pattern, GString *text, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!mca_tree_glob(tree, pattern, paths, error))
        return FALSE;
    MCA_FOREACH (const char, path, paths)
        if (!append_file(tree, path, text, error))
            return FALSE;
    return TRUE;
}

static gboolean
add_drop_ins(McaTree *tree, const char *directory, const char *owner, GPtrArray *paths, GError **error)
{
    g_autofree char *pattern = g_strdup_printf("%s/%s.d/*.conf", directory, owner);
    return mca_tree_glob(tree, pattern, paths, error);
}

/* The strongest first. Those of a-.service count for a-b.service, and those of "service" for all. */
static GPtrArray *
list_drop_ins(McaTree *tree, const char *name, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *directory = mca_unit_directories; *directory != NULL; directory++) {
        if (!add_drop_ins(tree, *directory, name, paths, error))
            return NULL;
        for (int length = (int)strlen(name); length > 0; length--) {
            g_autofree char *family = g_strdup_printf("%.*s.service", length, name);
            if (name[length - 1] == '-' && !add_drop_ins(tree, *directory, family, paths, error))
                return NULL;
        }
    }
    for (const char *const *directory = mca_unit_directories; *directory != NULL; directory++)
        if (!add_drop_ins(tree, *directory, "service", paths, error))
            return NULL;
    return g_steal_pointer(&paths);
}

/* The unit file, followed by its drop-ins in the order of their names. */
static char *
read_unit(McaTree *tree, const char *name, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *file = mca_unit_find(tree, name);
    g_autoptr(GPtrArray) drop_ins = list_drop_ins(tree, name, error);
    if (drop_ins == NULL || !append_file(tree, file, text, error))
        return NULL;

    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    MCA_FOREACH (char, path, drop_ins)
        if (!g_hash_table_contains(by_name, strrchr(path, '/')))
            g_hash_table_insert(by_name, strrchr(path, '/'), path);
    g_autoptr(GPtrArray) names = mca_table_sorted_keys(by_name);
    MCA_FOREACH (const char, each, names)
        if (!append_file(tree, g_hash_table_lookup(by_name, each), text, error))
            return NULL;
    return g_strdup(text->str);
}

static gboolean
check_same_files(const char *name, const char *text, GError **error)
{
    static const char *const keys[] = {"RootDirectory",        "RootImage",     "BindPaths",
                                       "BindReadOnlyPaths",    "MountImages",   "ExtensionImages",
                                       "ExtensionDirectories", "ExecSearchPath"};
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autoptr(GPtrArray) values = mca_unit_file_get_service(text, keys[i]);
        if (values->len > 0)
            return mca_fail(error, MCA_ERROR_HOST, "%s has %s=", name, keys[i]);
    }
    return TRUE;
}

static gboolean
check_same_libraries(McaTree *tree, const char *name, const char *text, GError **error)
{
    g_autoptr(GString) environment = g_string_new(text);
    g_autoptr(GPtrArray) patterns = mca_unit_file_get_service(text, "EnvironmentFile");
    g_ptr_array_add(patterns, g_strdup("/etc/systemd/system.conf"));
    g_ptr_array_add(patterns, g_strdup("/etc/systemd/system.conf.d/*.conf"));
    g_ptr_array_add(patterns, g_strdup("/usr/lib/systemd/system.conf.d/*.conf"));
    MCA_FOREACH (const char, pattern, patterns)
        if (!append_matches(tree, pattern + (pattern[0] == '-'), environment, error))
            return FALSE;

    if (strstr(environment->str, "LD_LIBRARY_PATH") != NULL || strstr(environment->str, "LD_PRELOAD") != NULL)
        return mca_fail(error, MCA_ERROR_HOST, "%s may be given LD_LIBRARY_PATH or LD_PRELOAD", name);
    return TRUE;
}

static char *
find_on_path(McaTree *tree, const char *program)
{
    static const char *const directories[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                              "/usr/bin",        "/sbin",          "/bin"};
    for (gsize i = 0; i < G_N_ELEMENTS(directories); i++) {
        g_autofree char *path = g_build_filename(directories[i], program, NULL);
        g_autoptr(McaInode) inode = mca_tree_open(tree, path, MCA_LOOKUP_METADATA, NULL);
        if (inode != NULL && inode->type == MCA_INODE_FILE && (inode->mode & 0111) != 0)
            return g_steal_pointer(&path);
    }
    return g_build_filename("/usr/bin", program, NULL);
}

static char *
get_first_word(const char *command)
{
    if (command[0] == '"' || command[0] == '\'')
        return g_strndup(command + 1, strcspn(command + 1, (char[]){command[0], '\0'}));
    return g_strndup(command, strcspn(command, " \t"));
}

GPtrArray *
mca_unit_programs_list(McaTree *tree, const char *name, const char *key, GError **error)
{
    g_autofree char *text = read_unit(tree, name, error);
    if (text == NULL || !check_same_files(name, text, error) ||
        !check_same_libraries(tree, name, text, error))
        return NULL;

    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) commands = mca_unit_file_get_service(text, key);
    MCA_FOREACH (const char, command, commands) {
        g_autofree char *word = get_first_word(command);
        const char *program = word + strspn(word, COMMAND_PREFIXES);
        /* An extra that is allowed to fail. */
        if (commands->len > 1 && memchr(word, '-', program - word) != NULL)
            continue;
        if (strpbrk(program, "%\\\"'") != NULL)
            return mca_null(
                mca_fail(error, MCA_ERROR_HOST, "the program in %s= of %s needs expanding", key, name));
        g_ptr_array_add(programs, program[0] == '/' ? g_strdup(program) : find_on_path(tree, program));
    }
    if (commands->len > 0 && programs->len == 0)
        return mca_null(mca_fail(error, MCA_ERROR_HOST, "every %s= of %s may fail", key, name));
    return g_steal_pointer(&programs);
}

gboolean
mca_unit_lacks_reload(McaTree *tree, const char *name)
{
    /* An instance has its template's drop-ins too, which are not read. */
    gboolean plain = g_str_has_suffix(name, ".service") && strchr(name, '@') == NULL;
    g_autofree char *text = plain ? read_unit(tree, name, NULL) : NULL;
    g_autoptr(GPtrArray) commands = text != NULL ? mca_unit_file_get_service(text, "ExecReload") : NULL;

    return commands != NULL && commands->len == 0 && strstr(text, "notify-reload") == NULL;
}
