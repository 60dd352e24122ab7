#include "policy/render/generation.h"

#include "common/collections.h"

#include <string.h>

#define POOL_SELECTOR "spec.machineConfigPoolSelector"
#define USUAL_MODE 0644

const McaEntry *
mca_generation_find_file(const McaGeneration *generation, const char *path)
{
    MCA_FOREACH (const McaEntry, entry, generation->supplied->entries)
        if (entry->contents != NULL && g_str_equal(entry->path, path))
            return entry;
    return NULL;
}

void
mca_generation_add_file(McaGeneration *generation, const char *path, const char *text, json_t *origins)
{
    const McaEntry *earlier = mca_generation_find_file(generation, path);
    g_autofree char *encoded = g_base64_encode((const guchar *)text, strlen(text));
    json_t *file =
        json_pack("{s:s, s:i, s:b, s:{s:s+}}", "path", path, "mode",
                  earlier != NULL && earlier->mode != MCA_UNSET ? earlier->mode : USUAL_MODE, "overwrite",
                  TRUE, "contents", "source", "data:text/plain;charset=utf-8;base64,", encoded);

    mca_places_inherit(generation->reading->places, file, json_array_get(origins, 0));
    json_array_append_new(mca_json_get(generation->spec, "config.storage.files"), file);
    json_object_set_new(generation->origins, path, json_copy(origins));
}

void
mca_generation_add_argument(McaGeneration *generation, const char *argument, const json_t *origin)
{
    if (!g_strv_contains((const char *const *)generation->supplied->os->kargs, argument))
        json_array_append_new(json_object_get(generation->spec, "kernelArguments"),
                              mca_places_inherit(generation->reading->places, json_string(argument), origin));
}

json_t *
mca_generation_select(const McaGeneration *generation, McaObjectKind kind, const McaField *fields)
{
    const McaReading *reading = generation->reading;
    g_autoptr(GPtrArray) objects = mca_manifests_list(generation->manifests, kind, reading);
    json_t *found = NULL;

    MCA_FOREACH (json_t, object, objects) {
        g_autoptr(json_t) selector = mca_selector_read(object, POOL_SELECTOR, reading);
        if (json_object_size(selector) == 0) {
            json_decref(mca_object_read_spec(object, fields, reading));
            mca_reading_warn(reading, object, NULL,
                             "left out: " POOL_SELECTOR " is missing or empty, which selects no pool");
        } else if (!mca_selector_matches(selector, generation->pool->labels)) {
            mca_reading_warn(reading, object, NULL,
                             "left out: " POOL_SELECTOR " does not match the labels of pool %s",
                             generation->pool->name);
        } else if (found != NULL) {
            g_autofree char *place = mca_places_describe(reading->places, found, NULL);
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "it selects pool %s, and so does %s; a pool takes one, so join them",
                               generation->pool->name, place);
        } else {
            found = object;
        }
    }
    return found;
}
