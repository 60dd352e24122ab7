#include "policy/render/build-context.h"

#include "common/collections.h"
#include "common/document/yaml-writer.h"
#include "common/image/image-ref.h"
#include "common/text.h"
#include "policy/os/extension-trees.h"
#include "policy/render/baked.h"
#include "policy/render/imagined-host.h"
#include "policy/render/layering.h"
#include "policy/rpm/table.h"

#define CONFIG_TAR "config.tar"
#define SCRIPT "extend.sh"
#define PACKAGES "packages"
#define PUSH_SPEC "push-spec"
#define OS_BUILD "machineosbuild.yaml.in"
#define MOUNTS "/run/mcagent-"
/* The Containerfile's first two lines, by which an earlier context is known. The files' names follow. */
#define MARK "# Written by mcagent render, which replaces it.\n"
#define INVENTORY MARK "# Written with it:"

const char *const mca_build_context_names[] = {MCA_CONTAINERFILE, CONFIG_TAR, SCRIPT, PACKAGES,
                                               PUSH_SPEC,         OS_BUILD,   NULL};

typedef struct {
    const McaConfig *config;
    const McaReading *reading;
    GHashTable *files;
    GString *steps; /* the Containerfile */
} Context;

static void
put_text(Context *context, const char *name, const char *text)
{
    g_hash_table_insert(context->files, (char *)name, g_bytes_new(text, strlen(text)));
}

/* What passes is safe in a Containerfile too. */
static McaImageRef *
parse_image(const Context *context, const char *image, const char *where, const char *field)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaImageRef) reference = mca_image_ref_parse(image, &error);

    if (reference != NULL && !mca_image_ref_is_layout(reference))
        return g_steal_pointer(&reference);
    return mca_null(mca_findings_refuse(
        context->reading->findings, MCA_ERROR_INVALID_IMAGE_REFERENCE, "%s: %s: %s", where, field,
        error != NULL ? error->message
                      : "a build cannot use a layout on a host; name an image in a registry"));
}

static char *
spell_image(const Context *context, const char *image, const char *where, const char *field)
{
    g_autoptr(McaImageRef) reference = parse_image(context, image, where, field);
    return reference != NULL ? mca_image_ref_to_string(reference) : g_strdup("");
}

static char *
choose_base(const Context *context, json_t *os_config)
{
    const McaConfig *config = context->config;
    g_autoptr(json_t) override = mca_layering_make_override(os_config, context->reading);

    if (override != NULL)
        mca_reading_warn(context->reading, os_config, NULL,
                         "the build starts from the pre-built image, and keeps all that is in it; to start "
                         "from the OS, remove that annotation");
    if (config->os->image != NULL)
        return spell_image(context, config->os->image, config->image_where, "osImageURL");
    mca_findings_refuse(context->reading->findings, MCA_ERROR_INVALID_CONFIG,
                        "%s: there is no OS image to build on; add an OSImageStream, or set spec.osImageURL",
                        config->where);
    return g_strdup("");
}

static void
add_config(Context *context)
{
    g_auto(McaBaked) baked = mca_bake(context->config);

    if (baked.left_out->len > 0)
        g_string_append(context->steps, "# Left to the agent on the host:\n");
    MCA_FOREACH (const char, line, baked.left_out)
        g_string_append_printf(context->steps, "#   %s\n", line);
    if (baked.tar != NULL) {
        g_hash_table_insert(context->files, CONFIG_TAR, g_steal_pointer(&baked.tar));
        g_string_append(context->steps, "ADD " CONFIG_TAR " /\n");
    }
    if (baked.has_anchors)
        g_string_append(context->steps, "RUN if command -v update-ca-trust; then update-ca-trust; fi\n");
}

static void
add_row(GString *rows, const char *release, const char *kind, GHashTable *entries, const char *name)
{
    const McaRpmEntry *entry = g_hash_table_lookup(entries, name);
    if (entry == NULL)
        return;

    g_string_append_printf(rows, "%s %s %s", release != NULL ? release : "any", kind, name);
    MCA_FOREACH (const char, package, entry->required)
        g_string_append_printf(rows, " %s", package);
    MCA_FOREACH (const char, package, entry->optional)
        g_string_append_printf(rows, " %s?", package);
    g_string_append_c(rows, '\n');
}

static void
add_rows(const Context *context, GString *rows, McaTree *host, const char *release)
{
    const McaOsSpec *os = context->config->os;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaRpmTable) table = mca_rpm_table_load(host, release, &error);
    if (table == NULL) {
        mca_findings_add_error(context->reading->findings, error);
        return;
    }

    add_row(rows, release, "kernel", table->kernels, MCA_KERNEL_DEFAULT);
    if (!g_str_equal(os->kernel_type, MCA_KERNEL_DEFAULT))
        add_row(rows, release, "kernel", table->kernels, os->kernel_type);
    for (char **name = os->extensions; *name != NULL; name++)
        add_row(rows, release, "extension", table->extensions, *name);
}

/* Only the build sees which release the OS is, so it gets the rows of each that the table tells apart. */
static void
put_packages(Context *context)
{
    g_autoptr(McaTree) host = mca_imagined_host_new(context->config);
    g_autoptr(McaRpmTable) table = mca_rpm_table_load(host, NULL, NULL);
    g_autoptr(GPtrArray) releases =
        table != NULL ? mca_table_sorted_keys(table->releases) : g_ptr_array_new();
    g_autoptr(GString) rows = g_string_new(NULL);

    add_rows(context, rows, host, NULL);
    MCA_FOREACH (const char, release, releases)
        add_rows(context, rows, host, release);
    put_text(context, PACKAGES, rows->str);
}

static void
add_extensions(Context *context)
{
    const McaConfig *config = context->config;
    const McaOsSpec *os = config->os;

    if (os->extensions_image == NULL) {
        mca_findings_refuse(context->reading->findings,
                            os->extensions[0] != NULL ? MCA_ERROR_EXTENSION_UNAVAILABLE
                                                      : MCA_ERROR_KERNEL_TYPE_UNAVAILABLE,
                            "%s: spec.%s needs an extensions image; choose a stream that has one, or set "
                            "spec.baseOSExtensionsContainerImage",
                            config->where, os->extensions[0] != NULL ? "extensions" : "kernelType");
        return;
    }

    g_autofree char *image = spell_image(context, os->extensions_image, config->extensions_image_where,
                                         "baseOSExtensionsContainerImage");
    g_string_append_printf(context->steps,
                           "RUN --mount=type=bind,from=%s,target=" MOUNTS "extensions \\\n"
                           "    --mount=type=bind,target=" MOUNTS "context,z \\\n"
                           "    sh " MOUNTS "context/" SCRIPT " " MOUNTS "extensions %s",
                           image, os->kernel_type);
    for (char **name = os->extensions; *name != NULL; name++)
        g_string_append_printf(context->steps, " %s", *name);
    g_string_append_c(context->steps, '\n');
    put_text(context, SCRIPT, mca_extend_script);
    put_packages(context);
}

static json_t *
find_own_steps(const json_t *spec, const McaReading *reading)
{
    static const char *const architectures[] = {"NoArch", "AMD64", "ARM64", "PPC64LE", "S390X", NULL};
    json_t *found = NULL;
    size_t i;
    json_t *entry;

    json_array_foreach (json_object_get(spec, "containerFile"), i, entry) {
        int choice =
            mca_schema_choose(entry, "containerfileArch", "spec.containerFile", architectures, reading);
        if (choice > 0)
            mca_reading_warn(reading, entry, spec,
                             "spec.containerFile for %s is left out; only NoArch is used",
                             architectures[choice]);
        else if (found != NULL)
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, entry, spec,
                               "spec.containerFile has two entries for NoArch; join them");
        else
            found = entry;
    }
    return found;
}

static void
add_own_steps(Context *context, const json_t *spec)
{
    json_t *entry = find_own_steps(spec, context->reading);
    g_autofree char *text = g_strdup(mca_json_get_string(entry, "content"));

    if (entry != NULL && text == NULL)
        mca_reading_refuse(context->reading, MCA_ERROR_INVALID_MANIFEST, entry, spec,
                           "spec.containerFile has no content; write the steps there, or remove the entry");
    else if (text != NULL && g_str_has_suffix(g_strchomp(text), "\\"))
        mca_reading_refuse(context->reading, MCA_ERROR_INVALID_MANIFEST, entry, spec,
                           "spec.containerFile ends in a backslash; finish its last step");
    else if (text != NULL)
        g_string_append_printf(context->steps, "\n%s\n", text);
}

/* What a pipeline needs to publish the image. */
static void
put_destination(Context *context, const json_t *os_config, const json_t *spec)
{
    const char *given = mca_json_get_string(spec, "renderedImagePushSpec");
    if (given == NULL)
        return;
    g_autofree char *where = mca_places_describe(context->reading->places, os_config, NULL);
    g_autoptr(McaImageRef) reference = parse_image(context, given, where, "spec.renderedImagePushSpec");
    if (reference == NULL)
        return;
    if (reference->digest != NULL)
        mca_reading_refuse(
            context->reading, MCA_ERROR_INVALID_IMAGE_REFERENCE, os_config, NULL,
            "spec.renderedImagePushSpec has a digest, which only the build can give; name a tag");

    const char *name = context->config->name;
    g_autofree char *repository = mca_image_ref_get_repository(reference);
    g_autofree char *destination = mca_image_ref_to_string(reference);
    g_autoptr(json_t) build = json_pack(
        "{s:s, s:s, s:{s:s}, s:{s:{s:s}, s:{s:s}}, s:{s:s+, s:[{s:s, s:s}]}}", "apiVersion",
        MCA_API_GROUP "/v1", "kind", "MachineOSBuild", "metadata", "name", name, "spec", "machineConfig",
        "name", name, "machineOSConfig", "name", mca_object_get_name(os_config), "status",
        "digestedImagePushSpec", repository, "@DIGEST", "conditions", "type", "Succeeded", "status", "True");
    g_autofree char *yaml = mca_yaml_write(build);
    put_text(context, PUSH_SPEC, destination);
    put_text(context, OS_BUILD, yaml);
}

static void
put_containerfile(Context *context)
{
    g_autoptr(GString) text = g_string_new(INVENTORY);

    for (const char *const *name = mca_build_context_names; *name != NULL; name++)
        if (g_hash_table_contains(context->files, *name))
            g_string_append_printf(text, " %s", *name);
    g_string_append_printf(text, "\n%s", context->steps->str);
    put_text(context, MCA_CONTAINERFILE, text->str);
}

gboolean
mca_build_context_had(const char *containerfile, const char *name)
{
    if (g_str_equal(name, MCA_CONTAINERFILE) || !g_str_has_prefix(containerfile, INVENTORY))
        return g_str_has_prefix(containerfile, MARK);

    const char *rest = containerfile + strlen(INVENTORY);
    g_autofree char *line = g_strndup(rest, strcspn(rest, "\n"));
    g_auto(GStrv) names = g_strsplit(line, " ", -1);
    return g_strv_contains((const char *const *)names, name);
}

GHashTable *
mca_build_context_new(const McaManifests *manifests, const char *pool, const McaConfig *config,
                      McaFindings *findings)
{
    const McaReading reading = {manifests->places, findings};
    json_t *os_config = mca_layering_find(manifests, pool, &reading);
    if (os_config == NULL)
        return mca_null(
            mca_findings_refuse(findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                                "pool %s is not layered, so its hosts would not take the image; add "
                                "a MachineOSConfig whose spec.machineConfigPool.name is %s",
                                pool, pool));

    g_autoptr(json_t) spec = mca_layering_read_spec(os_config, &reading);
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_bytes_unref);
    g_autoptr(GString) steps = g_string_new(NULL);
    Context context = {config, &reading, files, steps};
    g_autofree char *base = choose_base(&context, os_config);

    g_string_append_printf(steps, "FROM %s AS configs\n", base);
    add_config(&context);
    if (mca_extension_trees_wanted(config->os))
        add_extensions(&context);
    add_own_steps(&context, spec);
    g_autofree char *name = g_shell_quote(config->name);
    /* Last, so that they are on the result whichever stage that starts from. */
    g_string_append_printf(steps, "\nLABEL machineconfig=%s machineconfigpool=%s baseOSContainerImage=%s\n",
                           name, pool, base);
    put_destination(&context, os_config, spec);
    put_containerfile(&context);
    return mca_findings_ok(findings) ? g_steal_pointer(&files) : NULL;
}
