#include "policy/startup/loader.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/host/elf-file.h"
#include "common/host/tree-search.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/startup/library-search.h"

#include <elf.h>
#include <string.h>

#define MAX_OBJECTS 1024
#define MAX_SCRIPT_DEPTH 5    /* the kernel's */
#define MAX_SHEBANG_BYTES 256 /* likewise */

/* A program or library in the process. */
typedef struct Object {
    char *path;
    McaElf *elf;
    const struct Object *loaded_by; /* NULL for the program */
} Object;

typedef struct {
    McaTree *tree;
    const char *machine;
    GPtrArray *faults;
    GPtrArray *objects;     /* in the order of loading, the program first */
    GHashTable *by_name;    /* the objects under each name that they go by; NULL for a missing one */
    GPtrArray *directories; /* the system's, once they are known */
} Process;

static void
object_free(Object *object)
{
    g_free(object->path);
    mca_elf_free(object->elf);
    g_free(object);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Object, object_free)

static Object *
object_new(const char *path, McaElf *elf, const Object *loaded_by)
{
    Object *object = g_new(Object, 1);
    *object = (Object){g_strdup(path), elf, loaded_by};
    return object;
}

/* Returns TRUE, since the check itself has worked. */
G_GNUC_PRINTF(2, 3)
static gboolean
add_fault(const Process *process, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(process->faults, g_strdup_vprintf(format, arguments));
    va_end(arguments);
    return TRUE;
}

static void
add_object(const Process *process, const char *name, Object *object)
{
    g_ptr_array_add(process->objects, object);
    g_hash_table_insert(process->by_name, g_strdup(name), object);
    if (object->elf->soname != NULL && g_hash_table_lookup(process->by_name, object->elf->soname) == NULL)
        g_hash_table_insert(process->by_name, g_strdup(object->elf->soname), object);
}

/* The tree's own error for a large file would advise moving it away. */
static McaInode *
open_file(const Process *process, const char *path, GError **error)
{
    g_autoptr(McaInode) inode = mca_tree_open(process->tree, path, MCA_LOOKUP_METADATA, error);
    if (inode == NULL || inode->type != MCA_INODE_FILE)
        return g_steal_pointer(&inode);
    if (inode->size > MCA_MAX_FILE_BYTES)
        return mca_null(mca_fail(error, MCA_ERROR_HOST, "%s is too large to read", path));
    return mca_tree_open(process->tree, path, MCA_LOOKUP_CONTENTS, error);
}

/* Leaves *@library NULL if @path is nothing that @user could load. */
static gboolean
open_library(const Process *process, const Object *user, const char *path, Object **library, GError **error)
{
    g_autoptr(McaInode) inode = open_file(process, path, error);
    if (inode == NULL)
        return FALSE;
    g_autoptr(McaElf) elf = inode->contents != NULL ? mca_elf_parse(inode->contents) : NULL;
    if (elf != NULL && mca_elf_same_architecture(elf, user->elf))
        *library = object_new(path, g_steal_pointer(&elf), user);
    return TRUE;
}

/* For a library with no versions at all, the loader only warns. */
static gboolean
has_version(const Object *library, const char *name)
{
    GPtrArray *defined = library->elf->defined_versions;
    return defined->len == 0 || g_ptr_array_find_with_equal_func(defined, name, g_str_equal, NULL);
}

static gboolean
serves(const Object *library, const char *name, const Object *user)
{
    MCA_FOREACH (const McaElfVersion, version, user->elf->needed_versions)
        if (g_str_equal(version->library, name) && !has_version(library, version->name))
            return FALSE;
    return TRUE;
}

/* Which of several copies the loader takes depends on its cache and on the processor. So this takes the first
 * that serves @user, and only failing that the first of all. */
static gboolean
search(const Process *process, const Object *user, const char *name, const GPtrArray *directories,
       Object **found, GError **error)
{
    g_autoptr(Object) first = NULL;
    MCA_FOREACH (const char, directory, directories) {
        g_autoptr(GPtrArray) variants = g_ptr_array_new_with_free_func(g_free);
        g_autofree char *tuned = g_build_filename(directory, "glibc-hwcaps/*", NULL);
        g_ptr_array_add(variants, g_strdup(directory));
        if (!mca_tree_glob(process->tree, tuned, variants, error))
            return FALSE;

        MCA_FOREACH (const char, variant, variants) {
            g_autofree char *path = g_build_filename(variant, name, NULL);
            g_autoptr(Object) library = NULL;
            if (!open_library(process, user, path, &library, error))
                return FALSE;
            if (library != NULL && serves(library, name, user)) {
                *found = g_steal_pointer(&library);
                return TRUE;
            }
            if (first == NULL)
                first = g_steal_pointer(&library);
        }
    }
    *found = g_steal_pointer(&first);
    return TRUE;
}

static char *
expand_origin(const Object *owner, const char *text, GError **error)
{
    g_autofree char *origin = g_path_get_dirname(owner->path);
    g_autoptr(GString) path = g_string_new(text);
    g_string_replace(path, "${ORIGIN}", origin, 0);
    g_string_replace(path, "$ORIGIN", origin, 0);
    if (strchr(path->str, '$') != NULL)
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST, "only the loader can expand %s in %s", text, owner->path));
    return g_strdup(path->str);
}

/* Goes through @list, a search path of @owner or NULL, unless *@found is set already. */
static gboolean
search_own_path(const Process *process, const Object *user, const char *name, const Object *owner,
                const char *list, Object **found, GError **error)
{
    g_auto(GStrv) entries = g_strsplit(list != NULL ? list : "", ":", -1);
    for (char **entry = entries; *entry != NULL && *found == NULL; entry++) {
        char *directory = expand_origin(owner, *entry, error);
        if (directory == NULL)
            return FALSE;
        g_autoptr(GPtrArray) only = g_ptr_array_new_with_free_func(g_free);
        g_ptr_array_add(only, directory);
        if (!search(process, user, name, only, found, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean
find_library(const Process *process, const Object *user, const char *name, Object **found, GError **error)
{
    if (strchr(name, '/') != NULL) {
        g_autofree char *path = expand_origin(user, name, error);
        return path != NULL && open_library(process, user, path, found, error);
    }

    /* RPATH is inherited, and RUNPATH is not. A file that has both has only the latter. */
    const char *runpath = user->elf->runpath;
    for (const Object *owner = user; owner != NULL && runpath == NULL; owner = owner->loaded_by)
        if (owner->elf->runpath == NULL &&
            !search_own_path(process, user, name, owner, owner->elf->rpath, found, error))
            return FALSE;
    return search_own_path(process, user, name, user, runpath, found, error) &&
           (*found != NULL || search(process, user, name, process->directories, found, error));
}

static gboolean
load_library(const Process *process, const Object *user, const char *name, gboolean required, GError **error)
{
    if (g_hash_table_contains(process->by_name, name))
        return TRUE;
    if (g_hash_table_size(process->by_name) > MAX_OBJECTS)
        return mca_fail(error, MCA_ERROR_HOST, "it needs more than %d libraries", MAX_OBJECTS);

    Object *library = NULL;
    if (!find_library(process, user, name, &library, error))
        return FALSE;
    if (library != NULL) {
        add_object(process, name, library);
    } else if (required) {
        g_hash_table_insert(process->by_name, g_strdup(name), NULL);
        add_fault(process, "%s needs %s, which is missing or unusable", user->path, name);
    }
    return TRUE;
}

static gboolean
preload(const Process *process, const Object *program, GError **error)
{
    g_autofree char *text = mca_tree_open_text(process->tree, "/etc/ld.so.preload", error);
    if (text == NULL)
        return FALSE;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line != NULL; line++) {
        g_auto(GStrv) names = g_strsplit_set(g_strdelimit(*line, "#", '\0'), ": \t", -1);
        for (char **name = names; *name != NULL; name++)
            if (**name != '\0' && !load_library(process, program, *name, FALSE, error))
                return FALSE;
    }
    return TRUE;
}

static void
check_versions(const Process *process, const Object *user)
{
    MCA_FOREACH (const McaElfVersion, version, user->elf->needed_versions) {
        const Object *library = g_hash_table_lookup(process->by_name, version->library);
        if (library != NULL && !has_version(library, version->name))
            add_fault(process, "%s needs version %s, which %s lacks", user->path, version->name,
                      library->path);
    }
}

static gboolean
link_program(Process *process, const Object *program, GError **error)
{
    const char *path = program->elf->interpreter;
    Object *interpreter = NULL;
    if (!open_library(process, program, path, &interpreter, error))
        return FALSE;
    if (interpreter == NULL)
        return add_fault(process, "%s needs the loader %s, which is missing or unusable", program->path,
                         path);
    add_object(process, path, interpreter);
    if (!g_ptr_array_find_with_equal_func(interpreter->elf->defined_versions, "GLIBC_PRIVATE", g_str_equal,
                                          NULL))
        return mca_fail(error, MCA_ERROR_HOST, "its loader %s is not glibc's", path);

    process->directories = mca_library_search_get_directories(process->tree, error);
    if (process->directories == NULL || !preload(process, program, error))
        return FALSE;
    /* Breadth first, so the array grows on the way. */
    for (guint i = 0; i < process->objects->len; i++) {
        const Object *user = process->objects->pdata[i];
        MCA_FOREACH (const char, name, user->elf->needed)
            if (!load_library(process, user, name, TRUE, error))
                return FALSE;
        check_versions(process, user);
    }
    return TRUE;
}

static gboolean
runs_on(const McaElf *elf, const char *machine)
{
    static const struct {
        const char *name;
        guint native;
        guint older;
    } machines[] = {
        {"x86_64", EM_X86_64, EM_386},
        {"aarch64", EM_AARCH64, EM_ARM},
        {"ppc64le", EM_PPC64, EM_PPC},
        {"s390x", EM_S390, EM_S390},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(machines); i++)
        if (g_str_equal(machine, machines[i].name))
            return elf->machine == machines[i].native || elf->machine == machines[i].older;
    return TRUE;
}

static gboolean
start_binary(Process *process, const char *path, GBytes *contents, GError **error)
{
    g_autoptr(McaElf) elf = mca_elf_parse(contents);
    if (elf == NULL)
        return add_fault(process, "%s is damaged, or no program", path);
    if (!runs_on(elf, process->machine))
        return add_fault(process, "%s is built for another architecture than %s", path, process->machine);
    if (elf->interpreter == NULL)
        return TRUE;

    /* The program's $ORIGIN is where it really is. A library's is where it was found. */
    g_autofree char *real = mca_tree_resolve(process->tree, path, MCA_RESOLVE_TRUSTING, error);
    if (real == NULL)
        return FALSE;
    Object *program = object_new(real, g_steal_pointer(&elf), NULL);
    add_object(process, real, program);
    return link_program(process, program, error);
}

/* NULL unless @contents are a script. */
static char *
get_script_interpreter(GBytes *contents)
{
    g_autoptr(GBytes) head =
        g_bytes_new_from_bytes(contents, 0, MIN(g_bytes_get_size(contents), MAX_SHEBANG_BYTES));
    g_autofree char *text = mca_text_from_bytes(head);
    if (!g_str_has_prefix(text, "#!"))
        return NULL;
    const char *name = text + 2 + strspn(text + 2, " \t");
    return g_strndup(name, strcspn(name, " \t\n"));
}

static gboolean
start(Process *process, const char *path, guint depth, GError **error)
{
    g_autoptr(McaInode) file = open_file(process, path, error);
    if (file == NULL)
        return FALSE;
    if (file->contents == NULL)
        return add_fault(process, "the program %s is missing", path);
    if ((file->mode & 0111) == 0)
        return add_fault(process, "%s is not executable", path);

    g_autofree char *interpreter = get_script_interpreter(file->contents);
    if (interpreter == NULL)
        return start_binary(process, path, file->contents, error);
    if (depth > MAX_SCRIPT_DEPTH)
        return add_fault(process, "%s is one of too many scripts that interpret each other", path);
    return start(process, interpreter, depth + 1, error);
}

GPtrArray *
mca_loader_list_faults(McaTree *tree, const char *program, const char *machine, GError **error)
{
    g_autoptr(GPtrArray) faults = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) objects = g_ptr_array_new_with_free_func((GDestroyNotify)object_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Process process = {tree, machine, faults, objects, by_name};

    gboolean known = start(&process, program, 0, error);
    g_clear_pointer(&process.directories, g_ptr_array_unref);
    return known ? g_steal_pointer(&faults) : NULL;
}
