#include "policy/plan/irreconcilable.h"

#include "common/collections.h"
#include "common/names.h"
#include "common/text.h"
#include "policy/plan/installed.h"

#define MAX_DIFF_BYTES 4000

typedef struct {
    const char *name;
    const char *key;      /* the member that tells its items apart */
    const char *override; /* or NULL */
} StoragePart;

static const StoragePart storage_parts[] = {
    {"config.storage.disks", "device", "Disks"},
    {"config.storage.filesystems", "device", "FileSystems"},
    {"config.storage.luks", "name"},
    {"config.storage.raid", "name", "Raid"},
};

const char *
mca_irreconcilable_find_part(const char *override)
{
    for (gsize i = 0; i < G_N_ELEMENTS(storage_parts); i++)
        if (g_strcmp0(storage_parts[i].override, override) == 0)
            return storage_parts[i].name;
    return NULL;
}

static const char *
find_override(const char *part)
{
    for (gsize i = 0; i < G_N_ELEMENTS(storage_parts); i++)
        if (g_str_equal(storage_parts[i].name, part))
            return storage_parts[i].override;
    return NULL;
}

static gboolean
agree_on(const McaConfig *a, const McaConfig *b, const char *part)
{
    return g_strcmp0(g_hash_table_lookup(a->install_only, part),
                     g_hash_table_lookup(b->install_only, part)) == 0;
}

static void
check_fips(const McaConfig *config, const McaConfig *current, McaChoice kernel, McaFindings *findings)
{
    gboolean host = current != NULL ? current->fips : config->fips;
    if (kernel != MCA_CHOICE_UNSET)
        host = kernel == MCA_CHOICE_YES;

    if (config->fips != host)
        mca_findings_refuse(findings, MCA_ERROR_IRRECONCILABLE_CHANGE,
                            "%s: spec.fips is %s, but the host was installed with FIPS %s; set it back, or "
                            "install the host again",
                            config->where, config->fips ? "true" : "false", host ? "on" : "off");
}

static char *
describe_cure(const char *part)
{
    const char *override = find_override(part);

    if (override != NULL)
        return g_strdup_printf(
            "set it back, install the host again, or list %s in the MachineConfiguration's "
            "spec.irreconcilableValidationOverrides.storage to have it ignored",
            override);
    return g_strdup(g_str_equal(part, "config.kernelArguments") ? "use spec.kernelArguments"
                                                                : "set it back, or install the host again");
}

static void
judge_change(const McaTarget *target, const McaConfig *current, const char *part, McaTree *host,
             McaFindings *findings)
{
    const McaConfig *config = target->config;
    g_autoptr(McaConfig) installed = mca_installed_read(host, MCA_INSTALL_COPY, NULL);
    if (installed != NULL && agree_on(config, installed, part))
        return;

    /* To drop a part that has no override is the only way to be rid of it. A rollback takes back a change
     * that was never applied. */
    gboolean dropped = !g_hash_table_contains(config->install_only, part) && find_override(part) == NULL;
    gboolean overridden =
        g_ptr_array_find_with_equal_func(target->policy->overridden, part, g_str_equal, NULL);
    g_autofree char *cure = describe_cure(part);

    if (dropped || overridden || target->way_back != NULL)
        mca_findings_warn(findings, "%s: only Ignition applies %s, at install; its change is ignored%s",
                          config->where, part,
                          overridden ? ", as irreconcilableValidationOverrides allows" : "");
    else
        mca_findings_refuse(findings, MCA_ERROR_IRRECONCILABLE_CHANGE,
                            "%s: only Ignition applies %s, at install, and it differs from %s; %s",
                            config->where, part, current->name, cure);
}

void
mca_irreconcilable_check(const McaTarget *target, const McaConfig *current, const McaFacts *facts,
                         McaFindings *findings)
{
    const McaConfig *config = target->config;
    g_autoptr(GHashTable) names = mca_names_new(NULL);

    check_fips(config, current, facts->fips, findings);
    mca_names_add_all(names, config->install_only);
    if (current != NULL)
        mca_names_add_all(names, current->install_only);

    g_autoptr(GPtrArray) parts = mca_table_sorted_keys(names);
    MCA_FOREACH (const char, part, parts) {
        /* Without a current config there is no telling whether Ignition applied these. */
        if (current == NULL)
            mca_findings_warn(findings, "%s: only Ignition applies %s, at install; it is ignored here",
                              config->where, part);
        else if (!agree_on(config, current, part))
            judge_change(target, current, part, facts->tree, findings);
    }
}

/* From each item's name to the item. */
static json_t *
index_items(const McaConfig *config, const StoragePart *part)
{
    json_t *index = json_object();
    size_t i;
    json_t *item;

    json_array_foreach (mca_json_get(config->spec, part->name), i, item) {
        const char *name = mca_json_get_string(item, part->key);
        json_object_set(index, name != NULL ? name : "an item with no name", item);
    }
    return index;
}

/* Only the names of fields. A key file is a secret, and options may hold one. */
static void
describe_item(GString *text, const char *name, json_t *before, json_t *after)
{
    if (before == NULL || after == NULL) {
        g_string_append_printf(text, "; %s is %s", name, before == NULL ? "added" : "removed");
        return;
    }

    g_autoptr(json_t) both = json_copy(before);
    gboolean first = TRUE;
    const char *field;
    json_t *value;

    json_object_update(both, after);
    json_object_foreach (both, field, value) {
        if (json_equal(json_object_get(before, field), json_object_get(after, field)))
            continue;
        if (first)
            g_string_append_printf(text, "; %s differs in", name);
        g_string_append_printf(text, "%s %s", first ? "" : ",", field);
        first = FALSE;
    }
}

static char *
describe_part(const McaConfig *installed, const McaConfig *config, const StoragePart *part)
{
    g_autoptr(json_t) before = index_items(installed, part);
    g_autoptr(json_t) after = index_items(config, part);
    g_autoptr(json_t) both = json_copy(before);
    g_autoptr(GString) text = g_string_new(NULL);
    const char *name;
    json_t *item;

    json_object_update(both, after);
    json_object_foreach (both, name, item)
        describe_item(text, name, json_object_get(before, name), json_object_get(after, name));
    return mca_text_abridge(text->len > 0 ? text->str + strlen("; ") : "the order differs", MAX_DIFF_BYTES);
}

GPtrArray *
mca_irreconcilable_list(const McaConfig *config, McaTree *host)
{
    g_autoptr(McaConfig) installed = mca_installed_read(host, MCA_INSTALL_COPY, NULL);
    GPtrArray *differences = mca_storage_differences_new();

    for (gsize i = 0; installed != NULL && i < G_N_ELEMENTS(storage_parts); i++) {
        if (agree_on(installed, config, storage_parts[i].name))
            continue;
        g_autofree char *diff = describe_part(installed, config, &storage_parts[i]);
        g_autofree char *path = g_strconcat("spec.", storage_parts[i].name, NULL);
        mca_storage_differences_add(differences, path, diff);
    }
    return differences;
}
