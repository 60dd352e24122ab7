#include "policy/render/streams.h"

#include "policy/render/pool.h"

#define POOL_STREAM "spec.osImageStream.name"

static json_t *
find_object(const McaManifests *manifests, const McaReading *reading)
{
    json_t *found = NULL;
    size_t i;
    json_t *object;

    json_array_foreach (manifests->streams, i, object) {
        if (g_strcmp0(mca_json_get_string(object, "metadata.name"), "cluster") != 0) {
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "metadata.name must be cluster; rename it");
        } else if (found != NULL && !json_equal(found, object)) {
            g_autofree char *place = mca_places_describe(reading->places, found, NULL);
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "there is another at %s; keep one", place);
        } else {
            found = object;
        }
    }
    return found;
}

/* The value that names the stream, so that a message can point at it; or NULL. */
static json_t *
find_choice(const McaManifests *manifests, const char *pool, json_t *object)
{
    static const char *const built_in[] = {"master", "worker", "arbiter", NULL};
    json_t *streams = mca_json_get(object, "status.availableStreams");
    json_t *const choices[] = {
        mca_json_get(mca_pool_find(manifests, pool), POOL_STREAM),
        g_strv_contains(built_in, pool) ? NULL
                                        : mca_json_get(mca_pool_find(manifests, "worker"), POOL_STREAM),
        /* With no controller here to copy the spec's default to the status, the spec's goes first. */
        mca_json_get(object, "spec.defaultStream"),
        mca_json_get(object, "status.defaultStream"),
        json_array_size(streams) == 1 ? mca_json_get(json_array_get(streams, 0), "name") : NULL,
    };

    for (gsize i = 0; i < G_N_ELEMENTS(choices); i++)
        if (choices[i] != NULL && g_strcmp0(json_string_value(choices[i]), "") != 0)
            return choices[i];
    return NULL;
}

static json_t *
find_stream(json_t *object, json_t *choice, const McaReading *reading)
{
    json_t *streams = mca_json_get(object, "status.availableStreams");
    g_autoptr(GString) offered = g_string_new(NULL);
    json_t *found = NULL;
    size_t i;
    json_t *stream;

    if (choice != NULL && !json_is_string(choice))
        return mca_null(mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, choice, object,
                                           "the stream's name is not a string; put it in quotes"));
    if (object == NULL)
        return mca_null(mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, choice, NULL,
                                           POOL_STREAM
                                           " is %s, but there is no OSImageStream; add one that lists it",
                                           json_string_value(choice)));
    if (json_array_size(streams) == 0)
        return mca_null(mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, object, NULL,
                                           "status.availableStreams is empty; list each stream's name, "
                                           "osImage and osExtensionsImage there"));

    json_array_foreach (streams, i, stream) {
        const char *name = mca_json_get_string(stream, "name");
        if (name == NULL || mca_json_get_string(stream, "osImage") == NULL)
            return mca_null(mca_reading_refuse(
                reading, MCA_ERROR_INVALID_MANIFEST, stream, object,
                "status.availableStreams[%zu] lacks name or osImage; give both, as strings", i));
        g_string_append_printf(offered, "%s%s", i > 0 ? ", " : "", name);
        if (g_strcmp0(name, json_string_value(choice)) != 0)
            continue;
        if (found != NULL)
            return mca_null(mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, stream, object,
                                               "stream %s is listed twice; keep one", name));
        found = stream;
    }

    if (choice == NULL)
        mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, object, NULL,
                           "no stream is chosen; set spec.defaultStream to one of %s", offered->str);
    else if (found == NULL)
        mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, choice, NULL,
                           "there is no stream %s; choose one of %s", json_string_value(choice),
                           offered->str);
    return found;
}

const char *
mca_streams_apply(const McaManifests *manifests, const char *pool, json_t *spec, const McaReading *reading)
{
    json_t *object = find_object(manifests, reading);
    json_t *choice = find_choice(manifests, pool, object);
    json_t *stream = object != NULL || choice != NULL ? find_stream(object, choice, reading) : NULL;
    if (stream == NULL)
        return NULL;

    if (mca_json_get_string(spec, "baseOSExtensionsContainerImage") == NULL &&
        mca_json_get_string(stream, "osExtensionsImage") != NULL)
        json_object_set(spec, "baseOSExtensionsContainerImage", json_object_get(stream, "osExtensionsImage"));

    const char *name = json_string_value(choice);
    json_t *override = json_object_get(spec, "osImageURL");
    if (json_string_length(override) == 0 || json_equal(override, json_object_get(stream, "osImage"))) {
        json_object_set(spec, "osImageURL", json_object_get(stream, "osImage"));
        return name;
    }

    if (choice == mca_json_get(mca_pool_find(manifests, pool), POOL_STREAM))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, override, NULL,
                           "spec.osImageURL overrides stream %s, which pool %s chose; remove it, or the "
                           "pool's spec.osImageStream",
                           name, pool);
    else
        mca_reading_warn(reading, override, NULL,
                         "spec.osImageURL pins the OS, so it does not follow stream %s", name);
    return NULL;
}
