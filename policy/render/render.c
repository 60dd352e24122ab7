#include "policy/render/render.h"

#include "common/collections.h"
#include "policy/render/explain.h"
#include "policy/render/generators.h"
#include "policy/render/layering.h"
#include "policy/render/merge.h"
#include "policy/render/pool.h"
#include "policy/render/runc.h"

#define NAME_DIGITS 20

static json_t *
find_lone_rendered(const McaManifests *manifests)
{
    json_t *configs = manifests->objects[MCA_OBJECT_MACHINE_CONFIG];
    json_t *first = json_array_get(configs, 0);
    const char *name = mca_json_get_string(first, "metadata.name");
    return json_array_size(configs) == 1 && name != NULL && g_str_has_prefix(name, "rendered-") ? first
                                                                                                : NULL;
}

static void
check_combination(const McaConfig *config, const McaReading *reading)
{
    if (g_strv_contains((const char *const *)config->os->extensions, "kernel-devel") &&
        !g_str_equal(config->os->kernel_type, MCA_KERNEL_DEFAULT))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, json_object_get(config->spec, "kernelType"),
                           NULL,
                           "spec.kernelType %s does not go with the extension kernel-devel, which is for the "
                           "default kernel; drop one",
                           config->os->kernel_type);
}

/* "sha256-" keeps our names apart from the controller's, which hash other bytes. */
static void
name_by_meaning(McaConfig *config, const char *pool)
{
    g_autofree char *digest = mca_config_digest(config);
    g_autofree char *name = g_strdup_printf("rendered-%s-sha256-%.*s", pool, NAME_DIGITS, digest);
    g_autofree char *where = g_strdup_printf("pool %s", pool);

    mca_string_set(&config->name, name);
    mca_string_set(&config->where, where);
    json_object_set_new(json_object_get(config->manifest, "metadata"), "name", json_string(name));
}

static GPtrArray *
read_inputs(const McaManifests *manifests, const char *pool, const McaReading *reading)
{
    g_autoptr(GPtrArray) selected = mca_pool_select(manifests, pool, reading);
    GPtrArray *inputs = g_ptr_array_new_with_free_func((GDestroyNotify)mca_config_free);

    MCA_FOREACH (json_t, manifest, selected)
        g_ptr_array_add(inputs, mca_config_new(manifest, reading));
    return inputs;
}

static void
add_pre_built_image(GPtrArray *inputs, const McaManifests *manifests, const char *pool,
                    const McaReading *reading)
{
    g_autoptr(json_t) manifest =
        mca_layering_make_override(mca_layering_find(manifests, pool, reading), reading);
    if (manifest != NULL)
        g_ptr_array_add(inputs, mca_config_new(manifest, reading));
}

static GPtrArray *
gather_inputs(const McaManifests *manifests, const McaCatalog *catalog, const McaRenderOptions *options,
              json_t *origins, const McaReading *reading)
{
    GPtrArray *inputs = read_inputs(manifests, options->pool, reading);

    /* If all MachineConfigs are for other pools, this is the wrong one, whatever could be generated for it.
     */
    if (inputs->len > 0 || json_array_size(manifests->objects[MCA_OBJECT_MACHINE_CONFIG]) == 0) {
        mca_generators_run(manifests, catalog, options, inputs, origins, reading);
        add_pre_built_image(inputs, manifests, options->pool, reading);
    }

    /* Rendering nothing would remove all that an earlier config wrote. */
    if (inputs->len == 0 && mca_findings_ok(reading->findings))
        mca_findings_refuse(
            reading->findings, MCA_ERROR_SOURCE_UNAVAILABLE,
            "pool %s selects no MachineConfig, so nothing is changed; add one with its role, or choose "
            "another --pool (a MachineConfig with an empty spec removes everything)",
            options->pool);
    return inputs;
}

static void
explain(const McaRenderOptions *options, GPtrArray *inputs, const json_t *origins, const McaOsChoice *choice,
        const McaReading *reading)
{
    if (options->explanation != NULL && mca_findings_ok(reading->findings))
        *options->explanation = mca_explain(inputs, origins, choice, reading->places);
}

static void
take_images(json_t *manifest, const McaCatalog *catalog, const McaOsChoice *choice)
{
    json_t *spec = json_object_get(manifest, "spec");
    gboolean remembers = catalog->discovered && catalog->default_name != NULL;
    g_autoptr(json_t) annotations =
        json_pack("{s:s*, s:s*}", MCA_STREAM_ANNOTATION, choice->pinned_by == NULL ? choice->stream : NULL,
                  MCA_DEFAULT_STREAM_ANNOTATION, remembers ? json_string_value(catalog->default_name) : NULL);

    if (choice->image != NULL)
        json_object_set(spec, "osImageURL", choice->image);
    if (choice->extensions_image != NULL)
        json_object_set(spec, "baseOSExtensionsContainerImage", choice->extensions_image);
    if (json_object_size(annotations) > 0)
        json_object_set(json_object_get(manifest, "metadata"), "annotations", annotations);
}

static McaConfig *
render_pool(const McaManifests *manifests, const McaCatalog *catalog, const McaRenderOptions *options,
            const McaReading *reading)
{
    const char *pool = options->pool;
    g_autoptr(json_t) origins = json_object();
    g_autoptr(GPtrArray) inputs = gather_inputs(manifests, catalog, options, origins, reading);
    g_autoptr(McaOsChoice) choice =
        catalog != NULL ? mca_streams_choose(manifests, catalog, pool, inputs, reading) : NULL;
    if (inputs->len == 0)
        return NULL;
    explain(options, inputs, origins, choice, reading);

    g_autoptr(json_t) manifest =
        json_pack("{s:s, s:s, s:{s:s}, s:o}", "apiVersion", MCA_API_GROUP "/v1", "kind", "MachineConfig",
                  "metadata", "name", pool, "spec", mca_merge_configs(inputs, reading->places));
    g_clear_pointer(&inputs, g_ptr_array_unref);
    if (choice != NULL)
        take_images(manifest, catalog, choice);

    /* The faults of the inputs are in the result too, and need not be told again. */
    g_autoptr(McaFindings) repeated = mca_findings_new();
    McaConfig *config = mca_config_new(
        manifest, mca_findings_ok(reading->findings) ? reading : &(McaReading){reading->places, repeated});
    check_combination(config, reading);
    if (choice != NULL && mca_findings_ok(reading->findings))
        mca_runc_check(config, catalog, choice, options->inspector, reading->findings);
    name_by_meaning(config, pool);
    return config;
}

static gboolean
serves_rendering_alone(McaObjectKind kind)
{
    return mca_kind_get_info(kind)->gives_files || kind == MCA_OBJECT_OS_IMAGE_STREAM ||
           kind == MCA_OBJECT_CONTROLLER_CONFIG || kind == MCA_OBJECT_CLUSTER_VERSION ||
           kind == MCA_OBJECT_IMAGE_STREAM || kind == MCA_OBJECT_CONFIG_MAP;
}

static McaConfig *
take_as_it_is(const McaManifests *manifests, json_t *rendered, const McaRenderOptions *options,
              const McaReading *reading)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new();
    size_t i;
    json_t *object;

    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        if (serves_rendering_alone(kind))
            json_array_foreach (manifests->objects[kind], i, object)
                mca_reading_warn(reading, object, NULL, "skipped; a rendered config is used as it is");

    g_ptr_array_add(inputs, mca_config_new(rendered, reading));
    explain(options, inputs, NULL, NULL, reading);
    return inputs->pdata[0];
}

McaConfig *
mca_render_with(const McaManifests *manifests, const McaCatalog *catalog, const McaRenderOptions *options,
                McaFindings *findings)
{
    const McaReading reading = {manifests->places, findings};
    json_t *rendered = find_lone_rendered(manifests);

    McaConfig *config = rendered != NULL ? take_as_it_is(manifests, rendered, options, &reading)
                                         : render_pool(manifests, catalog, options, &reading);
    if (config != NULL)
        config->faulty = !mca_findings_ok(findings);
    return config;
}

McaConfig *
mca_render(const McaManifests *manifests, const McaCatalog *catalog, const char *pool, McaFindings *findings)
{
    return mca_render_with(manifests, catalog, &(McaRenderOptions){pool}, findings);
}

gboolean
mca_render_uses_streams(const McaManifests *manifests)
{
    return find_lone_rendered(manifests) == NULL;
}

McaOsChoice *
mca_render_choose_os(const McaManifests *manifests, const McaCatalog *catalog, const char *pool,
                     McaFindings *findings)
{
    g_autoptr(McaFindings) unrelated = mca_findings_new();
    const McaReading quiet = {manifests->places, unrelated};
    json_t *rendered = find_lone_rendered(manifests);

    if (rendered != NULL) {
        g_autoptr(McaConfig) config = mca_config_new(rendered, &quiet);
        return mca_streams_recognize(catalog, config);
    }
    g_autoptr(GPtrArray) inputs = read_inputs(manifests, pool, &quiet);
    add_pre_built_image(inputs, manifests, pool, &quiet);
    return mca_streams_choose(manifests, catalog, pool, inputs, &(McaReading){manifests->places, findings});
}
