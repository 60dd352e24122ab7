#include "daemon/pins/pin-watch.h"

#include "common/collections.h"
#include "common/config/machine-config.h"
#include "daemon/cluster/node-json.h"
#include "daemon/kube/mirror.h"
#include "policy/node/pinned-images.h"
#include "policy/render/pool.h"

#define GROUP_PATH "/apis/" MCA_API_GROUP "/v1/"

struct McaPinWatch {
    McaApi *api;
    McaPinWatchFunc changed;
    gpointer data;
    json_t *labels;
    McaMirror *pools;
    McaMirror *sets; /* only while one of the Node's pools names any, which is rare */
};

/* A pool's status changes with each node of a rollout, and is large. */
static gpointer
reduce_pool(json_t *pool, gpointer unused)
{
    return json_pack("{s:s, s:{s:s?}, s:{s:O*, s:O*}}", "kind", "MachineConfigPool", "metadata", "name",
                     mca_object_get_name(pool), "spec", "nodeSelector",
                     mca_json_get(pool, "spec.nodeSelector"), "pinnedImageSets",
                     mca_json_get(pool, "spec.pinnedImageSets"));
}

/* Its annotations may hold all of it once more. */
static gpointer
reduce_set(json_t *set, gpointer unused)
{
    return json_pack("{s:s, s:{s:s?, s:O*}, s:O*}", "kind", "PinnedImageSet", "metadata", "name",
                     mca_object_get_name(set), "generation", mca_json_get(set, "metadata.generation"), "spec",
                     mca_json_get(set, "spec"));
}

static void
free_item(gpointer item)
{
    json_decref(item);
}

static gboolean
items_equal(gconstpointer a, gconstpointer b)
{
    return json_equal(a, b);
}

static void on_news(gpointer data);

static McaMirror *
follow(McaPinWatch *watch, const char *what, const char *path, McaMirrorReduceFunc reduce)
{
    const McaMirrorSpec spec = {what,
                                path,
                                .optional = TRUE,
                                .reduce = reduce,
                                .free_item = free_item,
                                .equal = items_equal,
                                .changed = on_news,
                                .data = watch};
    return mca_mirror_new(watch->api, &spec);
}

/* Returns whether they are known. */
static gboolean
take_objects(McaManifests *manifests, const McaMirror *mirror, McaFindings *findings)
{
    g_autoptr(GPtrArray) objects = mca_mirror_list(mirror);

    MCA_FOREACH (json_t, object, objects) {
        g_autoptr(GBytes) bytes = mca_json_dump(object, JSON_COMPACT);
        mca_manifests_add(manifests, bytes, "the cluster", findings);
    }
    return mca_mirror_is_synced(mirror) && !mca_mirror_is_absent(mirror);
}

static void
on_news(gpointer data)
{
    McaPinWatch *watch = data;
    g_autoptr(McaManifests) manifests = mca_manifests_new();
    g_autoptr(McaFindings) findings = mca_findings_new();
    if (watch->labels == NULL || !take_objects(manifests, watch->pools, findings))
        return;

    g_auto(GStrv) pools =
        mca_pool_list_for_node(manifests, watch->labels, &(McaReading){manifests->places, findings});
    g_auto(GStrv) names = mca_pinned_sets_list_names(manifests, (const char *const *)pools);
    if (names[0] == NULL)
        g_clear_pointer(&watch->sets, mca_mirror_free);
    else if (watch->sets == NULL)
        watch->sets = follow(watch, "the pinned image sets", GROUP_PATH "pinnedimagesets", reduce_set);
    if (watch->sets != NULL && !take_objects(manifests, watch->sets, findings))
        return;

    g_autoptr(GPtrArray) sets = mca_pinned_sets_read(manifests, (const char *const *)pools, findings);
    MCA_FOREACH (const char, warning, findings->warnings)
        g_warning("%s", warning);
    watch->changed(sets, watch->data);
}

McaPinWatch *
mca_pin_watch_new(McaApi *api, McaPinWatchFunc changed, gpointer data)
{
    McaPinWatch *watch = g_new(McaPinWatch, 1);

    *watch = (McaPinWatch){api, changed, data};
    watch->pools =
        follow(watch, "the pools' pinned image sets", GROUP_PATH "machineconfigpools", reduce_pool);
    return watch;
}

void
mca_pin_watch_free(McaPinWatch *watch)
{
    mca_mirror_free(watch->sets);
    mca_mirror_free(watch->pools);
    json_decref(watch->labels);
    g_free(watch);
}

void
mca_pin_watch_set_labels(McaPinWatch *watch, GHashTable *labels)
{
    g_autoptr(json_t) object = mca_node_labels_to_json(labels);

    if (json_equal(object, watch->labels))
        return;
    json_decref(watch->labels);
    watch->labels = g_steal_pointer(&object);
    on_news(watch);
}
