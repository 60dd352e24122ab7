#include "common/names.h"

#include "common/collections.h"

GHashTable *
mca_names_new(const char *const *names)
{
    GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; names != NULL && *names != NULL; names++)
        g_hash_table_add(set, g_strdup(*names));
    return set;
}

GHashTable *
mca_names_copy(GHashTable *names)
{
    GHashTable *copy = mca_names_new(NULL);
    mca_names_add_all(copy, names);
    return copy;
}

GStrv
mca_names_to_strv(GHashTable *names)
{
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    g_autoptr(GPtrArray) sorted = mca_table_sorted_keys(names);
    MCA_FOREACH (const char, name, sorted)
        g_strv_builder_add(list, name);
    return g_strv_builder_end(list);
}

static void
add_to(gpointer name, gpointer value, gpointer names)
{
    g_hash_table_add(names, g_strdup(name));
}

static gboolean
is_in(gpointer name, gpointer value, gpointer names)
{
    return g_hash_table_contains(names, name);
}

static gboolean
is_not_in(gpointer name, gpointer value, gpointer names)
{
    return !g_hash_table_contains(names, name);
}

void
mca_names_add_all(GHashTable *names, GHashTable *more)
{
    g_hash_table_foreach(more, add_to, names);
}

void
mca_names_remove_all(GHashTable *names, GHashTable *others)
{
    g_hash_table_foreach_remove(names, is_in, others);
}

void
mca_names_keep_only(GHashTable *names, GHashTable *others)
{
    g_hash_table_foreach_remove(names, is_not_in, others);
}
