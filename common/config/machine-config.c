#include "common/config/machine-config.h"

#include "common/collections.h"
#include "common/config/ignition-entries.h"
#include "common/config/ignition.h"
#include "common/config/kargs.h"
#include "common/digest.h"
#include "common/document/document.h"
#include "common/image/image-ref.h"
#include "common/limits.h"
#include "common/text.h"

#include <stdlib.h>
#include <string.h>

static const McaField spec_fields[] = {
    {"config", MCA_FIELD_OBJECT},
    {"osImageURL", MCA_FIELD_STRING},
    {"baseOSExtensionsContainerImage", MCA_FIELD_STRING},
    {"kernelArguments", MCA_FIELD_STRINGS},
    {"extensions", MCA_FIELD_STRINGS},
    {"kernelType", MCA_FIELD_STRING},
    {"fips", MCA_FIELD_BOOLEAN},
    {NULL},
};

static const McaField manifest_fields[] = {
    {"apiVersion", MCA_FIELD_STRING},        {"kind", MCA_FIELD_STRING},   {"metadata", MCA_FIELD_OBJECT},
    {"spec", MCA_FIELD_OBJECT, spec_fields}, {"status", MCA_FIELD_OBJECT}, {NULL},
};

static GStrv
read_kargs(json_t *list, const McaReading *reading)
{
    g_autoptr(GStrvBuilder) kargs = g_strv_builder_new();
    gsize bytes = 0;
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        bytes += json_string_length(item) + strlen(" ");
        if (bytes > MCA_MAX_KARGS_BYTES) {
            mca_reading_refuse(
                reading, MCA_ERROR_INVALID_CONFIG, item, list,
                "spec.kernelArguments are longer than %zu KiB in all, which no kernel takes; remove some",
                MCA_MAX_KARGS_BYTES / MCA_KIB);
            break;
        }

        g_autoptr(GError) error = NULL;
        g_auto(GStrv) arguments = mca_kargs_split(json_string_value(item), &error);
        if (arguments == NULL)
            mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, item, list, "spec.kernelArguments[%zu]: %s",
                               i, error->message);

        for (guint k = 0; arguments != NULL && arguments[k] != NULL; k++) {
            if (g_str_has_prefix(arguments[k], "ostree=") || !mca_text_is_printable(arguments[k]))
                mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, item, list,
                                   "spec.kernelArguments[%zu]: ostree= and control characters would spoil "
                                   "the boot entry; remove it",
                                   i);
            g_strv_builder_add(kargs, arguments[k]);
        }
    }
    return g_strv_builder_end(kargs);
}

static GStrv
read_extensions(json_t *list, const McaReading *reading)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        const char *name = json_string_value(item);
        if (!g_ascii_isalnum(name[0]) || strlen(name) > MCA_MAX_NAME_BYTES ||
            name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.+")] != '\0')
            mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, item, list,
                               "spec.extensions[%zu]: \"%s\" is not a name; give one extension in each item",
                               i, name);
        g_hash_table_add(names, (gpointer)name);
    }

    if (g_hash_table_size(names) > MCA_MAX_EXTENSIONS) {
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, list, NULL,
                           "spec.extensions has more than %d names; remove some", MCA_MAX_EXTENSIONS);
        g_hash_table_remove_all(names);
    }

    g_autoptr(GPtrArray) sorted = mca_table_sorted_keys(names);
    g_ptr_array_add(sorted, NULL);
    return g_strdupv((GStrv)sorted->pdata);
}

/* A reference is shown everywhere, so one with a password gets no further than this. */
static char *
read_image(json_t *spec, const char *key, const McaReading *reading)
{
    const char *image = mca_json_get_string(spec, key);
    if (image != NULL && mca_image_ref_has_login(image))
        return mca_null(mca_reading_refuse(reading, MCA_ERROR_INVALID_IMAGE_REFERENCE,
                                           json_object_get(spec, key), spec,
                                           "spec.%s holds a login; put that in a pull secret instead", key));
    return g_strdup(image);
}

static McaOsSpec *
read_os(json_t *spec, const McaReading *reading)
{
    static const char *const kernel_types[] = {MCA_KERNEL_DEFAULT, MCA_KERNEL_REALTIME, MCA_KERNEL_64K_PAGES,
                                               NULL};
    const char *kernel_type = mca_json_get_string(spec, "kernelType");

    if (kernel_type != NULL && !g_strv_contains(kernel_types, kernel_type))
        kernel_type = mca_null(mca_reading_refuse(
            reading, MCA_ERROR_INVALID_CONFIG, json_object_get(spec, "kernelType"), spec,
            "spec.kernelType \"%s\" is unknown; write default, realtime or 64k-pages", kernel_type));

    McaOsSpec *os = g_new0(McaOsSpec, 1);
    os->image = read_image(spec, "osImageURL", reading);
    os->extensions_image = read_image(spec, "baseOSExtensionsContainerImage", reading);
    os->kernel_type = g_strdup(kernel_type != NULL ? kernel_type : MCA_KERNEL_DEFAULT);
    os->extensions = read_extensions(json_object_get(spec, "extensions"), reading);
    os->kargs = read_kargs(json_object_get(spec, "kernelArguments"), reading);
    return os;
}

/* Names go into log lines, annotations and systemd's status. NULL for one that is refused. */
static char *
read_name(json_t *parent, const char *key, const char *field, const McaReading *reading)
{
    const char *name = mca_json_get_string(parent, key);
    if (name != NULL && (strlen(name) > MCA_MAX_OBJECT_NAME_BYTES || !mca_text_is_printable(name)))
        return mca_null(
            mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, mca_json_get(parent, key), parent,
                               "%s is longer than %d bytes, or holds a control character; rename it", field,
                               MCA_MAX_OBJECT_NAME_BYTES));
    return g_strdup(name);
}

/* Aliases, escapes and merging can make a config that could not be read back from currentconfig. */
static gboolean
check_storable(json_t *manifest, const McaReading *reading)
{
    McaJsonSize size = mca_json_measure(manifest);
    if (size.bytes + MCA_MAX_OBJECT_NAME_BYTES < MCA_MAX_MANIFEST_BYTES &&
        size.values <= MCA_MAX_DOCUMENT_VALUES && size.depth <= MCA_MAX_DOCUMENT_DEPTH)
        return TRUE;
    return mca_reading_refuse(
        reading, MCA_ERROR_INVALID_CONFIG, manifest, NULL,
        "as JSON it has more than %zu MiB, %d values or %d levels; put large files in the OS image",
        MCA_MAX_MANIFEST_BYTES / MCA_MIB, MCA_MAX_DOCUMENT_VALUES, MCA_MAX_DOCUMENT_DEPTH);
}

/* The configs that were read share their limits. One that was merged from them has its own, and frees theirs
 * for the next rendering. Returns NULL for that one. */
static McaTally *
find_tally(McaPlaces *places, const json_t *manifest)
{
    McaTally *tally = mca_places_get_tally(places);
    if (tally == NULL || mca_places_have(places, manifest))
        return tally;

    tally->used[MCA_TALLY_CONFIGS] = 0;
    tally->inflated_bytes = 0;
    return NULL;
}

/* The message has no place, so that it is listed once. */
static gboolean
count_config(McaTally *tally, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    return tally == NULL || mca_tally_add(tally, MCA_TALLY_CONFIGS, 1, &error) ||
           mca_findings_add_error(findings, error);
}

static void
read_entries(McaConfig *config, json_t *ignition, McaTally *tally, const McaReading *reading)
{
    gsize budget = MCA_MAX_CONFIG_BYTES - (tally != NULL ? tally->inflated_bytes : 0);
    mca_ignition_read_entries(config, ignition, &budget, reading);
    if (tally != NULL)
        tally->inflated_bytes = MCA_MAX_CONFIG_BYTES - budget;
}

/* A refusal may repeat one that is there already, so this config's problems are counted on their own. */
static McaConfig *
read_config(json_t *manifest, gboolean is_new, const McaReading *outer)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    const McaReading *reading = &(McaReading){outer->places, findings};
    McaTally *tally = find_tally(outer->places, manifest);
    gboolean fits = count_config(tally, findings) && check_storable(manifest, reading);
    g_autoptr(json_t) filtered = mca_schema_filter(manifest_fields, 0, fits ? manifest : NULL, "", reading);
    g_autoptr(McaConfig) config = g_new0(McaConfig, 1);

    config->manifest = json_incref(manifest);
    config->where = mca_places_describe(reading->places, manifest, NULL);
    config->name = read_name(filtered, "metadata.name", "metadata.name", reading);
    if (config->name == NULL)
        config->name = g_strdup("unnamed");
    if (fits && mca_json_get_string(filtered, "metadata.name") == NULL)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, manifest, NULL,
                           "metadata.name is missing or not a string; give it a name, such as 50-chrony");

    json_t *spec = json_object_get(filtered, "spec");
    config->spec = spec = spec != NULL ? json_incref(spec) : json_object();
    config->fips = json_is_true(json_object_get(spec, "fips"));
    config->os = read_os(spec, reading);
    config->os->stream = read_name(mca_json_get(filtered, "metadata.annotations"), MCA_STREAM_ANNOTATION,
                                   "the stream's name", reading);
    config->image_where = mca_places_describe(reading->places, json_object_get(spec, "osImageURL"), manifest);
    config->extensions_image_where = mca_places_describe(
        reading->places, json_object_get(spec, "baseOSExtensionsContainerImage"), manifest);

    json_t *given = json_object_get(spec, "config");
    json_t *ignition = given != NULL ? mca_ignition_raise(given, "spec.config", reading) : NULL;
    if (ignition != NULL && is_new)
        mca_ignition_check(given, ignition, "spec.config", reading);
    if (ignition != NULL)
        json_object_set_new(spec, "config", ignition);
    else
        json_object_del(spec, "config");
    read_entries(config, ignition, tally, reading);

    mca_findings_add_all(outer->findings, findings);
    config->faulty = !mca_findings_ok(findings);
    return g_steal_pointer(&config);
}

McaConfig *
mca_config_new(json_t *manifest, const McaReading *outer)
{
    return read_config(manifest, TRUE, outer);
}

void
mca_config_free(McaConfig *config)
{
    g_free(config->where);
    g_free(config->name);
    mca_os_spec_free(config->os);
    g_free(config->image_where);
    g_free(config->extensions_image_where);
    g_ptr_array_unref(config->entries);
    g_ptr_array_unref(config->units);
    g_ptr_array_unref(config->users);
    g_hash_table_unref(config->install_only);
    json_decref(config->manifest);
    json_decref(config->spec);
    g_bytes_unref(config->text);
    g_free(config);
}

McaConfig *
mca_config_parse(GBytes *bytes, const char *file, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaPlaces) places = mca_places_new();
    g_autoptr(json_t) documents = mca_document_parse(bytes, file, places, &error);
    if (documents == NULL)
        return mca_null(mca_findings_add_error(findings, error));

    json_t *manifest = json_array_get(documents, 0);
    if (json_array_size(documents) != 1 || !json_is_object(manifest))
        return mca_null(mca_findings_refuse(findings, MCA_ERROR_INVALID_MANIFEST,
                                            "%s: not one MachineConfig; replace it with one", file));

    /* The API server's bookkeeping differs between two reads of one config. */
    json_object_del(json_object_get(manifest, "metadata"), "managedFields");
    json_object_del(json_object_get(manifest, "metadata"), "resourceVersion");
    return read_config(manifest, FALSE, &(McaReading){places, findings});
}

static gboolean
is_root(const McaOwner *owner)
{
    return owner->id <= 0 && (owner->name == NULL || g_str_equal(owner->name, "root"));
}

gboolean
mca_entry_is_roots(const McaEntry *entry)
{
    return is_root(&entry->user) && is_root(&entry->group);
}

static int
compare_with_entry(const void *path, const void *entry)
{
    return strcmp(path, (*(const McaEntry *const *)entry)->path);
}

const McaEntry *
mca_config_find_entry(const McaConfig *config, const char *path)
{
    const GPtrArray *entries = config->entries;
    const McaEntry *const *found =
        entries->len > 0 ? bsearch(path, entries->pdata, entries->len, sizeof(gpointer), compare_with_entry)
                         : NULL;
    return found != NULL ? *found : NULL;
}

static int
compare_with_unit(const void *name, const void *unit)
{
    return strcmp(name, (*(const McaUnit *const *)unit)->name);
}

const McaUnit *
mca_config_find_unit(const McaConfig *config, const char *name)
{
    const GPtrArray *units = config->units;
    const McaUnit *const *found =
        units->len > 0 ? bsearch(name, units->pdata, units->len, sizeof(gpointer), compare_with_unit) : NULL;
    return found != NULL ? *found : NULL;
}

GBytes *
mca_config_serialize(const McaConfig *config)
{
    return config->text != NULL ? g_bytes_ref(config->text) : mca_json_dump(config->manifest, JSON_COMPACT);
}

void
mca_config_seal(McaConfig *config)
{
    if (config->text != NULL)
        return;

    json_object_del(mca_json_get(config->spec, "config.storage"), "files");
    config->text = mca_config_serialize(config);
    g_autoptr(json_t) whole = config->manifest;
    config->manifest = json_pack("{s:O*}", "metadata", json_object_get(whole, "metadata"));
}

/* Each value goes in with its length, so that no two configs give the same bytes. NULL is -1. */
static void
add_number(McaDigest *digest, gint64 number)
{
    number = GINT64_TO_LE(number);
    mca_digest_update(digest, &number, sizeof number);
}

static void
add_string(McaDigest *digest, const char *text)
{
    add_number(digest, text != NULL ? (gint64)strlen(text) : -1);
    if (text != NULL)
        mca_digest_update(digest, text, strlen(text));
}

static void
add_strings(McaDigest *digest, GStrv strings)
{
    for (; *strings != NULL; strings++)
        add_string(digest, *strings);
    add_string(digest, NULL);
}

static void
add_bytes(McaDigest *digest, GBytes *bytes)
{
    add_number(digest, bytes != NULL ? (gint64)g_bytes_get_size(bytes) : -1);
    if (bytes != NULL)
        mca_digest_update(digest, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static void
add_entry(McaDigest *digest, const McaEntry *entry)
{
    add_string(digest, entry->path);
    add_number(digest, entry->type);
    add_number(digest, entry->mode == MCA_UNSET && entry->contents != NULL ? 0644 : entry->mode);
    add_number(digest, entry->user.id);
    add_string(digest, entry->user.name);
    add_number(digest, entry->group.id);
    add_string(digest, entry->group.name);
    add_bytes(digest, entry->contents);
    add_string(digest, entry->target);
}

static void
add_unit(McaDigest *digest, const McaUnit *unit)
{
    add_string(digest, unit->name);
    add_bytes(digest, unit->contents);
    add_number(digest, unit->enabled);
    add_number(digest, unit->mask);
    add_number(digest, unit->dropins->len);
    MCA_FOREACH (const McaDropin, dropin, unit->dropins) {
        add_string(digest, dropin->name);
        add_bytes(digest, dropin->contents);
    }
}

char *
mca_config_digest(const McaConfig *config)
{
    g_autoptr(McaDigest) digest = mca_digest_new("sha256");

    add_string(digest, config->os->image);
    add_string(digest, config->os->extensions_image);
    add_string(digest, config->os->stream);
    add_string(digest, config->os->kernel_type);
    add_strings(digest, config->os->extensions);
    add_strings(digest, config->os->kargs);
    add_number(digest, config->fips);

    add_number(digest, config->entries->len);
    MCA_FOREACH (const McaEntry, entry, config->entries)
        add_entry(digest, entry);
    add_number(digest, config->units->len);
    MCA_FOREACH (const McaUnit, unit, config->units)
        add_unit(digest, unit);
    add_number(digest, config->users->len);
    MCA_FOREACH (const McaUser, user, config->users) {
        add_string(digest, user->name);
        add_strings(digest, user->keys);
        add_string(digest, user->password_hash);
    }

    g_autoptr(GPtrArray) parts = mca_table_sorted_keys(config->install_only);
    MCA_FOREACH (const char, part, parts) {
        add_string(digest, part);
        add_string(digest, g_hash_table_lookup(config->install_only, part));
    }
    return mca_digest_finish(digest);
}
