#include "common/config/manifests.h"

#include "common/collections.h"
#include "common/config/machine-config.h"
#include "common/document/document.h"
#include "common/document/template.h"
#include "common/spelling.h"

#include <string.h>

#define LABEL_VALUE_PATTERN "\\A([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?\\z"
#define RELEASE_TAG "machine-config-operator"
#define OS_IMAGES_CONFIG_MAP "machine-config-osimageurl"

McaManifests *
mca_manifests_new(void)
{
    McaManifests *manifests = g_new(McaManifests, 1);
    manifests->places = mca_places_new();
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        manifests->objects[kind] = json_array();
    return manifests;
}

void
mca_manifests_free(McaManifests *manifests)
{
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        json_decref(manifests->objects[kind]);
    mca_places_free(manifests->places);
    g_free(manifests);
}

/* Taken as it stands, a role of "${ROLE}" would leave the config out, and so remove all that it wrote. */
static gboolean
check_filled_in(json_t *object, const McaReading *reading)
{
    const char *key;
    json_t *value = mca_template_find(object, &key);
    if (value != NULL)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, value, object, "%s " MCA_TEMPLATE_FAULT, key);
    return value == NULL;
}

/* The same goes for "$ROLE" and "<node_role>", which no cluster would accept either. */
static gboolean
check_role(json_t *object, const McaReading *reading)
{
    json_t *role = json_object_get(mca_json_get(object, "metadata.labels"), MCA_ROLE_LABEL);
    if (!json_is_string(role) ||
        g_regex_match_simple(LABEL_VALUE_PATTERN, json_string_value(role), G_REGEX_RAW, 0))
        return TRUE;
    return mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, role, object,
                              "the role \"%s\" is no valid label value, and may be an unfilled template; "
                              "write a pool's name, such as worker",
                              json_string_value(role));
}

static void
add_ignition(McaManifests *manifests, json_t *ignition, const char *file, size_t index,
             const McaReading *reading)
{
    if (!check_filled_in(ignition, reading))
        return;

    g_autofree char *base = g_filename_display_basename(file);
    char *dot = strrchr(base, '.');
    if (dot != NULL && dot != base)
        *dot = '\0';

    g_autofree char *name = index == 0 ? g_strdup(base) : g_strdup_printf("%s-%03zu", base, index + 1);
    g_autofree char *object = g_strconcat("Ignition config ", name, NULL);
    json_t *config = json_pack("{s:s, s:s, s:{s:s}, s:{s:O}}", "apiVersion", MCA_API_GROUP "/v1", "kind",
                               "MachineConfig", "metadata", "name", name, "spec", "config", ignition);
    mca_places_name_object(manifests->places, ignition, object);
    json_array_append_new(manifests->objects[MCA_OBJECT_MACHINE_CONFIG],
                          mca_places_inherit(manifests->places, config, ignition));
}

static gboolean
has_tag(const json_t *image_stream, const char *name)
{
    size_t i;
    json_t *tag;

    json_array_foreach (mca_json_get(image_stream, "spec.tags"), i, tag)
        if (g_strcmp0(mca_json_get_string(tag, "name"), name) == 0)
            return TRUE;
    return FALSE;
}

/* Skipping a MachineConfig whose kind is misspelt would remove all that it wrote. */
static gboolean
is_surely_misspelt(const char *kind, const char *version)
{
    static const char *const unread[] = {"InternalReleaseImage", "MachineConfigNode", NULL};

    if (version == NULL)
        return g_ascii_strcasecmp(kind, "MachineConfig") == 0;
    return g_str_has_prefix(version, MCA_API_GROUP "/") && !g_strv_contains(unread, kind);
}

static void
report_unknown_kind(json_t *object, const char *name, const char *version, const McaReading *reading)
{
    McaSpelling spelling = {name};
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        mca_spelling_offer(&spelling, mca_kind_get_info(kind)->name);

    if (is_surely_misspelt(name, version))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, json_object_get(object, "kind"), object,
                           "there is no such kind; write %s",
                           spelling.meant != NULL ? spelling.meant : "MachineConfig, or another that exists");
    else if (spelling.meant != NULL)
        mca_reading_warn(reading, object, NULL, "skipped; this kind is not read; did you mean %s?",
                         spelling.meant);
    else
        mca_reading_warn(reading, object, NULL, "skipped; this kind is not read");
}

/* Names such as Node and Image are common, so an object of another API group may well be someone else's. */
static void
report_unknown_version(json_t *object, McaObjectKind kind, const char *version, const McaReading *reading)
{
    g_autofree char *known = mca_kind_format_version(kind);

    if (kind == MCA_OBJECT_MACHINE_CONFIG || kind == MCA_OBJECT_POOL || kind == MCA_OBJECT_OS_IMAGE_STREAM)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, json_object_get(object, "apiVersion"), object,
                           "apiVersion is %s; write %s", version, known);
    else
        mca_reading_warn(reading, object, NULL, "skipped; apiVersion %s is not read; did you mean %s?",
                         version, known);
}

static void
shelve(McaManifests *manifests, json_t *object, const char *kind_name, const McaReading *reading)
{
    const char *version = mca_json_get_string(object, "apiVersion");
    McaObjectKind kind = mca_kind_find(kind_name);

    if (kind == MCA_N_KINDS)
        report_unknown_kind(object, kind_name, version, reading);
    else if (version != NULL && !mca_kind_has_version(kind, version))
        report_unknown_version(object, kind, version, reading);
    else if (kind == MCA_OBJECT_IMAGE_STREAM && !has_tag(object, RELEASE_TAG))
        mca_reading_warn(reading, object, NULL,
                         "skipped; a release's ImageStream has a tag named " RELEASE_TAG);
    else if (kind == MCA_OBJECT_CONFIG_MAP &&
             g_strcmp0(mca_object_get_name(object), OS_IMAGES_CONFIG_MAP) != 0)
        mca_reading_warn(reading, object, NULL,
                         "skipped; the only ConfigMap that is read is " OS_IMAGES_CONFIG_MAP);
    else if (check_filled_in(object, reading) && check_role(object, reading))
        json_array_append(manifests->objects[kind], object);
}

/* A MachineConfig that loses its labels is for every pool. Clusters add keys of their own, which pass. */
static void
check_metadata(json_t *object, const McaReading *reading)
{
    static const char *const known[] = {"name", "namespace", "labels", "annotations", NULL};
    json_t *metadata = json_object_get(object, "metadata");
    const char *key;
    json_t *value;

    json_object_foreach (metadata, key, value) {
        McaSpelling spelling = {key};
        for (const char *const *each = known; *each != NULL; each++)
            mca_spelling_offer(&spelling, *each);
        if (spelling.meant != NULL && !g_str_equal(spelling.meant, key))
            mca_reading_warn(reading, value, metadata, "unknown key metadata.%s is ignored; did you mean %s?",
                             key, spelling.meant);
    }
}

static void
add_object(McaManifests *manifests, json_t *object, const char *kind, const McaReading *reading)
{
    size_t i;
    json_t *item;
    json_t *items = mca_json_get(object, "items");

    if (g_str_has_suffix(kind, "List") && (items != NULL || g_str_equal(kind, "List"))) {
        if (items == NULL)
            mca_reading_warn(reading, object, NULL, "skipped; this List has no items");
        else if (!json_is_array(items))
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, items, object,
                               "items is no list; start each object with \"- \"");
        json_array_foreach (items, i, item) {
            const char *item_kind = mca_json_get_string(item, "kind");
            if (item_kind != NULL)
                add_object(manifests, item, item_kind, reading);
            else
                mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, item, object,
                                   "items[%zu] has no kind; give it one", i);
        }
        return;
    }

    g_autofree char *title = g_strjoin(" ", kind, mca_object_get_name(object), NULL);
    mca_places_name_object(manifests->places, object, title);
    check_metadata(object, reading);
    shelve(manifests, object, kind, reading);
}

void
mca_manifests_add(McaManifests *manifests, GBytes *bytes, const char *file, McaFindings *findings)
{
    const McaReading reading = {manifests->places, findings};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) documents = mca_document_parse(bytes, file, manifests->places, &error);
    size_t i;
    json_t *document;

    if (documents == NULL)
        mca_findings_add_error(findings, error);

    json_array_foreach (documents, i, document) {
        const char *kind = mca_json_get_string(document, "kind");
        if (kind != NULL)
            add_object(manifests, document, kind, &reading);
        else if (json_object_get(document, "variant") != NULL)
            mca_reading_refuse(&reading, MCA_ERROR_INVALID_MANIFEST, document, NULL,
                               "this is a Butane file; run it through butane, and give the result");
        else if (json_object_get(document, "ignition") != NULL)
            add_ignition(manifests, document, file, i, &reading);
        else if (json_is_boolean(document))
            mca_findings_refuse(findings, MCA_ERROR_INVALID_MANIFEST,
                                "%s: document %zu is a lone word; remove it", file, i + 1);
        else
            mca_reading_refuse(&reading, MCA_ERROR_INVALID_MANIFEST, document, NULL,
                               "the document has neither kind nor ignition.version; write kind: "
                               "MachineConfig, or remove it");
    }
}

json_t *
mca_manifests_get_cluster(const McaManifests *manifests, McaObjectKind kind, const McaReading *reading)
{
    json_t *found = NULL;
    size_t i;
    json_t *object;

    json_array_foreach (manifests->objects[kind], i, object) {
        if (g_strcmp0(mca_object_get_name(object), "cluster") != 0) {
            mca_reading_warn(reading, object, NULL, "ignored; only the one named cluster counts");
        } else if (found == NULL) {
            found = object;
        } else if (!json_equal(found, object)) {
            g_autofree char *place = mca_places_describe(reading->places, found, NULL);
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "there is another at %s; keep one", place);
        }
    }
    return found;
}

static int
compare_names(gconstpointer a, gconstpointer b, gpointer info)
{
    const json_t *first = *(const json_t *const *)a;
    const json_t *second = *(const json_t *const *)b;
    int order = ((const McaKindInfo *)info)->namespaced
                    ? g_strcmp0(mca_json_get_string(first, "metadata.namespace"),
                                mca_json_get_string(second, "metadata.namespace"))
                    : 0;
    return order != 0 ? order : g_strcmp0(mca_object_get_name(first), mca_object_get_name(second));
}

/* Equal objects can have their keys in different orders, which would show in what is rendered. */
static json_t *
choose_copy(json_t *first, json_t *second)
{
    g_autoptr(GBytes) first_text = mca_json_dump(first, JSON_COMPACT);
    g_autoptr(GBytes) second_text = mca_json_dump(second, JSON_COMPACT);
    return g_bytes_compare(first_text, second_text) <= 0 ? first : second;
}

/* Which of two objects with one name wins would depend on the names of their files. */
GPtrArray *
mca_manifests_list(const McaManifests *manifests, McaObjectKind kind, const McaReading *reading)
{
    gpointer info = (gpointer)mca_kind_get_info(kind);
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    GPtrArray *listed = g_ptr_array_new();
    json_t *last = NULL;
    size_t i;
    json_t *item;

    json_array_foreach (manifests->objects[kind], i, item)
        g_ptr_array_add(all, item);
    g_ptr_array_sort_with_data(all, compare_names, info);

    MCA_FOREACH (json_t, object, all) {
        if (mca_object_get_name(object) == NULL) {
            /* A MachineConfig is checked as a whole, once a pool takes it. */
            if (kind == MCA_OBJECT_MACHINE_CONFIG)
                g_ptr_array_add(listed, object);
            else
                mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                                   "metadata.name is missing or not a string; give it a name");
        } else if (last == NULL || compare_names(&last, &object, info) != 0) {
            g_ptr_array_add(listed, object);
            last = object;
        } else if (json_equal(last, object)) {
            listed->pdata[listed->len - 1] = last = choose_copy(last, object);
        } else {
            g_autofree char *place = mca_places_describe(reading->places, last, NULL);
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "metadata.name is taken by %s; rename or remove one", place);
        }
    }
    return listed;
}

json_t *
mca_manifests_find(const McaManifests *manifests, McaObjectKind kind, const char *name)
{
    size_t i;
    json_t *object;

    json_array_foreach (manifests->objects[kind], i, object)
        if (g_strcmp0(mca_object_get_name(object), name) == 0)
            return object;
    return NULL;
}

const char *
mca_object_get_name(const json_t *object)
{
    return mca_json_get_string(object, "metadata.name");
}

json_t *
mca_object_get_annotation(const json_t *object, const char *key)
{
    json_t *value = json_object_get(mca_json_get(object, "metadata.annotations"), key);
    return json_string_length(value) > 0 ? value : NULL;
}

json_t *
mca_object_read_status(json_t *object, const McaField *fields, const McaReading *reading)
{
    return mca_schema_filter(fields, 0, mca_json_get(object, "status"), "status", reading);
}

json_t *
mca_object_read_spec(json_t *object, const McaField *fields, const McaReading *reading)
{
    const McaField outline[] = {
        {"apiVersion", MCA_FIELD_STRING},   {"kind", MCA_FIELD_STRING},   {"metadata", MCA_FIELD_OBJECT},
        {"spec", MCA_FIELD_OBJECT, fields}, {"status", MCA_FIELD_OBJECT}, {NULL},
    };
    g_autoptr(json_t) filtered = mca_schema_filter(outline, 0, object, "", reading);
    json_t *spec = json_object_get(filtered, "spec");
    return spec != NULL ? json_incref(spec) : mca_places_inherit(reading->places, json_object(), object);
}
