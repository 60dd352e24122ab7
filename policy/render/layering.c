#include "policy/render/layering.h"

#include "common/collections.h"
#include "common/config/machine-config.h"
#include "common/image/image-ref.h"
#include "policy/os/extension-trees.h"

#define PRE_BUILT_ANNOTATION MCA_API_GROUP "/pre-built-image"
#define PUBLISHED "status.currentImagePullSpec"
#define BUILT "status.digestedImagePushSpec"

static const McaField container_file_fields[] = {
    {"containerfileArch", MCA_FIELD_STRING},
    {"content", MCA_FIELD_STRING},
    {NULL},
};

static const McaField spec_fields[] = {
    {"machineConfigPool", MCA_FIELD_OBJECT},
    {"imageBuilder", MCA_FIELD_OBJECT},
    {"containerFile", MCA_FIELD_OBJECTS, container_file_fields},
    {"baseImagePullSecret", MCA_FIELD_OBJECT},
    {"renderedImagePushSecret", MCA_FIELD_OBJECT},
    {"renderedImagePushSpec", MCA_FIELD_STRING},
    {NULL},
};

static const McaField status_fields[] = {
    {"conditions", MCA_FIELD_ANY},
    {"observedGeneration", MCA_FIELD_ANY},
    {"currentImagePullSpec", MCA_FIELD_ANY},
    {"machineOSBuild", MCA_FIELD_ANY},
    {NULL},
};

json_t *
mca_layering_read_spec(json_t *os_config, const McaReading *reading)
{
    return mca_object_read_spec(os_config, spec_fields, reading);
}

static gboolean
has_condition(const json_t *build, const char *type)
{
    size_t i;
    json_t *condition;

    json_array_foreach (mca_json_get(build, "status.conditions"), i, condition) {
        json_t *status = json_object_get(condition, "status");
        if (g_strcmp0(mca_json_get_string(condition, "type"), type) == 0)
            return json_is_true(status) || g_strcmp0(json_string_value(status), "True") == 0;
    }
    return FALSE;
}

/* A host would wait for these in vain. */
static void
warn_of_builds(const McaManifests *manifests, const McaReading *reading)
{
    size_t i;
    json_t *build;

    json_array_foreach (manifests->objects[MCA_OBJECT_OS_BUILD], i, build) {
        const char *owner = mca_json_get_string(build, "spec.machineOSConfig.name");
        if (owner == NULL || mca_manifests_find(manifests, MCA_OBJECT_OS_CONFIG, owner) == NULL)
            mca_reading_warn(reading, build, NULL,
                             "skipped; there is no MachineOSConfig that its spec.machineOSConfig.name names");
        else if (mca_json_get_string(build, "spec.machineConfig.name") == NULL)
            mca_reading_warn(reading, build, NULL,
                             "spec.machineConfig.name is missing; name the rendered config that it is for");
        else if (has_condition(build, "Succeeded") && mca_json_get_string(build, BUILT) == NULL)
            mca_reading_warn(reading, build, NULL, BUILT " is missing; name the image that was built");
    }
}

json_t *
mca_layering_find(const McaManifests *manifests, const char *pool, const McaReading *reading)
{
    g_autoptr(GPtrArray) objects = mca_manifests_list(manifests, MCA_OBJECT_OS_CONFIG, reading);
    json_t *found = NULL;

    warn_of_builds(manifests, reading);
    MCA_FOREACH (json_t, object, objects) {
        g_autoptr(json_t) spec = mca_layering_read_spec(object, reading);
        const char *named = mca_json_get_string(spec, "machineConfigPool.name");

        if (named == NULL) {
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, spec, object,
                               "spec.machineConfigPool.name is missing; name the pool that it is for");
        } else if (!g_str_equal(named, pool)) {
            mca_reading_warn(reading, object, NULL, "left out: it is for pool %s, and the pool is %s", named,
                             pool);
        } else if (found != NULL) {
            g_autofree char *place = mca_places_describe(reading->places, found, NULL);
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "it is for pool %s, and so is %s; keep one", pool, place);
        } else {
            json_decref(mca_object_read_status(object, status_fields, reading));
            found = object;
        }
    }
    return found;
}

/* A tag would let a later build reach hosts that still have the earlier config. */
static json_t *
check_image(json_t *image, const char *field, const McaReading *reading)
{
    const char *text = json_string_value(image);
    if (image == NULL || g_strcmp0(text, "") == 0)
        return NULL;
    if (text != NULL && !mca_image_ref_has_login(text) && mca_image_ref_find_digest(text) != NULL)
        return image;
    return mca_null(mca_reading_refuse(
        reading, MCA_ERROR_INVALID_IMAGE_REFERENCE, image, NULL,
        "%s must name an image by digest, with no login; write REPOSITORY@sha256:HEX", field));
}

static json_t *
get_pre_built(const json_t *os_config, const McaReading *reading)
{
    return check_image(mca_object_get_annotation(os_config, PRE_BUILT_ANNOTATION), PRE_BUILT_ANNOTATION,
                       reading);
}

json_t *
mca_layering_make_override(json_t *os_config, const McaReading *reading)
{
    json_t *image = get_pre_built(os_config, reading);
    if (image == NULL)
        return NULL;

    json_t *manifest = json_pack("{s:{s:s}, s:{s:O}}", "metadata", "name", "generated-pre-built-image",
                                 "spec", "osImageURL", image);
    return mca_places_inherit(reading->places, manifest, os_config);
}

/* What the MachineOSBuilds say about one config. */
typedef struct {
    json_t *succeeded;
    json_t *running;
    json_t *failed;
    gboolean others_succeeded;
    gboolean published_for_other;
} Builds;

static gboolean
gave(const json_t *build, const json_t *image)
{
    return image != NULL && mca_image_ref_same(mca_json_get_string(build, BUILT), json_string_value(image));
}

/* A changed Containerfile gives one config a second build. */
static gboolean
is_better(const json_t *build, const json_t *best, const json_t *published)
{
    if (best == NULL || gave(build, published) || gave(best, published))
        return best == NULL || gave(build, published);
    return g_strcmp0(mca_json_get_string(build, "metadata.creationTimestamp"),
                     mca_json_get_string(best, "metadata.creationTimestamp")) >= 0;
}

static Builds
survey_builds(const McaManifests *manifests, const json_t *os_config, const char *config,
              const json_t *published, const McaReading *reading)
{
    g_autoptr(GPtrArray) objects = mca_manifests_list(manifests, MCA_OBJECT_OS_BUILD, reading);
    Builds builds = {0};

    MCA_FOREACH (json_t, build, objects) {
        gboolean succeeded = has_condition(build, "Succeeded") && mca_json_get_string(build, BUILT) != NULL;

        if (g_strcmp0(mca_json_get_string(build, "spec.machineOSConfig.name"),
                      mca_object_get_name(os_config)) != 0)
            continue;
        if (g_strcmp0(mca_json_get_string(build, "spec.machineConfig.name"), config) != 0) {
            builds.others_succeeded |= succeeded;
            builds.published_for_other |= gave(build, published);
        } else if (succeeded) {
            builds.succeeded = is_better(build, builds.succeeded, published) ? build : builds.succeeded;
        } else if (has_condition(build, "Failed") || has_condition(build, "Interrupted")) {
            builds.failed = build;
        } else {
            builds.running = build;
        }
    }
    return builds;
}

/* With no MachineOSBuild to say which config an image is for, its label does, if it has one. */
static McaLayering
take_published(json_t *image, const char *config, const McaInspector *inspector, const McaReading *reading)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) class =
        inspector != NULL ? inspector->classify(inspector->data, json_string_value(image), &error) : NULL;
    const char *built_for = mca_json_get_string(class, "config");

    if (error != NULL) {
        mca_reading_refuse(reading, mca_error_from_name(mca_error_name(error)), image, NULL,
                           "it is not known which config the image is for: %s", error->message);
        return (McaLayering){0};
    }
    if (built_for != NULL && !g_str_equal(built_for, config))
        return (McaLayering){.awaited = g_strdup_printf("an image built for %s; the one in " PUBLISHED
                                                        " is for another config",
                                                        config)};
    return (McaLayering){image};
}

McaLayering
mca_layering_choose(const McaManifests *manifests, const char *pool, const char *config,
                    const McaInspector *inspector, const McaReading *reading)
{
    json_t *os_config = mca_layering_find(manifests, pool, reading);
    if (os_config == NULL)
        return (McaLayering){0};

    json_t *published = check_image(mca_json_get(os_config, PUBLISHED), PUBLISHED, reading);
    json_t *pre_built = get_pre_built(os_config, reading);
    Builds builds = survey_builds(manifests, os_config, config, published, reading);

    if (!mca_findings_ok(reading->findings))
        return (McaLayering){0};
    if (builds.succeeded != NULL)
        return (McaLayering){check_image(mca_json_get(builds.succeeded, BUILT), BUILT, reading)};
    if (builds.running != NULL)
        return (McaLayering){
            .awaited = g_strdup_printf("MachineOSBuild %s to succeed", mca_object_get_name(builds.running))};
    if (builds.failed != NULL) {
        mca_reading_refuse(reading, MCA_ERROR_SOURCE_UNAVAILABLE, builds.failed, NULL,
                           "the build for %s %s, so nothing is changed; mend it, and build again", config,
                           has_condition(builds.failed, "Failed") ? "failed" : "was interrupted");
        return (McaLayering){0};
    }
    if (pre_built != NULL && !builds.others_succeeded &&
        (published == NULL || json_equal(published, pre_built)))
        return (McaLayering){pre_built, .pre_built = TRUE};
    if (published != NULL && !builds.published_for_other)
        return take_published(published, config, inspector, reading);
    return (McaLayering){.awaited = g_strdup_printf("an image built for %s, as MachineOSConfig %s asks",
                                                    config, mca_object_get_name(os_config))};
}

static gboolean
have_same_additions(const McaOsSpec *a, const McaOsSpec *b)
{
    return g_str_equal(a->kernel_type, b->kernel_type) &&
           g_strv_equal((const char *const *)a->extensions, (const char *const *)b->extensions);
}

void
mca_layering_check_pre_built(McaLayering *layering, const McaConfig *config, const McaConfig *current,
                             const McaReading *reading)
{
    if (current != NULL && mca_image_ref_same(current->os->image, json_string_value(layering->image)) &&
        !have_same_additions(current->os, config->os))
        *layering = (McaLayering){
            .awaited = g_strdup_printf(
                "an image built for %s; its extensions or kernel type have changed since the pre-built image",
                config->name)};
    else if (mca_extension_trees_wanted(config->os))
        mca_reading_warn(
            reading, layering->image, NULL,
            "spec.extensions and spec.kernelType are not installed unless the pre-built image has "
            "them; if it does, add a MachineOSBuild that ties it to %s",
            config->name);
}

void
mca_layering_clear(McaLayering *layering)
{
    g_free(layering->awaited);
}
