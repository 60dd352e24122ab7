#include "daemon/source/discovery.h"

#include "common/backoff.h"
#include "common/paths.h"
#include "daemon/registry/lookup.h"
#include "daemon/source/image-file.h"
#include "policy/render/render.h"

#include <sys/utsname.h>

/* For all images together. The service goes on from there with its own back-off. */
#define MAX_RETRIES 3
#define MAX_RETRYING_US (60 * G_TIME_SPAN_SECOND)
#define MAX_REFERENCES_BYTES (4 * MCA_MIB)

struct McaDiscovery {
    const McaSource *source;
    const McaManifests *manifests;
    struct utsname system;
    McaTarget *target; /* the pool's config without its images, once @plan is needed */
    McaPlan *plan;
    guint retries;
    gint64 failing_since_us;
};

typedef struct {
    const char *kind; /* in the cache; a new form of answer needs a new one */
    json_t *(*ask)(McaDiscovery *discovery, const char *image, GError **error);
} Question;

McaDiscovery *
mca_discovery_new(const McaSource *source, const McaManifests *manifests)
{
    McaDiscovery *discovery = g_new(McaDiscovery, 1);
    *discovery = (McaDiscovery){source, manifests};
    (void)uname(&discovery->system);
    return discovery;
}

void
mca_discovery_free(McaDiscovery *discovery)
{
    g_clear_pointer(&discovery->plan, mca_plan_free);
    g_clear_pointer(&discovery->target, mca_target_free);
    g_free(discovery);
}

/* The planner also takes away what the last config wrote, so a bad mirror can be mended by dropping it. */
McaTree *
mca_discovery_get_host(McaDiscovery *discovery)
{
    McaHost *host = discovery->source->host;
    if (discovery->plan != NULL)
        return discovery->plan->result;

    g_autoptr(McaFindings) told_later = mca_findings_new();
    McaConfig *config = mca_render(discovery->manifests, NULL, discovery->source->settings->pool, told_later);
    if (config == NULL)
        return &host->disk->tree;

    McaFacts facts = mca_host_get_facts(host, host->disk, NULL);
    discovery->target = mca_target_new(config, NULL);
    discovery->plan = mca_plan_new(discovery->target, &facts);
    return discovery->plan->result;
}

static json_t *
ask_labels(McaDiscovery *discovery, const char *image, GError **error)
{
    g_autoptr(McaOciConfig) config =
        mca_registry_inspect(image, mca_discovery_get_host(discovery), discovery->system.machine, error);
    if (config == NULL)
        return NULL;

    json_t *class = mca_release_classify(config->labels);
    if (config->version != NULL)
        json_object_set_new(class, "version", json_string(config->version));
    return class;
}

static json_t *
ask_release(McaDiscovery *discovery, const char *image, GError **error)
{
    const McaImageQuery query = {
        .reference = image, .host = mca_discovery_get_host(discovery), .machine = discovery->system.machine};
    g_autoptr(GBytes) references = NULL;
    json_t *summary = NULL;

    if (mca_image_read_file(&query, MCA_RELEASE_REFERENCES, MAX_REFERENCES_BYTES, &references, error)) {
        if (references != NULL)
            summary = mca_release_summarize(references, error);
        else
            mca_fail(error, MCA_ERROR_STREAM_UNAVAILABLE,
                     "it has no file " MCA_RELEASE_REFERENCES "; name a release image");
    }
    return summary != NULL ? summary
                           : mca_null(mca_prefix_error(error, "reading the release image %s", image));
}

static const Question labels_question = {"labels", ask_labels};
static const Question release_question = {"release", ask_release};

static json_t *
ask_once(McaDiscovery *discovery, const Question *question, const char *image, GError **error)
{
    const McaSource *source = discovery->source;
    json_t *answer = mca_image_cache_get(source->cache, source->host->disk, question->kind, image);

    if (answer == NULL && (answer = question->ask(discovery, image, error)) != NULL)
        mca_image_cache_put(source->cache, question->kind, image, answer);
    return answer;
}

static gboolean
wait_to_retry(McaDiscovery *discovery, const GError *error)
{
    if (discovery->retries == 0)
        discovery->failing_since_us = g_get_monotonic_time();
    if (!g_error_matches(error, MCA_ERROR, MCA_ERROR_IMAGE_PULL_FAILED) ||
        discovery->retries == MAX_RETRIES ||
        g_get_monotonic_time() - discovery->failing_since_us > MAX_RETRYING_US)
        return FALSE;

    if (discovery->retries == 0)
        g_message("discovering the streams, trying again: %s", error->message);
    g_usleep(mca_backoff_delay_ms(++discovery->retries) * G_TIME_SPAN_MILLISECOND);
    return TRUE;
}

static json_t *
insist(McaDiscovery *discovery, const Question *question, const json_t *image, const McaReading *reading)
{
    for (;;) {
        g_autoptr(GError) error = NULL;
        json_t *answer = ask_once(discovery, question, json_string_value(image), &error);
        if (answer != NULL)
            return answer;
        if (!wait_to_retry(discovery, error))
            return mca_null(mca_reading_refuse(
                reading, error->domain == MCA_ERROR ? error->code : MCA_ERROR_HOST, image, NULL,
                "the streams are not known, so nothing is changed: %s", error->message));
    }
}

/* To pass over an image that cannot be read would shorten the list, and might change the default. */
static json_t *
classify_images(McaDiscovery *discovery, const McaRelease *release, const McaReading *reading)
{
    g_autoptr(json_t) images = mca_release_list_images(release, reading);
    g_autoptr(json_t) classes = json_object();
    size_t i;
    json_t *image;

    json_array_foreach (images, i, image)
        if (mca_findings_ok(reading->findings) && json_object_get(classes, json_string_value(image)) == NULL)
            json_object_set_new(classes, json_string_value(image),
                                insist(discovery, &labels_question, image, reading));
    return mca_findings_ok(reading->findings) ? g_steal_pointer(&classes) : NULL;
}

static char *
get_default_of(const json_t *config)
{
    return g_strdup(json_string_value(
        json_object_get(mca_json_get(config, "metadata.annotations"), MCA_DEFAULT_STREAM_ANNOTATION)));
}

static char *
read_earlier_default(const McaSource *source, McaFindings *findings)
{
    if (source->current != NULL)
        return get_default_of(source->current->manifest);

    McaDisk *disk = source->host->disk;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaInode) file = mca_tree_follow(&disk->tree, MCA_CURRENT_CONFIG, MCA_LOOKUP_CONTENTS, &error);
    if (file == NULL) {
        mca_findings_warn(findings, "this host may keep an earlier default stream; to see, run as root: %s",
                          error->message);
        return NULL;
    }

    g_autoptr(json_t) config = file->contents != NULL ? mca_json_load(file->contents, NULL) : NULL;
    return get_default_of(config);
}

McaCatalog *
mca_discovery_run(McaDiscovery *discovery, McaFindings *findings)
{
    const McaReading reading = {discovery->manifests->places, findings};
    g_autoptr(McaCatalog) catalog = mca_catalog_new(discovery->manifests, &reading);
    McaRelease *release = catalog->release;
    if (release == NULL)
        return g_steal_pointer(&catalog);

    if (release->image != NULL && mca_findings_ok(findings)) {
        g_autoptr(json_t) summary = insist(discovery, &release_question, release->image, &reading);
        mca_release_add_summary(release, summary, reading.places);
    }
    g_autoptr(json_t) classes = classify_images(discovery, release, &reading);
    if (classes == NULL)
        return NULL;

    g_autofree char *earlier_default =
        catalog->default_name == NULL ? read_earlier_default(discovery->source, findings) : NULL;
    mca_catalog_complete(catalog, classes, earlier_default, &reading);
    return g_steal_pointer(&catalog);
}

json_t *
mca_discovery_classify(McaDiscovery *discovery, const char *image, GError **error)
{
    return ask_once(discovery, &labels_question, image, error);
}

char *
mca_discovery_read_version(McaDiscovery *discovery, const char *image, GError **error)
{
    g_autoptr(json_t) class = mca_discovery_classify(discovery, image, error);
    return g_strdup(mca_json_get_string(class, "version"));
}
