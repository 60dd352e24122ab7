#include "policy/render/images/registries-conf.h"

#include "common/collections.h"
#include "common/document/toml.h"
#include "policy/render/images/scope.h"
#include "policy/render/images/supplied.h"

#define DROPINS_DIR MCA_REGISTRIES_CONF ".d/"
#define SEARCH_DROPIN DROPINS_DIR "01-image-searchRegistries.conf"

/* Names have been checked, and need no escapes. */
static void
write_mirrors(GString *text, const McaImageRules *rules, json_t *source, const char *use, const char *rest)
{
    size_t i;
    json_t *mirror;

    json_array_foreach (json_object_get(source, use), i, mirror) {
        g_autofree char *location = g_strconcat(json_string_value(mirror), rest, NULL);
        g_string_append_printf(text, "\n  [[registry.mirror]]\n    location = \"%s\"\n", location);
        if (mca_scope_find(rules->insecure, location) != NULL)
            g_string_append(text, "    insecure = true\n");
        g_string_append_printf(text, "    pull-from-mirror = \"%s\"\n", use);
    }
}

/* Only the narrowest table counts, so each repeats what the names around it have. */
static char *
write_table(const McaImageRules *rules, const char *name)
{
    GString *text = g_string_new("\n[[registry]]\n");
    const char *source_name = mca_scope_find(rules->sources, name);
    json_t *source = mca_scope_lookup(rules->sources, name);

    if (name[0] == '*')
        g_string_append_printf(text, "  prefix = \"%s\"\n", name);
    else
        g_string_append_printf(text, "  prefix = \"\"\n  location = \"%s\"\n", name);
    if (mca_scope_find(rules->insecure, name) != NULL)
        g_string_append(text, "  insecure = true\n");
    if (json_is_true(json_object_get(source, "blocked")) || mca_scope_find(rules->blocked, name) != NULL)
        g_string_append(text, "  blocked = true\n");
    if (source != NULL) {
        write_mirrors(text, rules, source, "digest-only", mca_scope_get_rest(name, source_name));
        write_mirrors(text, rules, source, "tag-only", mca_scope_get_rest(name, source_name));
    }
    return g_string_free(text, FALSE);
}

/* A map of the names that get a table, in order. */
static json_t *
list_names(const McaImageRules *rules)
{
    json_t *names = json_object();
    const char *name;
    json_t *source;

    json_object_foreach (rules->sources, name, source)
        json_object_set(names, name, json_object_get(source, "source"));
    json_object_update_missing(names, rules->blocked);
    json_object_update_missing(names, rules->insecure);
    return names;
}

static gboolean
says_the_same(const McaImageRules *rules, const McaRegistry *theirs)
{
    g_autofree char *text = write_table(rules, theirs->prefix);
    g_autoptr(McaRegistries) parsed = mca_registries_parse(text, NULL);
    const McaRegistry *ours = parsed != NULL ? parsed->registries->pdata[0] : NULL;

    if (ours == NULL || !g_str_equal(ours->location, theirs->location) ||
        ours->insecure != theirs->insecure || ours->blocked != theirs->blocked ||
        ours->mirrors->len != theirs->mirrors->len)
        return FALSE;
    for (guint i = 0; i < ours->mirrors->len; i++) {
        const McaMirror *a = ours->mirrors->pdata[i];
        const McaMirror *b = theirs->mirrors->pdata[i];
        if (!g_str_equal(a->location, b->location) || a->insecure != b->insecure || a->use != b->use)
            return FALSE;
    }
    return TRUE;
}

static void
refuse_overlap(const json_t *value, const char *prefix, const McaEntry *entry, const McaReading *reading)
{
    mca_reading_refuse(
        reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
        "%s overlaps the [[registry]] %s of %s, and one would hide the other; set both in objects, or "
        "both in the file",
        json_string_value(value), prefix, entry->where);
}

/* Returns the tables of the supplied file @entry; NULL if it has been refused. */
static McaRegistries *
read_supplied(const McaEntry *entry, gboolean is_main, const McaImageRules *rules, json_t *names,
              const McaReading *reading)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *text = mca_supplied_read(entry, reading->findings);
    McaRegistries *tables = text != NULL ? mca_registries_parse(text, &error) : NULL;
    if (tables == NULL)
        return mca_null(error != NULL && mca_supplied_refuse(entry, error, reading->findings));

    g_autoptr(json_t) root = mca_toml_parse(text, NULL);
    if (json_object_get(root, "registries") != NULL && json_object_size(names) > 0 && is_main)
        mca_findings_refuse(
            reading->findings, MCA_ERROR_INVALID_CONFIG,
            "%s: [registries.*] is the first format, which has no mirrors; write [[registry]] tables",
            entry->where);

    g_autoptr(json_t) foreign = json_object();
    MCA_FOREACH (const McaRegistry, table, tables->registries) {
        json_t *wider = mca_scope_lookup(names, table->prefix);
        if (wider == NULL)
            json_object_set_new(foreign, table->prefix, json_true());
        else if (json_object_get(names, table->prefix) == NULL || !says_the_same(rules, table))
            refuse_overlap(wider, table->prefix, entry, reading);
    }

    const char *name;
    json_t *value;
    json_object_foreach (names, name, value)
        if (mca_scope_find(foreign, name) != NULL)
            refuse_overlap(value, mca_scope_find(foreign, name), entry, reading);
    return tables;
}

static void
add_search_dropin(McaGeneration *generation, const McaImageRules *rules)
{
    g_autoptr(GString) text = g_string_new("unqualified-search-registries = [");
    g_autoptr(json_t) origins = json_pack("[O]", rules->image);
    const McaEntry *supplied = mca_generation_find_file(generation, SEARCH_DROPIN);
    const char *name;
    json_t *value;

    json_object_foreach (rules->search, name, value)
        g_string_append_printf(text, "%s\"%s\"", g_str_has_suffix(text->str, "[") ? "" : ", ", name);
    g_string_append(text, "]\n");
    if (supplied != NULL)
        mca_reading_warn(generation->reading, rules->image, NULL,
                         "spec.registrySources.containerRuntimeSearchRegistries replaces %s",
                         supplied->where);
    mca_generation_add_file(generation, SEARCH_DROPIN, text->str, origins);
}

/* Returns the tables of the main file as it will be; NULL if it is refused. */
static McaRegistries *
add_tables(McaGeneration *generation, const McaImageRules *rules, json_t *names)
{
    const McaReading *reading = generation->reading;
    const McaEntry *entry = json_object_size(names) > 0
                                ? mca_generation_find_base(generation, MCA_REGISTRIES_CONF)
                                : mca_generation_find_file(generation, MCA_REGISTRIES_CONF);
    g_autoptr(McaRegistries) supplied =
        entry != NULL ? read_supplied(entry, TRUE, rules, names, reading) : mca_registries_parse("", NULL);
    if (supplied == NULL || json_object_size(names) == 0)
        return g_steal_pointer(&supplied);

    g_autofree char *start = entry != NULL ? mca_supplied_read(entry, reading->findings) : NULL;
    g_autoptr(GString) text = g_string_new(start);
    const char *name;
    json_t *value;
    json_object_foreach (names, name, value) {
        g_autofree char *table = mca_registries_get(supplied, name) == NULL ? write_table(rules, name) : NULL;
        if (table != NULL)
            g_string_append(text, table + (text->len == 0));
        if (text->len > MCA_MAX_IMAGE_POLICY_BYTES)
            return mca_null(mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
                                               "registries.conf exceeds %zu MiB here; use fewer mirrors",
                                               MCA_MAX_IMAGE_POLICY_BYTES / MCA_MIB));
    }

    g_autoptr(json_t) origins = json_copy(rules->mirror_objects);
    if (json_object_size(rules->blocked) + json_object_size(rules->insecure) > 0)
        json_array_append(origins, rules->image);
    mca_generation_add_file(generation, MCA_REGISTRIES_CONF, text->str, origins);

    /* Such as a list registry = [...], to which no table can be added. */
    g_autoptr(GError) error = NULL;
    McaRegistries *tables = mca_registries_parse(text->str, &error);
    if (tables == NULL && entry != NULL)
        mca_supplied_refuse(entry, error, reading->findings);
    return tables;
}

McaRegistries *
mca_registries_conf_generate(McaGeneration *generation, const McaImageRules *rules)
{
    g_autoptr(json_t) names = list_names(rules);

    if (json_object_size(rules->search) > 0)
        add_search_dropin(generation, rules);
    /* With nothing to build, the supplied files are not ours to judge. */
    if (json_object_size(names) + rules->policies->len == 0)
        return mca_registries_parse("", NULL);

    McaRegistries *tables = add_tables(generation, rules, names);
    if (tables == NULL)
        tables = mca_registries_parse("", NULL);
    MCA_FOREACH (const McaEntry, entry, generation->supplied->entries) {
        const McaEntry *file = mca_supplied_is_in(entry, DROPINS_DIR, ".conf")
                                   ? mca_generation_find_file(generation, entry->path)
                                   : NULL;
        g_autoptr(McaRegistries) dropin =
            file != NULL ? read_supplied(file, FALSE, rules, names, generation->reading) : NULL;
        if (dropin != NULL)
            mca_registries_take_tables(tables, dropin);
    }
    return tables;
}
