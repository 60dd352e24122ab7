#include "policy/render/generation.h"

#include "common/collections.h"
#include "common/paths.h"

#include <string.h>

#define POOL_SELECTOR "spec.machineConfigPoolSelector"
#define USUAL_MODE 0644

char *
mca_generation_locate_target(const McaEntry *entry)
{
    if (entry == NULL || entry->target == NULL)
        return NULL;
    g_autofree char *parent = g_path_get_dirname(entry->path);
    return g_canonicalize_filename(entry->target, parent);
}

const McaEntry *
mca_generation_find_file(const McaGeneration *generation, const char *path)
{
    const McaEntry *entry = mca_config_find_entry(generation->supplied, path);

    for (guint hops = 0; entry != NULL && entry->target != NULL && hops < MCA_MAX_SYMLINK_HOPS; hops++) {
        g_autofree char *target = mca_generation_locate_target(entry);
        entry = mca_config_find_entry(generation->supplied, target);
    }
    return entry != NULL && entry->contents != NULL ? entry : NULL;
}

const McaEntry *
mca_generation_find_base(const McaGeneration *generation, const char *path)
{
    const McaEntry *entry = mca_config_find_entry(generation->supplied, path);
    const McaEntry *file = mca_generation_find_file(generation, path);

    if (file == NULL && entry != NULL && entry->target != NULL)
        mca_findings_refuse(
            generation->reading->findings, MCA_ERROR_INVALID_CONFIG,
            "%s: a generated file is built on what is there, but this leads to no file of the "
            "config; supply its target with contents, or remove it",
            entry->where);
    return file;
}

static gboolean
differs(GBytes *contents, const char *text)
{
    g_autoptr(GBytes) wanted = g_bytes_new_static(text, strlen(text));
    return contents != NULL && !g_bytes_equal(contents, wanted);
}

/* A file would not merge with a supplied unit or drop-in that puts something else at its @path, but conflict
 * with it. Returns the unit that overrides that with @text; NULL if there is none to override. */
static json_t *
make_overriding_unit(const McaGeneration *generation, const char *path, const char *text,
                     const json_t *origin)
{
    if (!g_str_has_prefix(path, MCA_UNITS_DIR "/"))
        return NULL;

    const char *below = path + strlen(MCA_UNITS_DIR "/");
    const McaUnit *unit = mca_config_find_unit(generation->supplied, below);
    if (unit != NULL && (unit->mask == MCA_CHOICE_YES || differs(unit->contents, text)))
        return json_pack("{s:s, s:s, s:b}", "name", unit->name, "contents", text, "mask", FALSE);

    const char *name = strrchr(path, '/') + 1;
    g_autofree char *directory = g_path_get_dirname(below);
    if (!g_str_has_suffix(directory, ".d"))
        return NULL;
    directory[strlen(directory) - strlen(".d")] = '\0';
    if ((unit = mca_config_find_unit(generation->supplied, directory)) == NULL)
        return NULL;

    MCA_FOREACH (const McaDropin, dropin, unit->dropins) {
        if (!g_str_equal(dropin->name, name) || !differs(dropin->contents, text))
            continue;
        json_t *ours = json_pack("{s:s, s:s}", "name", name, "contents", text);
        return json_pack("{s:s, s:[o]}", "name", unit->name, "dropins",
                         mca_places_inherit(generation->reading->places, ours, origin));
    }
    return NULL;
}

void
mca_generation_add_file(McaGeneration *generation, const char *path, const char *text, json_t *origins)
{
    const json_t *origin = json_array_get(origins, 0);
    json_t *unit = make_overriding_unit(generation, path, text, origin);
    if (unit != NULL) {
        json_array_append_new(mca_json_get(generation->spec, "config.systemd.units"),
                              mca_places_inherit(generation->reading->places, unit, origin));
        if (mca_config_find_entry(generation->supplied, path) == NULL)
            return;
    }

    const McaEntry *earlier = mca_generation_find_file(generation, path);
    g_autofree char *encoded = g_base64_encode((const guchar *)text, strlen(text));
    json_t *file =
        json_pack("{s:s, s:i, s:b, s:{s:s+}}", "path", path, "mode",
                  earlier != NULL && earlier->mode != MCA_UNSET ? earlier->mode : USUAL_MODE, "overwrite",
                  TRUE, "contents", "source", "data:text/plain;charset=utf-8;base64,", encoded);

    mca_places_inherit(generation->reading->places, file, origin);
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
