#include "policy/render/catalog.h"

#include "common/image/image-ref.h"

#define STREAMS "status.availableStreams"

/* These serve to find misspelt keys. Each value is checked where it is used. */
static const McaField spec_fields[] = {{"defaultStream", MCA_FIELD_ANY}, {NULL}};

static const McaField status_fields[] = {
    {"defaultStream", MCA_FIELD_ANY},
    {"availableStreams", MCA_FIELD_ANY},
    {NULL},
};

static const McaField stream_fields[] = {
    {"name", MCA_FIELD_ANY},
    {"osImage", MCA_FIELD_ANY},
    {"osExtensionsImage", MCA_FIELD_ANY},
    {NULL},
};

/* To ignore one with another name would change the OS. */
static json_t *
find_object(const McaManifests *manifests, const McaReading *reading)
{
    size_t i;
    json_t *object;

    json_array_foreach (manifests->objects[MCA_OBJECT_OS_IMAGE_STREAM], i, object)
        if (g_strcmp0(mca_object_get_name(object), "cluster") != 0)
            return mca_null(mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                                               "metadata.name must be cluster; rename it"));
    return mca_manifests_get_cluster(manifests, MCA_OBJECT_OS_IMAGE_STREAM, reading);
}

json_t *
mca_catalog_find(const McaCatalog *catalog, const char *name)
{
    size_t i;
    json_t *stream;

    json_array_foreach (catalog->streams, i, stream)
        if (g_strcmp0(mca_json_get_string(stream, "name"), name) == 0)
            return stream;
    return NULL;
}

const char *
mca_catalog_name_image(const McaCatalog *catalog, const char *image, const char *preferred)
{
    const char *found = NULL;
    size_t i;
    json_t *stream;

    json_array_foreach (catalog->streams, i, stream) {
        const char *name = mca_json_get_string(stream, "name");
        if (mca_image_ref_same(mca_json_get_string(stream, "osImage"), image) &&
            (found == NULL || g_strcmp0(name, preferred) == 0))
            found = name;
    }
    return found;
}

/* The planner refuses such an image once it is to be used. Until then it must not hold up other streams. */
static void
check_image(const json_t *stream, const char *field, const McaReading *reading)
{
    json_t *image = mca_json_get(stream, field);
    const char *name = mca_json_get_string(stream, "name");
    g_autoptr(GError) error = NULL;
    g_autoptr(McaImageRef) ref =
        json_string_length(image) > 0 ? mca_image_ref_parse(json_string_value(image), &error) : NULL;

    if (image != NULL && !json_is_string(image))
        mca_reading_warn(reading, image, stream, "stream %s: %s is ignored; write an image's reference there",
                         name, field);
    else if (error != NULL)
        mca_reading_warn(reading, image, stream, "stream %s: %s: %s", name, field, error->message);
}

static void
add_listed(McaCatalog *catalog, json_t *stream, size_t index, const McaReading *reading)
{
    const char *name = mca_json_get_string(stream, "name");
    g_autofree char *path = g_strdup_printf(STREAMS "[%zu]", index);

    json_decref(mca_schema_filter(stream_fields, 0, stream, path, reading));
    if (name == NULL || mca_json_get_string(stream, "osImage") == NULL) {
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, stream, catalog->object,
                           "%s lacks name or osImage; give both, as strings", path);
        return;
    }

    if (!mca_stream_name_is_valid(name))
        mca_reading_warn(
            reading, json_object_get(stream, "name"), NULL,
            "a cluster would refuse the stream name \"%s\"; use lower-case letters, digits, - and .", name);
    check_image(stream, "osImage", reading);
    check_image(stream, "osExtensionsImage", reading);
    json_array_append(catalog->streams, stream);
}

static void
offer_default(McaCatalog *catalog, json_t *name)
{
    if (catalog->default_name == NULL && g_strcmp0(json_string_value(name), "") != 0)
        catalog->default_name = json_incref(name);
}

static void
offer_stream_as_default(McaCatalog *catalog, const json_t *stream)
{
    offer_default(catalog, json_object_get(stream, "name"));
}

static json_t *
find_only_stream(const McaCatalog *catalog)
{
    return json_array_size(catalog->streams) == 1 ? json_array_get(catalog->streams, 0) : NULL;
}

/* The kubelet's configuration may still take a version or an address from them. */
static void
warn_of_unused_release(const McaManifests *manifests, const char *reason, const McaReading *reading)
{
    static const McaObjectKind kinds[] = {MCA_OBJECT_IMAGE_STREAM, MCA_OBJECT_CONFIG_MAP,
                                          MCA_OBJECT_CONTROLLER_CONFIG, MCA_OBJECT_CLUSTER_VERSION};
    size_t i;
    json_t *object;

    for (gsize k = 0; k < G_N_ELEMENTS(kinds); k++)
        json_array_foreach (manifests->objects[kinds[k]], i, object)
            mca_reading_warn(reading, object, NULL, "skipped%s; %s",
                             mca_kind_get_info(kinds[k])->files_only ? "" : " in choosing the OS", reason);
}

McaCatalog *
mca_catalog_new(const McaManifests *manifests, const McaReading *reading)
{
    McaCatalog *catalog = g_new(McaCatalog, 1);
    *catalog = (McaCatalog){.object = json_incref(find_object(manifests, reading)), .streams = json_array()};
    json_t *listed = mca_json_get(catalog->object, STREAMS);
    size_t i;
    json_t *item;

    json_decref(mca_object_read_spec(catalog->object, spec_fields, reading));
    json_decref(mca_object_read_status(catalog->object, status_fields, reading));
    if (listed != NULL && !json_is_array(listed))
        mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, listed, catalog->object,
                           STREAMS " is no list; start each stream with \"- \"");
    json_array_foreach (listed, i, item)
        add_listed(catalog, item, i, reading);
    if (json_array_size(listed) == 0)
        catalog->release = mca_release_find(manifests, catalog->object, reading);
    if (catalog->release == NULL)
        warn_of_unused_release(manifests,
                               json_array_size(listed) > 0
                                   ? "the OSImageStream's status lists the streams already"
                                   : "it names neither a release image nor an OS image",
                               reading);

    /* With no controller here to copy the spec's default to the status, the spec's goes first. */
    offer_default(catalog, mca_json_get(catalog->object, "spec.defaultStream"));
    offer_default(catalog, mca_json_get(catalog->object, "status.defaultStream"));
    offer_stream_as_default(catalog, find_only_stream(catalog));
    return catalog;
}

void
mca_catalog_complete(McaCatalog *catalog, const json_t *classes, const char *earlier_default,
                     const McaReading *reading)
{
    g_autoptr(json_t) streams = mca_release_pair(catalog->release, classes, reading);

    json_array_extend(catalog->streams, streams);
    catalog->discovered = TRUE;
    offer_stream_as_default(catalog, mca_catalog_find(catalog, earlier_default));
    offer_stream_as_default(catalog, find_only_stream(catalog));
    offer_stream_as_default(catalog,
                            mca_catalog_find(catalog, mca_release_get_usual_stream(catalog->release)));
}

void
mca_catalog_free(McaCatalog *catalog)
{
    json_decref(catalog->object);
    g_clear_pointer(&catalog->release, mca_release_free);
    json_decref(catalog->streams);
    json_decref(catalog->default_name);
    g_free(catalog);
}
