#include "policy/rpm/table.h"

#include "common/collections.h"
#include "common/config/os-spec.h"
#include "common/error.h"
#include "common/names.h"
#include "common/text.h"

#include <string.h>

/* rpm-ostree would take a leading dash for an option, and a name that ends in .rpm for a file. */
#define PACKAGE_FORM "\\A\\w[\\w.+-]{0,200}(?<!\\.rpm)\\??\\z"
#define GROUP_FORM "\\A(extensions|kernels)( (el|fc)[0-9]+)?\\z"

static void
entry_free(McaRpmEntry *entry)
{
    g_free(entry->name);
    g_ptr_array_unref(entry->required);
    g_ptr_array_unref(entry->optional);
    g_free(entry);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRpmEntry, entry_free)

static gboolean
add_package(McaRpmEntry *entry, const char *word, GError **error)
{
    if (!g_regex_match_simple(PACKAGE_FORM, word, G_REGEX_RAW, 0))
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "\"%s\" is not the name of a package; separate names with spaces", word);
    g_ptr_array_add(g_str_has_suffix(word, "?") ? entry->optional : entry->required,
                    g_strndup(word, strcspn(word, "?")));
    return TRUE;
}

static gboolean
set_entry(GHashTable *entries, const char *name, const char *value, GError **error)
{
    g_autoptr(McaRpmEntry) entry = g_new0(McaRpmEntry, 1);
    *entry = (McaRpmEntry){g_strdup(name), g_ptr_array_new_with_free_func(g_free),
                           g_ptr_array_new_with_free_func(g_free)};
    g_auto(GStrv) words = g_strsplit_set(value, " \t", -1);
    for (char **word = words; *word != NULL; word++)
        if (**word != '\0' && !add_package(entry, *word, error))
            return FALSE;
    if (entry->required->len == 0 && entry->optional->len > 0)
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "every package ends in ?; name one that does not");

    g_hash_table_remove(entries, name);
    if (entry->required->len > 0)
        g_hash_table_insert(entries, g_strdup(name), g_steal_pointer(&entry));
    return TRUE;
}

static gboolean
read_group(GHashTable *entries, GKeyFile *file, const char *group, GError **error)
{
    g_auto(GStrv) names = g_key_file_get_keys(file, group, NULL, NULL);
    for (char **name = names; name != NULL && *name != NULL; name++) {
        g_autofree char *value = g_key_file_get_value(file, group, *name, NULL);
        if (!set_entry(entries, *name, value, error))
            return mca_prefix_error(error, "[%s] %s", group, *name);
    }
    return TRUE;
}

static gboolean
read_groups(GHashTable *entries, GKeyFile *file, const char *kind, const char *release, GError **error)
{
    g_autofree char *special = g_strjoin(" ", kind, release, NULL);
    return read_group(entries, file, kind, error) && read_group(entries, file, special, error);
}

static gboolean
read_text(McaRpmTable *table, const char *text, const char *release, GError **error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    if (!g_key_file_load_from_data(file, text, strlen(text), G_KEY_FILE_NONE, error))
        return FALSE;

    g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);
    for (char **group = groups; *group != NULL; group++) {
        if (!g_regex_match_simple(GROUP_FORM, *group, G_REGEX_RAW, 0))
            return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                            "there is no group [%s]; write [extensions] or [kernels], or the like of "
                            "[kernels el10]",
                            *group);
        if (strchr(*group, ' ') != NULL)
            g_hash_table_add(table->releases, g_strdup(strchr(*group, ' ') + 1));
    }
    return read_groups(table->extensions, file, "extensions", release, error) &&
           read_groups(table->kernels, file, "kernels", release, error) &&
           (g_hash_table_contains(table->kernels, MCA_KERNEL_DEFAULT) ||
            mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                     "the kernel type default cannot be withdrawn; name the packages of the OS's kernel"));
}

static gboolean
read_override(McaRpmTable *table, McaTree *host, const char *release, GError **error)
{
    g_autoptr(McaInode) file = mca_tree_follow(host, MCA_RPM_TABLE_PATH, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL || file->type == MCA_INODE_ABSENT)
        return file != NULL;
    if (file->type != MCA_INODE_FILE)
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "it is %s; make it a file",
                        mca_inode_describe(file));
    g_autofree char *text = mca_text_decode(file->contents, error);
    return text != NULL && read_text(table, text, release, error);
}

McaRpmTable *
mca_rpm_table_load(McaTree *host, const char *release, GError **error)
{
    g_autoptr(McaRpmTable) table = g_new0(McaRpmTable, 1);
    table->extensions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)entry_free);
    table->kernels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)entry_free);
    table->releases = mca_names_new(NULL);

    g_autoptr(GError) cause = NULL;
    if (read_text(table, mca_rpm_default_table, release, &cause) &&
        (host == NULL || read_override(table, host, release, &cause)))
        return g_steal_pointer(&table);
    return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS, MCA_RPM_TABLE_PATH ": %s", cause->message));
}

static gboolean
requires_any(gpointer name, gpointer entry, gpointer packages)
{
    MCA_FOREACH (const char, package, ((McaRpmEntry *)entry)->required)
        if (g_hash_table_contains(packages, package))
            return TRUE;
    return FALSE;
}

gboolean
mca_rpm_table_mentions(const McaRpmTable *table, GHashTable *packages)
{
    return g_hash_table_find(table->extensions, requires_any, packages) != NULL;
}

void
mca_rpm_table_free(McaRpmTable *table)
{
    g_hash_table_unref(table->extensions);
    g_hash_table_unref(table->kernels);
    g_hash_table_unref(table->releases);
    g_free(table);
}
