#include "policy/render/streams.h"

#include "common/collections.h"
#include "policy/render/merge.h"
#include "policy/render/pool.h"

#define POOL_STREAM "spec.osImageStream.name"
#define IMAGE_FIELD "osImageURL"
#define EXTENSIONS_FIELD "baseOSExtensionsContainerImage"
#define OVERRIDDEN_ANNOTATION MCA_API_GROUP "/os-image-url-overridden"

static json_t *
find_own_name(const McaManifests *manifests, const char *pool, const McaReading *reading)
{
    g_autoptr(json_t) spec = mca_pool_read_spec(manifests, pool, reading);
    json_t *name = mca_json_get(spec, "osImageStream.name"); /* the manifests hold it too */
    return g_strcmp0(json_string_value(name), "") != 0 ? name : NULL;
}

/* The value that names the stream, so that a message can point at it; or NULL. */
static json_t *
find_name(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
          const McaReading *reading)
{
    json_t *name = find_own_name(manifests, pool, reading);

    if (name == NULL && !mca_pool_is_built_in(pool))
        name = find_own_name(manifests, "worker", reading);
    return name != NULL ? name : catalog->default_name;
}

static char *
list_names(const McaCatalog *catalog)
{
    GString *names = g_string_new(NULL);
    size_t i;
    json_t *stream;

    json_array_foreach (catalog->streams, i, stream)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", mca_json_get_string(stream, "name"));
    return g_string_free(names, FALSE);
}

static void
refuse_for_no_streams(const McaCatalog *catalog, const json_t *name, const McaReading *reading)
{
    if (catalog->discovered)
        mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, name, catalog->object,
                           "the release has no stream; label an OS image and an extensions image of it with "
                           "io.openshift.os.streamclass, or list the streams in an OSImageStream's status");
    else if (catalog->object == NULL)
        mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, name, NULL,
                           POOL_STREAM " is %s, but there is no OSImageStream; add one that lists it, or a "
                                       "release that has it",
                           json_string_value(name));
    else if (json_array_size(mca_json_get(catalog->object, "status.availableStreams")) == 0)
        mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, catalog->object, NULL,
                           "status.availableStreams is empty; list each stream's name, osImage and "
                           "osExtensionsImage there, or add a release to discover them in");
}

static void
check_listed_once(const McaCatalog *catalog, const json_t *stream, const McaReading *reading)
{
    json_t *name = json_object_get(stream, "name");
    guint count = 0;
    size_t i;
    json_t *other;

    json_array_foreach (catalog->streams, i, other)
        if (json_equal(json_object_get(other, "name"), name) && ++count > 1)
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, other, catalog->object,
                               "stream %s is listed twice; keep one", json_string_value(name));
}

static json_t *
find_stream(const McaCatalog *catalog, const json_t *name, const McaReading *reading)
{
    if (name != NULL && !json_is_string(name))
        return mca_null(mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, name, catalog->object,
                                           "the stream's name is not a string; put it in quotes"));
    if (json_array_size(catalog->streams) == 0) {
        refuse_for_no_streams(catalog, name, reading);
        return NULL;
    }

    g_autofree char *offered = list_names(catalog);
    json_t *stream = mca_catalog_find(catalog, json_string_value(name));
    if (stream != NULL)
        check_listed_once(catalog, stream, reading);
    else if (name != NULL)
        mca_reading_refuse(reading, MCA_ERROR_STREAM_UNAVAILABLE, name, NULL,
                           "there is no stream %s; choose one of %s", json_string_value(name), offered);
    else
        mca_reading_refuse(
            reading, MCA_ERROR_STREAM_UNAVAILABLE, catalog->object,
            json_object_get(json_array_get(catalog->streams, 0), "osImage"),
            "no stream is chosen; set the OSImageStream's spec.defaultStream, or the pool's " POOL_STREAM
            ", to one of %s",
            offered);
    return stream;
}

/* The last of @configs that sets @field, or NULL. */
static const McaConfig *
find_setter(GPtrArray *configs, const char *field, const McaReading *reading)
{
    const McaConfig *last = NULL;
    MCA_FOREACH (const McaConfig, config, configs)
        if (mca_merge_sets_image(config, field))
            last = config;

    MCA_FOREACH (const McaConfig, config, configs) {
        json_t *image = json_object_get(config->spec, field);
        if (last != NULL && mca_merge_sets_image(config, field) &&
            !json_equal(image, json_object_get(last->spec, field)))
            mca_reading_warn(reading, image, NULL,
                             "spec.%s has no effect, since MachineConfig %s comes later and sets it to %s",
                             field, last->name, mca_json_get_string(last->spec, field));
    }
    return last;
}

/* Lets a config override *@image. Returns that config, unless it changes nothing. */
static const McaConfig *
override(json_t **image, GPtrArray *configs, const char *field, const McaReading *reading)
{
    const McaConfig *setter = find_setter(configs, field, reading);
    if (setter == NULL || json_equal(json_object_get(setter->spec, field), *image))
        return NULL;
    *image = json_object_get(setter->spec, field);
    return setter;
}

static void
warn_of_pin(const json_t *pinned, const char *field, const char *stream, const json_t *otherwise,
            const McaReading *reading)
{
    if (otherwise != NULL)
        mca_reading_warn(reading, pinned, NULL,
                         "spec.%s pins the %s to %s, so it does not follow %s%s, which has %s", field,
                         g_str_equal(field, IMAGE_FIELD) ? "OS" : "extensions", json_string_value(pinned),
                         stream != NULL ? "stream " : "the release", stream != NULL ? stream : "",
                         json_string_value(otherwise));
}

static json_t *
get_image(const json_t *object, const char *field)
{
    return mca_json_get_string(object, field) != NULL ? json_object_get(object, field) : NULL;
}

/* A release from before there were streams has one OS, which serves as long as nobody asks for a stream. */
static json_t *
find_base_images(const McaCatalog *catalog, const McaReading *reading)
{
    if (catalog->release == NULL)
        return NULL;

    json_t *pairs = catalog->release->pairs;
    if (json_array_size(pairs) == 0)
        mca_findings_warn(reading->findings,
                          "the release has no stream, so it does not choose the OS; label an OS image and an "
                          "extensions image of it with io.openshift.os.streamclass");
    return json_array_get(pairs, json_array_size(pairs) - 1);
}

static McaOsChoice *
choice_new(const char *stream, const McaConfig *pin, json_t *image, json_t *extensions_image)
{
    McaOsChoice choice = {g_strdup(stream), g_strdup(pin != NULL ? pin->name : NULL), json_incref(image),
                          json_incref(extensions_image)};
    return g_memdup2(&choice, sizeof choice);
}

McaOsChoice *
mca_streams_choose(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
                   GPtrArray *configs, const McaReading *reading)
{
    json_t *named = find_name(manifests, catalog, pool, reading);
    gboolean in_use = named != NULL || catalog->object != NULL || json_array_size(catalog->streams) > 0;
    json_t *stream = in_use ? find_stream(catalog, named, reading) : NULL;
    json_t *base = in_use ? NULL : find_base_images(catalog, reading);
    const char *name = mca_json_get_string(stream, "name");

    json_t *usual_image = in_use ? get_image(stream, "osImage") : json_array_get(base, 0);
    json_t *usual_extensions = in_use ? get_image(stream, "osExtensionsImage") : json_array_get(base, 1);
    json_t *image = usual_image;
    json_t *extensions = usual_extensions;
    const McaConfig *pin = override(&image, configs, IMAGE_FIELD, reading);

    if (pin != NULL && stream != NULL && named == find_own_name(manifests, pool, reading))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, image, NULL,
                           "spec.osImageURL overrides stream %s, which pool %s chose; remove it, or the "
                           "pool's spec.osImageStream",
                           name, pool);
    else if (pin != NULL)
        warn_of_pin(image, IMAGE_FIELD, name, usual_image, reading);
    if (override(&extensions, configs, EXTENSIONS_FIELD, reading) != NULL)
        warn_of_pin(extensions, EXTENSIONS_FIELD, name, usual_extensions, reading);

    McaOsChoice *choice = choice_new(name, pin, image, extensions);
    choice->usual_image = json_incref(usual_image);
    choice->usual_extensions_image = json_incref(usual_extensions);
    return choice;
}

McaOsChoice *
mca_streams_recognize(const McaCatalog *catalog, const McaConfig *config)
{
    json_t *overridden = mca_object_get_annotation(config->manifest, OVERRIDDEN_ANNOTATION);
    gboolean pinned = g_strcmp0(json_string_value(overridden), "true") == 0;

    return choice_new(pinned ? NULL : mca_catalog_name_image(catalog, config->os->image, config->os->stream),
                      pinned ? config : NULL, get_image(config->spec, IMAGE_FIELD),
                      get_image(config->spec, EXTENSIONS_FIELD));
}

void
mca_os_choice_free(McaOsChoice *choice)
{
    g_free(choice->stream);
    g_free(choice->pinned_by);
    json_decref(choice->image);
    json_decref(choice->extensions_image);
    json_decref(choice->usual_image);
    json_decref(choice->usual_extensions_image);
    g_free(choice);
}
