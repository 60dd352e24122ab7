#include "common/manifests.h"

#include "common/document.h"
#include "common/machine-config.h"

#include <string.h>

#define RELEASE_TAG "machine-config-operator"
#define OS_IMAGES_CONFIG_MAP "machine-config-osimageurl"

McaManifests *
mca_manifests_new(void)
{
    McaManifests manifests = {mca_places_new(), json_array(), json_array(), json_array(), json_array()};
    return g_memdup2(&manifests, sizeof manifests);
}

void
mca_manifests_free(McaManifests *manifests)
{
    json_decref(manifests->configs);
    json_decref(manifests->pools);
    json_decref(manifests->streams);
    json_decref(manifests->release);
    mca_places_free(manifests->places);
    g_free(manifests);
}

static void
add_ignition(McaManifests *manifests, json_t *ignition, const char *file, size_t index)
{
    g_autofree char *base = g_filename_display_basename(file);
    char *dot = strrchr(base, '.');
    if (dot != NULL && dot != base)
        *dot = '\0';

    g_autofree char *name = index == 0 ? g_strdup(base) : g_strdup_printf("%s-%03zu", base, index + 1);
    g_autofree char *object = g_strconcat("Ignition config ", name, NULL);
    json_t *config = json_pack("{s:s, s:s, s:{s:s}, s:{s:O}}", "apiVersion", MCA_API_GROUP "/v1", "kind",
                               "MachineConfig", "metadata", "name", name, "spec", "config", ignition);
    mca_places_name_object(manifests->places, ignition, object);
    json_array_append_new(manifests->configs, mca_places_inherit(manifests->places, config, ignition));
}

static json_t *
find_shelf(McaManifests *manifests, const char *kind)
{
    if (g_str_equal(kind, "MachineConfig"))
        return manifests->configs;
    if (g_str_equal(kind, "MachineConfigPool"))
        return manifests->pools;
    return g_str_equal(kind, "OSImageStream") ? manifests->streams : NULL;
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

/* These kinds have common names, so one of another API group is someone else's. */
static gboolean
describes_release(const json_t *object, const char *kind, const char *version)
{
    static const char *const kinds[][2] = {
        {"ImageStream", "image.openshift.io/v1"},
        {"ControllerConfig", MCA_API_GROUP "/v1"},
        {"ClusterVersion", "config.openshift.io/v1"},
        {"ConfigMap", "v1"},
    };

    if (g_str_equal(kind, "ImageStream") && !has_tag(object, RELEASE_TAG))
        return FALSE;
    if (g_str_equal(kind, "ConfigMap") &&
        g_strcmp0(mca_json_get_string(object, "metadata.name"), OS_IMAGES_CONFIG_MAP) != 0)
        return FALSE;
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_str_equal(kind, kinds[i][0]))
            return version == NULL || g_str_equal(version, kinds[i][1]);
    return FALSE;
}

static const char *
explain_skip(const json_t *object, const char *kind)
{
    if (g_str_equal(kind, "ImageStream") && !has_tag(object, RELEASE_TAG))
        return "a release's ImageStream has a tag named " RELEASE_TAG;
    return "the kinds that are read are MachineConfig, MachineConfigPool and OSImageStream, and those that "
           "describe a release";
}

/* Skipping a MachineConfig whose kind is misspelt would remove all that it wrote. */
static gboolean
is_misspelt(const char *kind, const char *version)
{
    static const char *const others[] = {
        "ContainerRuntimeConfig", "ControllerConfig",  "InternalReleaseImage",
        "KubeletConfig",          "MachineConfigNode", "MachineOSBuild",
        "MachineOSConfig",        "PinnedImageSet",    NULL};

    if (version == NULL)
        return g_ascii_strcasecmp(kind, "MachineConfig") == 0;
    return g_str_has_prefix(version, MCA_API_GROUP "/") && !g_strv_contains(others, kind);
}

static void
add_object(McaManifests *manifests, json_t *object, const char *kind, const McaReading *reading)
{
    size_t i;
    json_t *item;

    if (g_str_has_suffix(kind, "List") && json_is_array(json_object_get(object, "items"))) {
        json_array_foreach (json_object_get(object, "items"), i, item) {
            const char *item_kind = mca_json_get_string(item, "kind");
            if (item_kind != NULL)
                add_object(manifests, item, item_kind, reading);
            else
                mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, item, object,
                                   "items[%zu] has no kind; give it one", i);
        }
        return;
    }

    const char *name = mca_json_get_string(object, "metadata.name");
    g_autofree char *title = g_strjoin(" ", kind, name, NULL);
    mca_places_name_object(manifests->places, object, title);

    json_t *shelf = find_shelf(manifests, kind);
    const char *version = mca_json_get_string(object, "apiVersion");
    if (describes_release(object, kind, version))
        json_array_append(manifests->release, object);
    else if (shelf == NULL && is_misspelt(kind, version))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, json_object_get(object, "kind"), object,
                           "there is no such kind; write MachineConfig, MachineConfigPool or OSImageStream");
    else if (shelf == NULL)
        mca_reading_warn(reading, object, NULL, "skipped; %s", explain_skip(object, kind));
    else if (version != NULL && !g_str_equal(version, MCA_API_GROUP "/v1") &&
             !(shelf == manifests->streams && g_str_equal(version, MCA_API_GROUP "/v1alpha1")))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, json_object_get(object, "apiVersion"), object,
                           "apiVersion is %s; write " MCA_API_GROUP "/v1", version);
    else
        json_array_append(shelf, object);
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
            add_ignition(manifests, document, file, i);
        else if (json_is_boolean(document))
            mca_findings_refuse(findings, MCA_ERROR_INVALID_MANIFEST,
                                "%s: document %zu is a lone word; remove it", file, i + 1);
        else
            mca_reading_refuse(&reading, MCA_ERROR_INVALID_MANIFEST, document, NULL,
                               "the document has neither kind nor ignition.version; write kind: "
                               "MachineConfig, or remove it");
    }
}
