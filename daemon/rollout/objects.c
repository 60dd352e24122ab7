#include "daemon/rollout/objects.h"

#include "common/collections.h"
#include "daemon/kube/mirror.h"

#define PATIENCE 30 /* quiet periods, after which objects that keep changing are taken anyway */
#define MAX_SOAK_S 1000000

struct McaObjects {
    guint quiet_ms;
    McaObjectsFunc changed;
    gpointer data;
    McaMirror *mirrors[MCA_N_KINDS]; /* an item is the GBytes of an object, or the json_t of a pool */

    McaManifests *pools;
    GBytes *pools_text;
    guint pools_serial;

    GBytes *manifest;
    char *hash;
    guint timer;
    gint64 unsettled_since_us;
};

/* Without what the server keeps for itself, so that only an edit is news. */
static gpointer
reduce(json_t *object, gpointer unused)
{
    static const char *const noise[] = {"resourceVersion", "managedFields", "uid"};
    json_t *metadata = json_object_get(object, "metadata");

    for (gsize i = 0; i < G_N_ELEMENTS(noise); i++)
        json_object_del(metadata, noise[i]);
    json_object_del(json_object_get(metadata, "annotations"),
                    "kubectl.kubernetes.io/last-applied-configuration");
    return mca_json_dump(object, JSON_COMPACT | JSON_SORT_KEYS);
}

static void
append_item(GString *list, GBytes *item)
{
    gsize size;
    const char *text = g_bytes_get_data(item, &size);

    if (size > 0 && list->len > 0)
        g_string_append_c(list, ',');
    g_string_append_len(list, text, (gssize)size);
}

static gboolean
is_whole(const McaObjects *objects)
{
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        if (objects->mirrors[kind] != NULL && !mca_mirror_is_synced(objects->mirrors[kind]))
            return FALSE;
    return mca_objects_get_error(objects) == NULL;
}

static GBytes *
join_all(const McaObjects *objects)
{
    GString *list = g_string_new(NULL);

    append_item(list, objects->pools_text);
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++) {
        if (objects->mirrors[kind] == NULL || kind == MCA_OBJECT_POOL)
            continue;
        g_autoptr(GPtrArray) items = mca_mirror_list(objects->mirrors[kind]);
        MCA_FOREACH (GBytes, item, items)
            append_item(list, item);
    }
    g_string_prepend(list, "{\"kind\":\"List\",\"items\":[");
    return g_string_free_to_bytes(g_string_append(list, "]}"));
}

static gboolean
on_settled(gpointer data)
{
    McaObjects *objects = data;

    objects->timer = 0;
    if (is_whole(objects)) {
        objects->manifest = join_all(objects);
        objects->hash = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, objects->manifest);
        objects->changed(objects->data);
    }
    return G_SOURCE_REMOVE;
}

static void
unsettle(McaObjects *objects)
{
    gint64 now = g_get_monotonic_time();

    g_clear_pointer(&objects->manifest, g_bytes_unref);
    g_clear_pointer(&objects->hash, g_free);
    if (objects->timer == 0)
        objects->unsettled_since_us = now;
    else if (now - objects->unsettled_since_us > PATIENCE * G_TIME_SPAN_MILLISECOND * objects->quiet_ms)
        return;
    g_clear_handle_id(&objects->timer, g_source_remove);
    objects->timer = g_timeout_add(objects->quiet_ms, on_settled, objects);
}

static void
on_edit(gpointer data)
{
    McaObjects *objects = data;
    unsettle(objects);
    objects->changed(objects->data);
}

/* A pool's status is no edit. */
static void
read_pools(McaObjects *objects)
{
    g_autoptr(GPtrArray) items = mca_mirror_list(objects->mirrors[MCA_OBJECT_POOL]);
    GString *list = g_string_new(NULL);

    json_array_clear(objects->pools->objects[MCA_OBJECT_POOL]);
    MCA_FOREACH (json_t, pool, items) {
        g_autoptr(json_t) copy = json_deep_copy(pool);
        json_object_del(copy, "status");
        g_autoptr(GBytes) item = reduce(copy, NULL);
        append_item(list, item);
        json_array_append(objects->pools->objects[MCA_OBJECT_POOL], pool);
    }

    g_autoptr(GBytes) before = objects->pools_text;
    objects->pools_text = g_string_free_to_bytes(list);
    gboolean edited = !g_bytes_equal(before, objects->pools_text);
    objects->pools_serial += edited;
    if (edited || (objects->manifest != NULL ? !is_whole(objects) : objects->timer == 0))
        unsettle(objects);
}

static void
on_pools(gpointer data)
{
    McaObjects *objects = data;
    read_pools(objects);
    objects->changed(objects->data);
}

static McaMirror *
mirror_kind(McaObjects *objects, McaApi *api, McaObjectKind kind)
{
    const McaKindInfo *info = mca_kind_get_info(kind);
    g_autofree char *what = g_strconcat(info->plural, ".", info->group, NULL);
    g_autofree char *path = g_strjoin("/", "/apis", info->group, info->versions[0], info->plural, NULL);
    McaMirrorSpec spec = {what, path, .lasting = TRUE, .changed = on_pools, .data = objects};

    if (kind != MCA_OBJECT_POOL) {
        spec.reduce = reduce;
        spec.free_item = (GDestroyNotify)g_bytes_unref;
        spec.equal = g_bytes_equal;
        spec.changed = on_edit;
    }
    return mca_mirror_new(api, &spec);
}

McaObjects *
mca_objects_new(McaApi *api, guint quiet_ms, McaObjectsFunc changed, gpointer data)
{
    McaObjects *objects = g_new(McaObjects, 1);

    *objects = (McaObjects){
        quiet_ms,         changed, data, .pools = mca_manifests_new(), .pools_text = g_bytes_new(NULL, 0),
        .pools_serial = 1};
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        if (!mca_kind_get_info(kind)->files_only && kind != MCA_OBJECT_PINNED_IMAGE_SET) /* see daemon/pins */
            objects->mirrors[kind] = mirror_kind(objects, api, kind);
    return objects;
}

void
mca_objects_free(McaObjects *objects)
{
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        mca_mirror_free(objects->mirrors[kind]);
    g_clear_handle_id(&objects->timer, g_source_remove);
    mca_manifests_free(objects->pools);
    g_bytes_unref(objects->pools_text);
    g_clear_pointer(&objects->manifest, g_bytes_unref);
    g_free(objects->hash);
    g_free(objects);
}

GBytes *
mca_objects_get_manifest(const McaObjects *objects)
{
    return objects->manifest;
}

const char *
mca_objects_get_hash(const McaObjects *objects)
{
    return objects->hash;
}

const GError *
mca_objects_get_error(const McaObjects *objects)
{
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        if (objects->mirrors[kind] != NULL && mca_mirror_get_error(objects->mirrors[kind]) != NULL)
            return mca_mirror_get_error(objects->mirrors[kind]);
    return NULL;
}

const McaManifests *
mca_objects_get_pools(const McaObjects *objects)
{
    return objects->pools;
}

guint
mca_objects_get_pools_serial(const McaObjects *objects)
{
    return objects->pools_serial;
}

guint64
mca_objects_mark_pools(const McaObjects *objects)
{
    return mca_mirror_mark(objects->mirrors[MCA_OBJECT_POOL]);
}

void
mca_objects_offer_pool(McaObjects *objects, json_t *pool, guint64 mark)
{
    mca_mirror_offer(objects->mirrors[MCA_OBJECT_POOL], pool, mark);
    read_pools(objects);
}

McaPace
mca_pace_read(const McaManifests *pools, const char *name, McaFindings *findings)
{
    g_autoptr(McaFindings) ignored = mca_findings_new();
    const McaReading reading = {NULL, findings != NULL ? findings : ignored};
    McaPool *pool = mca_pool_new(pools, name, &reading);
    const char *soak = json_string_value(mca_object_get_annotation(pool->object, MCA_POOL_SOAK_ANNOTATION));
    guint64 soak_s = 0;

    if (soak != NULL && !g_ascii_string_to_unsigned(soak, 10, 0, MAX_SOAK_S, &soak_s, NULL))
        mca_findings_refuse(reading.findings, MCA_ERROR_INVALID_MANIFEST,
                            "MachineConfigPool %s: the annotation " MCA_POOL_SOAK_ANNOTATION
                            " is no whole number up to %d; write one, such as \"600\"",
                            name, MAX_SOAK_S);
    return (McaPace){
        pool, json_string_value(mca_object_get_annotation(pool->object, MCA_POOL_RETRY_ANNOTATION)), soak_s};
}

void
mca_pace_clear(McaPace *pace)
{
    g_clear_pointer(&pace->pool, mca_pool_free);
}
