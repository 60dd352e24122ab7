#include "policy/render/generators.h"

#include "common/config/ignition.h"
#include "policy/render/images/images.h"
#include "policy/render/kubelet.h"
#include "policy/render/merge.h"
#include "policy/render/runtime.h"

typedef struct {
    const char *name;
    void (*run)(McaGeneration *generation);
} Generator;

static const Generator generators[] = {
    {"registries", mca_images_generate},
    {"containerruntime", mca_runtime_generate},
    {"kubelet", mca_kubelet_generate},
};

/* Decoding all files once more is dear, so it is done only if there is an object to generate from. */
static gboolean
has_work(const McaManifests *manifests)
{
    for (McaObjectKind kind = 0; kind < MCA_N_KINDS; kind++)
        if (mca_kind_get_info(kind)->gives_files && json_array_size(manifests->objects[kind]) > 0)
            return TRUE;
    return FALSE;
}

/* Its faults are those of the inputs, which have been told. */
static McaConfig *
merge_supplied(GPtrArray *inputs, McaPlaces *places)
{
    g_autoptr(McaFindings) repeated = mca_findings_new();
    g_autoptr(json_t) manifest = json_pack("{s:{s:s}, s:o}", "metadata", "name", "supplied", "spec",
                                           mca_merge_configs(inputs, places));
    return mca_config_new(manifest, &(McaReading){places, repeated});
}

/* NULL if it has nothing to add. */
static McaConfig *
generate(const Generator *generator, McaGeneration *generation)
{
    g_autoptr(json_t) spec =
        json_pack("{s:[], s:{s:{s:s}, s:{s:[]}, s:{s:[]}}}", "kernelArguments", "config", "ignition",
                  "version", MCA_IGNITION_VERSION, "storage", "files", "systemd", "units");
    generation->spec = spec;
    generator->run(generation);
    generation->spec = NULL;

    json_t *first = json_array_get(mca_json_get(spec, "config.storage.files"), 0);
    if (first == NULL)
        first = json_array_get(mca_json_get(spec, "config.systemd.units"), 0);
    if (first == NULL)
        return NULL;

    g_autoptr(json_t) manifest =
        json_pack("{s:{s:s+}, s:O}", "metadata", "name", "generated-", generator->name, "spec", spec);
    return mca_config_new(mca_places_inherit(generation->reading->places, manifest, first),
                          generation->reading);
}

/* The host will have the supplied settings, whatever those of the machine that renders. */
static char *
choose_kubelet_config(const McaRenderOptions *options, const McaConfig *supplied)
{
    char *path = options->read_kubelet_config != NULL ? options->read_kubelet_config(supplied) : NULL;
    if (path != NULL)
        return path;
    return g_strdup(options->kubelet_config != NULL ? options->kubelet_config : MCA_KUBELET_CONFIG);
}

void
mca_generators_run(const McaManifests *manifests, const McaCatalog *catalog, const McaRenderOptions *options,
                   GPtrArray *inputs, json_t *origins, const McaReading *reading)
{
    if (!has_work(manifests))
        return;

    /* How a pool rolls out has no bearing on its config. */
    g_autoptr(McaFindings) unrelated = mca_findings_new();
    g_autoptr(McaPool) pool =
        mca_pool_new(manifests, options->pool, &(McaReading){reading->places, unrelated});
    g_autoptr(McaConfig) supplied = merge_supplied(inputs, reading->places);
    g_autofree char *version = catalog != NULL && catalog->release != NULL
                                   ? g_strdup(catalog->release->version)
                                   : mca_release_find_version(manifests, reading);
    g_autofree char *kubelet_config = choose_kubelet_config(options, supplied);
    McaGeneration generation = {manifests, pool,    supplied,          kubelet_config,
                                version,   reading, .origins = origins};

    for (gsize i = 0; i < G_N_ELEMENTS(generators); i++) {
        McaConfig *config = generate(&generators[i], &generation);
        if (config != NULL)
            g_ptr_array_add(inputs, config);
    }
}
