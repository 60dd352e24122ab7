#include "policy/rpm/layers.h"

#include "common/collections.h"

McaRpmLayers *
mca_rpm_layers_new(void)
{
    McaRpmLayers *layers = g_new0(McaRpmLayers, 1);
    *layers = (McaRpmLayers){mca_names_new(NULL), mca_names_new(NULL), mca_names_new(NULL)};
    return layers;
}

McaRpmLayers *
mca_rpm_layers_copy(const McaRpmLayers *layers)
{
    McaRpmLayers *copy = g_new0(McaRpmLayers, 1);
    *copy = (McaRpmLayers){mca_names_copy(layers->extensions), mca_names_copy(layers->kernel),
                           mca_names_copy(layers->removals)};
    return copy;
}

void
mca_rpm_layers_free(McaRpmLayers *layers)
{
    g_hash_table_unref(layers->extensions);
    g_hash_table_unref(layers->kernel);
    g_hash_table_unref(layers->removals);
    g_free(layers);
}

static void
add_each(GHashTable *names, const GPtrArray *more)
{
    MCA_FOREACH (const char, name, more)
        g_hash_table_add(names, g_strdup(name));
}

static void
add_supplied(GHashTable *names, const McaRpmEntry *entry, const McaRpmSupply *supply)
{
    add_each(names, entry->required);
    MCA_FOREACH (const char, name, entry->optional)
        if (mca_rpm_supply_has(supply, name))
            g_hash_table_add(names, g_strdup(name));
}

McaRpmLayers *
mca_rpm_layers_choose(const McaRpmSupply *supply, const McaOsSpec *spec)
{
    const McaRpmTable *table = supply->table;
    McaRpmLayers *layers = mca_rpm_layers_new();
    for (char **name = spec->extensions; *name != NULL; name++)
        add_supplied(layers->extensions, g_hash_table_lookup(table->extensions, *name), supply);
    if (g_str_equal(spec->kernel_type, MCA_KERNEL_DEFAULT))
        return layers;

    const McaRpmEntry *own = g_hash_table_lookup(table->kernels, MCA_KERNEL_DEFAULT);
    add_each(layers->removals, own->required);
    add_supplied(layers->kernel, g_hash_table_lookup(table->kernels, spec->kernel_type), supply);
    return layers;
}

McaRpmLayers *
mca_rpm_layers_outdated(const McaRpmLayers *present, const McaRpmLayers *wanted)
{
    McaRpmLayers *outdated = mca_rpm_layers_copy(present);
    mca_names_remove_all(outdated->extensions, wanted->extensions);
    mca_names_remove_all(outdated->kernel, wanted->kernel);
    if (g_hash_table_size(outdated->kernel) > 0)
        mca_names_add_all(outdated->kernel, present->kernel);
    else
        mca_names_remove_all(outdated->removals, wanted->removals);
    return outdated;
}

GHashTable *
mca_rpm_layers_foreign(const McaRpmLayers *ours, const McaRpmRequests *requests)
{
    GHashTable *foreign = mca_names_copy(requests->packages);
    mca_names_remove_all(foreign, ours->extensions);
    mca_names_remove_all(foreign, ours->kernel);
    return foreign;
}

/* Adds the packages of @entry, which may be NULL, if all that it requires are requested. */
static gboolean
add_requested(GHashTable *names, const McaRpmEntry *entry, GHashTable *requested)
{
    if (entry == NULL)
        return FALSE;
    MCA_FOREACH (const char, name, entry->required)
        if (!g_hash_table_contains(requested, name))
            return FALSE;
    add_each(names, entry->required);
    add_each(names, entry->optional);
    mca_names_keep_only(names, requested);
    return TRUE;
}

static void
add_prefixed(GHashTable *names, GHashTable *from, const char *prefix)
{
    g_autoptr(GPtrArray) all = mca_table_sorted_keys(from);
    MCA_FOREACH (const char, name, all)
        if (g_str_has_prefix(name, prefix))
            g_hash_table_add(names, g_strdup(name));
}

static void
recognize_kernel(const McaRpmTable *table, const McaRpmRequests *requests, McaRpmLayers *layers,
                 McaOsSpec *spec)
{
    static const char *const types[][2] = {{MCA_KERNEL_REALTIME, "kernel-rt-"},
                                           {MCA_KERNEL_64K_PAGES, "kernel-64k-"}};
    const McaRpmEntry *own = g_hash_table_lookup(table->kernels, MCA_KERNEL_DEFAULT);

    mca_string_set(&spec->kernel_type, MCA_KERNEL_DEFAULT);
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        if (!add_requested(layers->kernel, g_hash_table_lookup(table->kernels, types[i][0]),
                           requests->packages))
            continue;
        mca_string_set(&spec->kernel_type, types[i][0]);
        /* Such as kernel-rt-kvm, which older releases of machine-config-daemon layered too. */
        add_prefixed(layers->kernel, requests->packages, types[i][1]);
        add_each(layers->removals, own->required);
        mca_names_keep_only(layers->removals, requests->removals);
    }
}

McaRpmLayers *
mca_rpm_layers_recognize(const McaRpmTable *table, const McaRpmRequests *requests, const char *const *names,
                         McaOsSpec *spec)
{
    McaRpmLayers *layers = mca_rpm_layers_new();
    g_autoptr(GHashTable) present = mca_names_new(NULL);
    for (; *names != NULL; names++)
        if (add_requested(layers->extensions, g_hash_table_lookup(table->extensions, *names),
                          requests->packages))
            g_hash_table_add(present, g_strdup(*names));
    g_strfreev(spec->extensions);
    spec->extensions = mca_names_to_strv(present);
    recognize_kernel(table, requests, layers, spec);
    return layers;
}
