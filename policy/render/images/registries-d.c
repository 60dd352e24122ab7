#include "policy/render/images/registries-d.h"

#include "common/collections.h"
#include "common/document/document.h"
#include "common/document/yaml-writer.h"
#include "common/image/attachments.h"
#include "policy/render/images/scope.h"
#include "policy/render/images/supplied.h"

#define OWN_FILE MCA_ATTACHMENTS_DIRECTORY "/sigstore-registries.yaml"

/* Adds to the map @places where @table has the images of @name. @value is the scope that asks for it. */
static void
add_places(json_t *places, const McaRegistry *table, const char *name, json_t *value)
{
    g_autofree char *own = mca_registry_rewrite(table, table->location, name);

    json_object_set(places, own, value);
    MCA_FOREACH (const McaMirror, mirror, table->mirrors) {
        g_autofree char *there = mca_registry_rewrite(table, mirror->location, name);
        if (json_object_size(places) <= MCA_MAX_ENTRIES)
            json_object_set(places, there, value);
    }
}

static json_t *
list_places(const McaImageRules *rules, const McaRegistries *tables)
{
    g_autoptr(json_t) scopes = json_object();
    const char *scope;
    json_t *value;

    MCA_FOREACH (const McaImagePolicy, policy, rules->policies)
        json_object_update_missing(scopes, policy->scopes);

    json_t *places = json_copy(scopes);
    json_object_foreach (scopes, scope, value) {
        g_autofree char *repository = mca_scope_get_repository(scope);
        const McaRegistry *table = mca_registries_match(tables, repository);
        if (table != NULL)
            add_places(places, table, repository, value);
    }
    MCA_FOREACH (const McaRegistry, table, tables->registries)
        if ((value = mca_scope_lookup(scopes, table->prefix)) != NULL)
            add_places(places, table, table->prefix, value);
    return places;
}

/* An object, unless it is refused. */
static json_t *
load(const McaEntry *entry, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *text = mca_supplied_read(entry, findings);
    g_autoptr(json_t) documents =
        text != NULL ? mca_document_parse(entry->contents, entry->path, NULL, &error) : NULL;
    json_t *root = json_array_get(documents, 0);
    json_t *scopes = mca_json_get(root, "docker");

    if ((root != NULL && !json_is_object(root)) || (scopes != NULL && !json_is_object(scopes)))
        mca_fail(&error, MCA_ERROR_INVALID_CONFIG, "it, or its key docker, is no mapping; make it one");
    if (error != NULL)
        return mca_null(mca_supplied_refuse(entry, error, findings));
    return root != NULL ? json_deep_copy(root) : json_object();
}

/* Container tools refuse every pull if two files have one scope. So what @entry has is taken out of @places.
 */
static void
leave_to_file(json_t *places, const McaEntry *entry, json_t *root, const McaReading *reading)
{
    const char *scope;
    json_t *section;

    json_object_foreach (mca_json_get(root, "docker"), scope, section) {
        json_t *value = json_object_get(places, scope);
        if (value != NULL && !json_is_true(json_object_get(section, MCA_ATTACHMENTS_SETTING)))
            mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
                               "spec.scopes: %s needs signatures from %s, whose settings are in %s; "
                               "add " MCA_ATTACHMENTS_SETTING ": true there",
                               json_string_value(value), scope, entry->where);
        json_object_del(places, scope);
    }
}

void
mca_registries_d_generate(McaGeneration *generation, const McaImageRules *rules, const McaRegistries *tables)
{
    if (rules->policies->len == 0)
        return;

    g_autoptr(json_t) places = list_places(rules, tables);
    g_autoptr(json_t) origins = json_array();
    g_autoptr(json_t) document = json_object();
    MCA_FOREACH (const McaImagePolicy, policy, rules->policies)
        json_array_append(origins, policy->object);
    json_array_extend(origins, rules->mirror_objects);
    if (json_object_size(places) > MCA_MAX_ENTRIES)
        mca_reading_refuse(
            generation->reading, MCA_ERROR_INVALID_CONFIG, json_array_get(origins, 0), NULL,
            "the policies' scopes are mirrored in more than %d places; use fewer, and wider ones",
            MCA_MAX_ENTRIES);

    MCA_FOREACH (const McaEntry, entry, generation->supplied->entries) {
        if (!mca_supplied_is_in(entry, MCA_ATTACHMENTS_DIRECTORY "/", ".yaml"))
            continue;
        gboolean is_own = g_str_equal(entry->path, OWN_FILE);
        const McaEntry *file = is_own ? mca_generation_find_base(generation, entry->path)
                                      : mca_generation_find_file(generation, entry->path);
        if (file == NULL)
            continue;

        g_autoptr(json_t) root = load(file, generation->reading->findings);
        leave_to_file(places, file, root, generation->reading);
        if (is_own)
            json_object_update(document, root);
    }
    if (json_object_size(places) == 0)
        return;

    g_autoptr(json_t) scopes = json_object();
    const char *scope;
    json_t *value;
    json_object_update(scopes, mca_json_get(document, "docker"));
    json_object_foreach (places, scope, value)
        json_object_set_new(scopes, scope, json_pack("{s:b}", MCA_ATTACHMENTS_SETTING, TRUE));
    json_object_set_new(document, "docker", mca_scope_sort(scopes));

    g_autofree char *text = mca_yaml_write(document);
    mca_generation_add_file(generation, OWN_FILE, text, origins);
}
