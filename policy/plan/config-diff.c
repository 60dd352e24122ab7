#include "policy/plan/config-diff.h"

#include "common/collections.h"

/* Takes both. */
static void
add(GHashTable *parts, char *name, char *value)
{
    g_hash_table_insert(parts, name, value);
}

/* A config that has only @item tells what that means, with no second opinion on what counts. */
static char *
digest_alone(glong member, gpointer item)
{
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_autoptr(McaOsSpec) os = mca_os_spec_new();
    g_autoptr(GHashTable) install_only = g_hash_table_new(g_str_hash, g_str_equal);
    McaConfig alone = {.os = os, .entries = none, .units = none, .users = none, .install_only = install_only};

    g_ptr_array_add(one, item);
    G_STRUCT_MEMBER(GPtrArray *, &alone, member) = one;
    return mca_config_digest(&alone);
}

static void
add_os(GHashTable *parts, const McaOsSpec *os)
{
    add(parts, g_strdup("spec.osImageURL"), g_strdup(os->image));
    add(parts, g_strdup("spec.baseOSExtensionsContainerImage"), g_strdup(os->extensions_image));
    add(parts, g_strdup("spec.kernelType"), g_strdup(os->kernel_type));
    add(parts, g_strdup("spec.extensions"), g_strjoinv("\n", os->extensions));
    add(parts, g_strdup("spec.kernelArguments"), g_strjoinv("\n", os->kargs));
}

/* Each place in @config, to what stands there. */
static GHashTable *
list_parts(const McaConfig *config)
{
    GHashTable *parts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GPtrArray) install_only = mca_table_sorted_keys(config->install_only);

    add_os(parts, config->os);
    add(parts, g_strdup("spec.fips"), g_strdup(config->fips ? "true" : "false"));
    MCA_FOREACH (McaEntry, entry, config->entries)
        add(parts, g_strdup(entry->path), digest_alone(G_STRUCT_OFFSET(McaConfig, entries), entry));
    MCA_FOREACH (McaUnit, unit, config->units)
        add(parts, g_strconcat("unit ", unit->name, NULL),
            digest_alone(G_STRUCT_OFFSET(McaConfig, units), unit));
    MCA_FOREACH (McaUser, user, config->users)
        add(parts, g_strconcat("user ", user->name, NULL),
            digest_alone(G_STRUCT_OFFSET(McaConfig, users), user));
    MCA_FOREACH (const char, part, install_only)
        add(parts, g_strdup(part), g_strdup(g_hash_table_lookup(config->install_only, part)));
    return parts;
}

GStrv
mca_config_diff(const McaConfig *before, const McaConfig *after)
{
    g_autoptr(GHashTable) old = list_parts(before);
    g_autoptr(GHashTable) new = list_parts(after);
    g_autoptr(GPtrArray) old_names = mca_table_sorted_keys(old);
    g_autoptr(GPtrArray) new_names = mca_table_sorted_keys(new);
    GPtrArray *lines = g_ptr_array_new();

    MCA_FOREACH (const char, name, old_names)
        if (!g_hash_table_contains(new, name))
            g_ptr_array_add(lines, g_strconcat(name, " (removed)", NULL));
    MCA_FOREACH (const char, name, new_names)
        if (!g_hash_table_contains(old, name))
            g_ptr_array_add(lines, g_strconcat(name, " (added)", NULL));
        else if (g_strcmp0(g_hash_table_lookup(old, name), g_hash_table_lookup(new, name)) != 0)
            g_ptr_array_add(lines, g_strconcat(name, " (changed)", NULL));
    mca_strings_sort(lines);
    g_ptr_array_add(lines, NULL);
    return (GStrv)g_ptr_array_free(lines, FALSE);
}
