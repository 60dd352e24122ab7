#include "policy/render/explain.h"

#include "common/collections.h"
#include "common/config/kargs.h"
#include "common/secrets.h"
#include "policy/render/merge.h"

#include <string.h>

/* A part has the lists "from" and "overrides" of sources, the latest first. */
typedef struct {
    json_t *parts;
    json_t *by_key;
    const json_t *origins;
    const McaPlaces *places;
} Story;

static json_t *
add_part(const Story *story, const char *kind, const char *name)
{
    json_t *part = json_pack("{s:s, s:s, s:[], s:[]}", "kind", kind, "name", name, "from", "overrides");
    json_array_append_new(story->parts, part);
    return part;
}

static json_t *
add_source(const Story *story, json_t *part, const char *list, const json_t *value, const json_t *parent)
{
    json_t *source = mca_places_locate(story->places, value, parent);
    json_array_append_new(json_object_get(part, list), source);
    return source;
}

/* Since configs are gone through backwards, the first to name a part decides its kind. */
static json_t *
get_part(const Story *story, const char *group, const char *kind, const char *name)
{
    g_autofree char *key = g_strconcat(group, " ", name, NULL);
    json_t *found = json_object_get(story->by_key, key);

    if (found == NULL) {
        found = json_pack("{s:O, s:{}}", "part", add_part(story, kind, name), "taken");
        json_object_set_new(story->by_key, key, found);
    }
    return found;
}

static gboolean
is_field(const char *key)
{
    static const char *const others[] = {"path", "name", "dropins", "overwrite", NULL};
    return !g_strv_contains(others, key);
}

static void
add_fields(const Story *story, json_t *part, const char *list, const json_t *entry, const McaConfig *config,
           json_t *fields)
{
    json_object_set(add_source(story, part, list, entry, config->manifest), "fields", fields);
}

/* Entries merge field by field, so one can both give a part something and be overridden in the rest. */
static void
tell_entry(const Story *story, const char *group, const char *kind, const char *name, json_t *entry,
           const McaConfig *config)
{
    json_t *found = get_part(story, group, kind, name);
    json_t *part = json_object_get(found, "part");
    json_t *taken = json_object_get(found, "taken");
    gboolean latest = json_array_size(json_object_get(part, "from")) == 0;
    g_autoptr(json_t) kept = json_array();
    g_autoptr(json_t) lost = json_array();
    const char *key;
    size_t i;
    json_t *value;

    /* An entry of another type takes the path from all before it. */
    if (!g_str_equal(kind, mca_json_get_string(part, "kind")))
        json_object_set_new(found, "closed", json_true());
    gboolean closed = json_object_get(found, "closed") != NULL;

    json_object_foreach (entry, key, value) {
        if (is_field(key))
            json_array_append_new(closed || json_object_get(taken, key) != NULL ? lost : kept,
                                  json_string(key));
        if (!json_is_array(value))
            json_object_set_new(taken, key, json_true());
    }

    json_t *origins = latest && g_str_equal(kind, "file") ? json_object_get(story->origins, name) : NULL;
    json_array_foreach (origins, i, value)
        add_source(story, part, "from", value, NULL);
    if (origins == NULL && (latest || json_array_size(kept) > 0))
        add_fields(story, part, "from", entry, config, kept);
    if (closed || json_array_size(lost) > 0)
        add_fields(story, part, "overrides", entry, config, lost);
}

static void
tell_entries(const Story *story, const McaConfig *config)
{
    static const struct {
        const char *list, *key, *kind;
    } lists[] = {
        {"config.storage.directories", "path", "directory"},
        {"config.storage.files", "path", "file"},
        {"config.storage.links", "path", "link"},
        {"config.systemd.units", "name", "unit"},
        {"config.passwd.users", "name", "user"},
    };
    size_t i, k;
    json_t *entry, *dropin;

    for (gsize n = 0; n < G_N_ELEMENTS(lists); n++) {
        const char *group = g_str_equal(lists[n].key, "path") ? "path" : lists[n].kind;
        json_array_foreach (mca_json_get(config->spec, lists[n].list), i, entry) {
            const char *name = mca_json_get_string(entry, lists[n].key);
            tell_entry(story, group, lists[n].kind, name, entry, config);
            json_array_foreach (json_object_get(entry, "dropins"), k, dropin) {
                g_autofree char *path = g_strconcat(name, ".d/", mca_json_get_string(dropin, "name"), NULL);
                tell_entry(story, "dropin", "dropin", path, dropin, config);
            }
        }
    }
}

static void
tell_arguments(const Story *story, const McaConfig *config)
{
    size_t i;
    json_t *item;

    json_array_foreach (json_object_get(config->spec, "kernelArguments"), i, item) {
        g_auto(GStrv) arguments = mca_kargs_split(json_string_value(item), NULL);
        for (GStrv argument = arguments; *argument != NULL; argument++) {
            g_autofree char *hidden = g_strdup_printf("%.*s=...", (int)strcspn(*argument, "="), *argument);
            json_t *part =
                add_part(story, "kernelArgument", mca_text_may_be_secret(*argument) ? hidden : *argument);
            add_source(story, part, "from", item, config->manifest);
        }
    }
}

static void
tell_extensions(const Story *story, const McaConfig *config)
{
    size_t i;
    json_t *item;

    json_array_foreach (json_object_get(config->spec, "extensions"), i, item) {
        json_t *found = get_part(story, "extension", "extension", json_string_value(item));
        add_source(story, json_object_get(found, "part"), "from", item, config->manifest);
    }
}

static gboolean
sets(const McaConfig *config, const char *field)
{
    return g_str_equal(field, "kernelType") ? !g_str_equal(config->os->kernel_type, MCA_KERNEL_DEFAULT)
                                            : mca_merge_sets_image(config, field);
}

/* For a field of which the last value wins. @usual is the stream's, or NULL. */
static void
tell_choice(const Story *story, GPtrArray *inputs, const char *kind, const char *field, json_t *usual)
{
    g_autoptr(json_t) values = json_pack("[O*]", usual);
    json_t *part = NULL;

    MCA_FOREACH (const McaConfig, config, inputs)
        if (sets(config, field))
            json_array_append(values, json_object_get(config->spec, field));
    for (size_t i = json_array_size(values); i-- > 0;) {
        json_t *value = json_array_get(values, i);
        const char *list = part == NULL ? "from" : "overrides";
        if (part == NULL)
            part = add_part(story, kind, json_string_value(value));
        add_source(story, part, list, value, NULL);
    }
}

static void
tell_by_name(const Story *story, GPtrArray *inputs)
{
    g_autoptr(json_t) unsorted = json_array();
    g_autoptr(json_t) by_key = json_object();
    const Story backwards = {unsorted, by_key, story->origins, story->places};
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    const char *key;
    json_t *found;

    for (guint i = inputs->len; i-- > 0;) {
        tell_extensions(&backwards, inputs->pdata[i]);
        tell_entries(&backwards, inputs->pdata[i]);
    }
    json_object_foreach (by_key, key, found)
        g_ptr_array_add(keys, (gpointer)key);
    mca_strings_sort(keys);
    MCA_FOREACH (const char, sorted, keys)
        json_array_append(story->parts, json_object_get(json_object_get(by_key, sorted), "part"));
}

json_t *
mca_explain(GPtrArray *inputs, const json_t *origins, const McaOsChoice *choice, const McaPlaces *places)
{
    const Story story = {json_array(), NULL, origins, places};

    tell_choice(&story, inputs, "image", "osImageURL", choice != NULL ? choice->usual_image : NULL);
    tell_choice(&story, inputs, "extensionsImage", "baseOSExtensionsContainerImage",
                choice != NULL ? choice->usual_extensions_image : NULL);
    tell_choice(&story, inputs, "kernelType", "kernelType", NULL);
    MCA_FOREACH (const McaConfig, config, inputs)
        tell_arguments(&story, config);
    tell_by_name(&story, inputs);
    return story.parts;
}

void
mca_explain_layered_image(json_t *parts, const json_t *image, const McaPlaces *places)
{
    const Story story = {.parts = parts, .places = places};
    add_source(&story, add_part(&story, "layeredImage", json_string_value(image)), "from", image, NULL);
}
