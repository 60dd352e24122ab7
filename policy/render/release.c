#include "policy/render/release.h"

#include "common/collections.h"
#include "common/config/machine-config.h"
#include "common/document/document.h"
#include "common/image/image-ref.h"

#include <string.h>

#define PAYLOAD_ANNOTATION MCA_API_GROUP "/release-payload-image"
#define VERSION_ANNOTATION MCA_API_GROUP "/release-image-version"
#define SOURCE_ANNOTATION "io.openshift.build.source-location"
#define OS_SOURCE "github.com/openshift/os"
#define OS_TAG_PATTERN "^(rhel|stream)[a-zA-Z0-9.-]*-coreos[a-zA-Z0-9.-]*\\z"
#define NAME_PATTERN "^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\\z"

/* The two roles of an image, spelled as the fields of a stream. */
#define OS_IMAGE "osImage"
#define EXTENSIONS_IMAGE "osExtensionsImage"

gboolean
mca_stream_name_is_valid(const char *name)
{
    return strlen(name) <= MCA_MAX_OBJECT_NAME_BYTES && g_regex_match_simple(NAME_PATTERN, name, 0, 0);
}

static json_t *
get_annotation(const json_t *object, const char *name)
{
    return json_object_get(mca_json_get(object, "metadata.annotations"), name);
}

static json_t *
find_only(const McaManifests *manifests, McaObjectKind kind, const McaReading *reading)
{
    json_t *found = NULL;
    size_t i;
    json_t *object;

    json_array_foreach (manifests->objects[kind], i, object) {
        if (found != NULL && !json_equal(found, object)) {
            g_autofree char *place = mca_places_describe(reading->places, found, NULL);
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "it describes a release, and so does %s; keep one", place);
        }
        found = object;
    }
    return found;
}

/* NULL for an empty @value too. */
static json_t *
check_image(json_t *value, const json_t *object, const char *field, const McaReading *reading)
{
    if (value != NULL && !json_is_null(value) && !json_is_string(value))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, value, object,
                           "%s is %s; write an image's reference there", field,
                           mca_json_describe_type(json_typeof(value)));
    return json_string_length(value) > 0 ? value : NULL;
}

static json_t *
get_image(const json_t *object, const char *field, const McaReading *reading)
{
    return check_image(mca_json_get(object, field), object, field, reading);
}

static void
add_pair(McaRelease *release, const json_t *object, const char *section, const McaReading *reading)
{
    g_autofree char *os_field = g_strconcat(section, ".baseOSContainerImage", NULL);
    g_autofree char *extensions_field = g_strconcat(section, ".baseOSExtensionsContainerImage", NULL);
    json_t *os = get_image(object, os_field, reading);
    json_t *extensions = get_image(object, extensions_field, reading);

    if (os != NULL)
        json_array_append_new(release->pairs, json_pack("[O, O*]", os, extensions));
}

/* Picking one of two releases would pick the OS by chance. */
static void
add_release_image(McaRelease *release, json_t *image, const McaReading *reading)
{
    if (image == NULL)
        return;
    if (release->image == NULL) {
        release->image = json_incref(image);
    } else if (!mca_image_ref_same(json_string_value(image), json_string_value(release->image))) {
        g_autofree char *place = mca_places_describe(reading->places, release->image, NULL);
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, image, NULL,
                           "it names the release image %s, but %s names %s; make them agree",
                           json_string_value(image), place, json_string_value(release->image));
    }
}

static gboolean
is_os_tag(const json_t *tag)
{
    const char *name = mca_json_get_string(tag, "name");
    const char *source =
        json_string_value(json_object_get(json_object_get(tag, "annotations"), SOURCE_ANNOTATION));

    return (source != NULL && strstr(source, OS_SOURCE) != NULL) ||
           (name != NULL && strlen(name) <= MCA_MAX_OBJECT_NAME_BYTES &&
            g_regex_match_simple(OS_TAG_PATTERN, name, 0, 0));
}

/* A tag may stand for another. To pass over one that is only misspelt might change the default. */
static void
add_candidates(json_t *candidates, const json_t *image_stream, const McaReading *reading)
{
    static const char *const aliases[] = {"ImageStreamTag", "ImageStreamImage", NULL};
    size_t i;
    json_t *tag;

    json_array_foreach (mca_json_get(image_stream, "spec.tags"), i, tag) {
        const char *kind = mca_json_get_string(tag, "from.kind");
        if (!is_os_tag(tag) || (kind != NULL && g_strv_contains(aliases, kind)))
            continue;
        if (g_strcmp0(kind, "DockerImage") == 0 && mca_json_get_string(tag, "from.name") != NULL)
            json_array_append(candidates, mca_json_get(tag, "from.name"));
        else
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, tag, image_stream,
                               "spec.tags[%zu] names no image; write from.kind: DockerImage, and the "
                               "reference in from.name",
                               i);
    }
}

/* The first that is given counts. */
static void
add_version(McaRelease *release, const json_t *version)
{
    if (release->version == NULL && json_string_length(version) > 0 &&
        g_ascii_isdigit(json_string_value(version)[0]))
        release->version = g_strndup(json_string_value(version), MCA_MAX_OBJECT_NAME_BYTES);
}

char *
mca_release_find_version(const McaManifests *manifests, const McaReading *reading)
{
    McaRelease release = {0};

    add_version(&release,
                mca_json_get(find_only(manifests, MCA_OBJECT_IMAGE_STREAM, reading), "metadata.name"));
    add_version(&release, mca_json_get(find_only(manifests, MCA_OBJECT_CLUSTER_VERSION, reading),
                                       "status.desired.version"));
    add_version(&release, get_annotation(find_only(manifests, MCA_OBJECT_CONTROLLER_CONFIG, reading),
                                         VERSION_ANNOTATION));
    add_version(&release,
                mca_json_get(find_only(manifests, MCA_OBJECT_CONFIG_MAP, reading), "data.releaseVersion"));
    return release.version;
}

McaRelease *
mca_release_find(const McaManifests *manifests, json_t *object, const McaReading *reading)
{
    json_t *image_stream = find_only(manifests, MCA_OBJECT_IMAGE_STREAM, reading);
    json_t *controller = find_only(manifests, MCA_OBJECT_CONTROLLER_CONFIG, reading);
    json_t *cluster = find_only(manifests, MCA_OBJECT_CLUSTER_VERSION, reading);
    json_t *config_map = find_only(manifests, MCA_OBJECT_CONFIG_MAP, reading);
    g_autoptr(McaRelease) release = g_new(McaRelease, 1);

    *release = (McaRelease){.pairs = json_array(), .candidates = json_array()};
    add_pair(release, controller, "spec", reading);
    add_pair(release, config_map, "data", reading);
    add_candidates(release->candidates, image_stream, reading);
    if (image_stream == NULL) {
        add_release_image(release, get_image(controller, "spec.releaseImage", reading), reading);
        add_release_image(release, get_image(cluster, "status.desired.image", reading), reading);
        add_release_image(
            release,
            check_image(get_annotation(object, PAYLOAD_ANNOTATION), object, PAYLOAD_ANNOTATION, reading),
            reading);
    }

    release->version = mca_release_find_version(manifests, reading);
    json_t *history = mca_json_get(cluster, "status.history"); /* the newest first */
    release->installed_version =
        g_strdup(mca_json_get_string(json_array_get(history, json_array_size(history) - 1), "version"));

    return image_stream != NULL || release->image != NULL || json_array_size(release->pairs) > 0
               ? g_steal_pointer(&release)
               : NULL;
}

void
mca_release_free(McaRelease *release)
{
    json_decref(release->pairs);
    json_decref(release->image);
    json_decref(release->candidates);
    g_free(release->version);
    g_free(release->installed_version);
    g_free(release);
}

json_t *
mca_release_summarize(GBytes *references, GError **error)
{
    g_autoptr(McaPlaces) places = mca_places_new();
    g_autoptr(json_t) documents = mca_document_parse(references, MCA_RELEASE_REFERENCES, places, error);
    if (documents == NULL)
        return NULL;

    json_t *image_stream = json_array_get(documents, 0);
    if (!json_is_array(mca_json_get(image_stream, "spec.tags")))
        return mca_null(mca_fail(error, MCA_ERROR_STREAM_UNAVAILABLE,
                                 MCA_RELEASE_REFERENCES " is no ImageStream; name a release image"));

    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(json_t) candidates = json_array();
    add_candidates(candidates, image_stream, &(McaReading){places, findings});
    if (!mca_findings_ok(findings)) {
        g_propagate_error(error, g_error_copy(findings->problems->pdata[0]));
        return NULL;
    }
    return json_pack("{s:s?, s:O}", "version", mca_json_get_string(image_stream, "metadata.name"), "images",
                     candidates);
}

void
mca_release_add_summary(McaRelease *release, const json_t *summary, McaPlaces *places)
{
    size_t i;
    json_t *image;

    add_version(release, json_object_get(summary, "version"));
    json_array_foreach (json_object_get(summary, "images"), i, image)
        if (json_is_string(image))
            json_array_append_new(release->candidates,
                                  mca_places_inherit(places, json_copy(image), release->image));
}

json_t *
mca_release_list_images(const McaRelease *release, const McaReading *reading)
{
    json_t *images = json_array();
    size_t i;
    json_t *item;

    json_array_foreach (release->pairs, i, item)
        json_array_extend(images, item);
    json_array_extend(images, release->candidates);
    if (json_array_size(release->candidates) > MCA_MAX_RELEASE_IMAGES)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, json_array_get(release->candidates, 0), NULL,
                           "the release has more than %d OS and extensions images; drop some of its tags",
                           MCA_MAX_RELEASE_IMAGES);

    json_array_foreach (images, i, item) {
        g_autoptr(GError) error = NULL;
        g_autoptr(McaImageRef) ref = mca_image_ref_parse(json_string_value(item), &error);
        if (ref == NULL)
            mca_reading_refuse(reading, MCA_ERROR_INVALID_IMAGE_REFERENCE, item, NULL, "%s", error->message);
    }
    return images;
}

static gboolean
label_is(GHashTable *labels, const char *name, const char *value)
{
    const char *found = g_hash_table_lookup(labels, name);
    return found != NULL && g_ascii_strcasecmp(found, value) == 0;
}

json_t *
mca_release_classify(GHashTable *labels)
{
    const char *stream = g_hash_table_lookup(labels, "io.openshift.os.streamclass");
    const char *role = NULL;

    if (label_is(labels, "containers.bootc", "true") || label_is(labels, "containers.bootc", "1"))
        role = OS_IMAGE;
    else if (label_is(labels, "io.openshift.os.extensions", "true"))
        role = EXTENSIONS_IMAGE;
    return json_pack("{s:s*, s:s*, s:s*}", "stream", stream, "role", role, "config",
                     g_hash_table_lookup(labels, "machineconfig"));
}

/* From each name to what @images hold of its stream. */
static json_t *
sort_into_streams(const json_t *images, const json_t *classes, const McaReading *reading)
{
    json_t *streams = json_object();
    size_t i;
    json_t *image;

    json_array_foreach (images, i, image) {
        json_t *class = json_object_get(classes, json_string_value(image));
        const char *name = mca_json_get_string(class, "stream");
        const char *role = mca_json_get_string(class, "role");
        if (name == NULL || role == NULL)
            continue;
        if (!mca_stream_name_is_valid(name)) {
            mca_reading_warn(reading, image, NULL,
                             "%s is left out, since its label names the stream \"%.*s\"; use lower-case "
                             "letters, digits, - and . there",
                             json_string_value(image), MCA_MAX_OBJECT_NAME_BYTES, name);
            continue;
        }
        if (json_object_get(streams, name) == NULL)
            json_object_set_new(streams, name, json_pack("{s:s}", "name", name));
        json_object_set(json_object_get(streams, name), role, image);
    }
    return streams;
}

static void
add_streams(GHashTable *streams, const json_t *images, const json_t *classes, const McaReading *reading)
{
    g_autoptr(json_t) found = sort_into_streams(images, classes, reading);
    const char *name;
    json_t *stream;

    json_object_foreach (found, name, stream) {
        json_t *os = json_object_get(stream, OS_IMAGE);
        json_t *extensions = json_object_get(stream, EXTENSIONS_IMAGE);
        if (os != NULL && extensions != NULL)
            g_hash_table_insert(streams, g_strdup(name), json_incref(stream));
        else
            mca_reading_warn(reading, os != NULL ? os : extensions, NULL,
                             "stream %s has no %s image beside this one, which is left out; add one that has "
                             "the stream's label",
                             name, os != NULL ? "extensions" : "OS");
    }
}

static void
stream_unref(gpointer stream)
{
    json_decref(stream);
}

json_t *
mca_release_pair(const McaRelease *release, const json_t *classes, const McaReading *reading)
{
    g_autoptr(GHashTable) streams = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, stream_unref);
    size_t i;
    json_t *pair;

    json_array_foreach (release->pairs, i, pair)
        add_streams(streams, pair, classes, reading);
    add_streams(streams, release->candidates, classes, reading);

    g_autoptr(GPtrArray) names = mca_table_sorted_keys(streams);
    json_t *sorted = json_array();
    MCA_FOREACH (const char, name, names)
        json_array_append(sorted, g_hash_table_lookup(streams, name));
    return sorted;
}

const char *
mca_release_get_usual_stream(const McaRelease *release)
{
    const char *version = release->installed_version != NULL ? release->installed_version : release->version;

    if (version == NULL)
        return NULL;
    if (strstr(version, "okd") != NULL)
        return "centos-10";
    return g_str_has_prefix(version, "4.") ? "rhel-9" : "rhel-10";
}
