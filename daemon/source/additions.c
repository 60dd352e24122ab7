#include "daemon/source/additions.h"

#include "common/collections.h"
#include "daemon/source/manifest-files.h"
#include "policy/render/merge.h"
#include "policy/render/pool.h"

#define RENDERED_PREFIX "rendered-"

static gboolean
is_same_object(const json_t *a, const json_t *b, McaObjectKind kind)
{
    return mca_object_get_name(a) != NULL && g_strcmp0(mca_object_get_name(a), mca_object_get_name(b)) == 0 &&
           (!mca_kind_get_info(kind)->namespaced ||
            g_strcmp0(mca_json_get_string(a, "metadata.namespace"),
                      mca_json_get_string(b, "metadata.namespace")) == 0);
}

/* The first @count of @objects are the source's own. */
static void
drop_replaced(json_t *objects, size_t count, McaObjectKind kind)
{
    for (size_t own = count; own-- > 0;) {
        gboolean replaced = FALSE;
        for (size_t added = count; added < json_array_size(objects) && !replaced; added++)
            replaced = is_same_object(json_array_get(objects, own), json_array_get(objects, added), kind);
        if (replaced) {
            json_array_remove(objects, own);
            count--;
        }
    }
}

void
mca_additions_add(const McaSource *source, McaManifests *manifests, McaFindings *findings)
{
    size_t counts[MCA_N_KINDS];

    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        counts[kind] = json_array_size(manifests->objects[kind]);
    for (const char *const *path = source->with; path != NULL && *path != NULL; path++)
        mca_manifest_files_add("--with", *path, manifests, findings);
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        drop_replaced(manifests->objects[kind], counts[kind], kind);
}

/* The controller names its configs rendered-POOL-HASH. */
static char *
find_pool(const McaSource *source, const char *name)
{
    const char *rest = g_str_has_prefix(name, RENDERED_PREFIX) ? name + strlen(RENDERED_PREFIX) : "";
    const char *dash = strrchr(rest, '-');
    return source->pool == NULL && dash != NULL ? g_strndup(rest, dash - rest)
                                                : g_strdup(source->settings->pool);
}

static void
warn_of_other_kinds(const McaManifests *manifests, const McaReading *reading)
{
    size_t i;
    json_t *object;

    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        if (kind != MCA_OBJECT_MACHINE_CONFIG)
            json_array_foreach (manifests->objects[kind], i, object)
                mca_reading_warn(reading, object, NULL,
                                 "skipped; only the cluster's controller knows what this kind would give");
}

/* The merge takes the images of a generated config for nobody's choice, and leaves them out. */
static void
keep_image(json_t *spec, const McaConfig *base, const char *field)
{
    if (mca_json_get_string(spec, field) == NULL && mca_json_get_string(base->spec, field) != NULL)
        json_object_set(spec, field, json_object_get(base->spec, field));
}

static McaConfig *
merge_over(const McaConfig *base, const GPtrArray *added, const McaReading *reading)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)mca_config_free);
    g_autoptr(McaFindings) told = mca_findings_new();
    const McaReading quiet = {reading->places, told};

    g_ptr_array_add(inputs, mca_config_new(base->manifest, &quiet));
    MCA_FOREACH (json_t, manifest, added)
        g_ptr_array_add(inputs, mca_config_new(manifest, reading));

    json_t *spec = mca_merge_configs(inputs, reading->places);
    keep_image(spec, base, "osImageURL");
    keep_image(spec, base, "baseOSExtensionsContainerImage");

    g_autofree char *name = g_strconcat(base->name, "-preview", NULL);
    g_autoptr(json_t) manifest = json_pack("{s:s, s:s, s:{s:s}, s:o}", "apiVersion", MCA_API_GROUP "/v1",
                                           "kind", "MachineConfig", "metadata", "name", name, "spec", spec);
    return mca_config_new(manifest, mca_findings_ok(reading->findings) ? reading : &quiet);
}

void
mca_additions_merge(const McaSource *source, McaRequest *request)
{
    McaTarget *target = request->target;
    if (source->with == NULL || target == NULL)
        return;

    g_autoptr(McaManifests) manifests = mca_manifests_new();
    const McaReading reading = {manifests->places, request->findings};
    g_autofree char *pool = find_pool(source, target->config->name);
    mca_additions_add(source, manifests, request->findings);
    warn_of_other_kinds(manifests, &reading);

    g_autoptr(GPtrArray) added = mca_pool_select(manifests, pool, &reading);
    if (added->len > 0) {
        g_autoptr(McaConfig) base = target->config;
        target->config = merge_over(base, added, &reading);
        mca_findings_warn(request->findings,
                          "--with is merged over %s; the controller merges by name, and also drops what an "
                          "older version of the same MachineConfig had",
                          base->name);
    }
    if (!mca_findings_ok(request->findings))
        request->sound_part = g_steal_pointer(&request->target);
}
