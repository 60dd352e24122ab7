#include "policy/render/merge.h"

#include "common/collections.h"
#include "common/config/ignition.h"
#include "common/config/manifests.h"

#define GENERATED_ANNOTATION MCA_API_GROUP "/generated-by-controller-version"

/* Lists that share their keys: an entry in one of them takes an earlier config's out of the others. */
static const char *const rival_lists[][4] = {
    {"files", "directories", "links", NULL},
    {"shouldExist", "shouldNotExist", NULL},
};

static char *
get_key(const McaField *field, const json_t *item)
{
    if (json_is_string(item))
        return g_strdup(json_string_value(item));

    /* A partition with no number goes by its label. */
    const json_t *key = json_object_get(item, field->key);
    if (json_integer_value(key) != 0)
        return g_strdup_printf("#%" JSON_INTEGER_FORMAT, json_integer_value(key));
    const char *text = json_string_value(json_is_string(key) ? key : json_object_get(item, "label"));
    return g_strdup(text != NULL ? text : "");
}

/* From each key in @list to its index plus one. */
static GHashTable *
index_list(const McaField *field, const json_t *list)
{
    GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        g_hash_table_insert(index, get_key(field, item), GSIZE_TO_POINTER(i + 1));
    return index;
}

static void
remove_from_rivals(json_t *parent, const McaField *field, const json_t *list)
{
    for (gsize k = 0; k < G_N_ELEMENTS(rival_lists); k++) {
        if (!g_strv_contains(rival_lists[k], field->name))
            continue;

        g_autoptr(GHashTable) taken = index_list(field, list);
        for (const char *const *rival = rival_lists[k]; *rival != NULL; rival++) {
            if (g_str_equal(*rival, field->name) || json_object_get(parent, *rival) == NULL)
                continue;
            g_autoptr(json_t) kept = json_array();
            size_t i;
            json_t *item;
            json_array_foreach (json_object_get(parent, *rival), i, item) {
                g_autofree char *key = get_key(field, item);
                if (!g_hash_table_contains(taken, key))
                    json_array_append(kept, item);
            }
            if (json_array_size(kept) > 0)
                json_object_set(parent, *rival, kept);
            else
                json_object_del(parent, *rival);
        }
    }
}

/* @list without the items that @later erases from @earlier. */
static json_t *
without_erased(const McaField *field, const json_t *list, const json_t *earlier, const json_t *later)
{
    g_autoptr(GHashTable) before = index_list(field, earlier);
    g_autoptr(GHashTable) after = index_list(field, later);
    json_t *kept = json_array();
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        g_autofree char *key = get_key(field, item);
        gsize position = GPOINTER_TO_SIZE(g_hash_table_lookup(after, key));
        if (position == 0 || json_object_size(json_array_get(later, position - 1)) > 1 ||
            !g_hash_table_contains(before, key))
            json_array_append(kept, item);
    }
    return kept;
}

/* @result is our own, and was made from @earlier and @later. Returns it. */
static json_t *
erase(const McaField *fields, json_t *result, const json_t *earlier, const json_t *later)
{
    for (const McaField *field = fields; field != NULL && field->name != NULL; field++) {
        const char *name = field->name;
        if (field->merge != MCA_MERGE_ERASING || json_object_get(later, name) == NULL)
            continue;

        g_autoptr(json_t) kept = without_erased(field, json_object_get(result, name),
                                                json_object_get(earlier, name), json_object_get(later, name));
        if (json_array_size(kept) > 0)
            json_object_set(result, name, kept);
        else
            json_object_del(result, name);
    }
    return result;
}

static json_t *merge_objects(const McaField *fields, json_t *earlier, json_t *later, McaPlaces *places);

static json_t *
merge_lists(const McaField *field, json_t *earlier, json_t *later, McaPlaces *places)
{
    json_t *result = earlier != NULL ? json_copy(earlier) : json_array();
    if (field->merge == MCA_MERGE_APPEND) {
        json_array_extend(result, later);
        return result;
    }

    g_autoptr(GHashTable) index = index_list(field, result);
    size_t i;
    json_t *item;
    json_array_foreach (later, i, item) {
        g_autofree char *key = get_key(field, item);
        gsize position = GPOINTER_TO_SIZE(g_hash_table_lookup(index, key));
        if (position == 0) {
            json_array_append(result, item);
            g_hash_table_insert(index, g_steal_pointer(&key), GSIZE_TO_POINTER(json_array_size(result)));
        } else if (json_is_object(item)) {
            json_array_set_new(
                result, position - 1,
                merge_objects(field->members, json_array_get(result, position - 1), item, places));
        }
    }
    return result;
}

static json_t *
merge_values(const McaField *field, json_t *earlier, json_t *later, McaPlaces *places)
{
    if (field != NULL && json_is_array(later))
        return merge_lists(field, earlier, later, places);
    if (field == NULL || earlier == NULL || !json_is_object(later))
        return json_incref(later);
    if (field->merge != MCA_MERGE_WHOLE)
        return merge_objects(field->members, earlier, later, places);
    if (field->key != NULL && json_object_get(later, field->key) == NULL)
        return json_incref(earlier);
    return erase(field->members, mca_places_inherit(places, json_copy(later), later), earlier, later);
}

/* Neither input changes, though the result shares values with both. */
static json_t *
merge_objects(const McaField *fields, json_t *earlier, json_t *later, McaPlaces *places)
{
    json_t *result = mca_places_inherit(places, json_copy(earlier), later);
    const char *name;
    json_t *value;

    json_object_foreach (later, name, value) {
        const McaField *field =
            fields != NULL ? mca_schema_find(fields, MCA_IGNITION_SCHEMA_VERSION, name) : NULL;
        if (field != NULL && json_is_array(value))
            remove_from_rivals(result, field, value);
        json_object_set_new(result, name, merge_values(field, json_object_get(result, name), value, places));
    }
    return erase(fields, result, earlier, later);
}

/* So that Ignition, given the result, replaces a file as we do. It refuses that for a file with no source. */
static void
default_to_overwrite(json_t *ignition)
{
    size_t i;
    json_t *file;

    json_array_foreach (mca_json_get(ignition, "storage.files"), i, file)
        if (json_object_get(file, "overwrite") == NULL && mca_json_get(file, "contents.source") != NULL)
            json_object_set_new(file, "overwrite", json_true());
}

gboolean
mca_merge_sets_image(const McaConfig *config, const char *field)
{
    /* A generated config holds the images of the release that generated it, which are nobody's choice. */
    return mca_object_get_annotation(config->manifest, GENERATED_ANNOTATION) == NULL &&
           mca_json_get_string(config->spec, field) != NULL;
}

static void
take_image(json_t *spec, const McaConfig *config, const char *field)
{
    if (mca_merge_sets_image(config, field))
        json_object_set(spec, field, json_object_get(config->spec, field));
}

json_t *
mca_merge_configs(GPtrArray *configs, McaPlaces *places)
{
    json_t *spec =
        json_pack("{s:s, s:s, s:s, s:[], s:[], s:b, s:{s:{s:s}}}", "osImageURL", "",
                  "baseOSExtensionsContainerImage", "", "kernelType", MCA_KERNEL_DEFAULT, "kernelArguments",
                  "extensions", "fips", FALSE, "config", "ignition", "version", MCA_IGNITION_VERSION);

    MCA_FOREACH (const McaConfig, config, configs) {
        json_t *ignition = json_object_get(config->spec, "config");
        if (ignition != NULL)
            json_object_set_new(
                spec, "config",
                merge_objects(mca_ignition_schema(), json_object_get(spec, "config"), ignition, places));

        take_image(spec, config, "osImageURL");
        take_image(spec, config, "baseOSExtensionsContainerImage");
        json_array_extend(json_object_get(spec, "kernelArguments"),
                          json_object_get(config->spec, "kernelArguments"));
        json_array_extend(json_object_get(spec, "extensions"), json_object_get(config->spec, "extensions"));
        if (config->fips)
            json_object_set_new(spec, "fips", json_true());
        if (!g_str_equal(config->os->kernel_type, MCA_KERNEL_DEFAULT))
            json_object_set(spec, "kernelType", json_object_get(config->spec, "kernelType"));
    }
    default_to_overwrite(json_object_get(spec, "config"));
    return spec;
}
