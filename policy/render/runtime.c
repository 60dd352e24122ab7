#include "policy/render/runtime.h"

#include "common/collections.h"
#include "common/quantity.h"
#include "common/text.h"
#include "common/toml.h"

#define DROPIN_DIR "/etc/crio/crio.conf.d/"
#define SETTINGS "spec.containerRuntimeConfig"
#define MIN_PIDS 20
#define MIN_LOG_BYTES 8192 /* conmon's buffer; CRI-O does not start with less */

static const McaField runtime_fields[] = {
    {"logLevel", MCA_FIELD_STRING}, {"defaultRuntime", MCA_FIELD_STRING}, {"pidsLimit", MCA_FIELD_INTEGER},
    {"logSizeMax", MCA_FIELD_ANY},  {"overlaySize", MCA_FIELD_ANY},       {NULL},
};

static const McaField spec_fields[] = {
    {"machineConfigPoolSelector", MCA_FIELD_OBJECT},
    {"containerRuntimeConfig", MCA_FIELD_OBJECT, runtime_fields},
    {NULL},
};

typedef struct {
    McaGeneration *generation;
    json_t *object;
    json_t *settings;
} Runtime;

static void
add_dropin(const Runtime *runtime, const char *field, const char *key, const char *value)
{
    g_autofree char *path = g_strconcat(DROPIN_DIR "01-ctrcfg-", field, NULL);
    g_autofree char *text = g_strdup_printf("[crio]\n  [crio.runtime]\n    %s = %s\n", key, value);
    g_autoptr(json_t) origins = json_pack("[O]", runtime->object);
    mca_generation_add_file(runtime->generation, path, text, origins);
}

static void
add_word(const Runtime *runtime, const char *field, const char *key, const char *const *choices)
{
    int index = mca_schema_choose(runtime->settings, field, SETTINGS, choices, runtime->generation->reading);
    g_autofree char *quoted = index >= 0 ? g_strdup_printf("\"%s\"", choices[index]) : NULL;
    if (quoted != NULL)
        add_dropin(runtime, field, key, quoted);
}

/* 0 if it is absent, or refused. */
static gint64
read_amount(const Runtime *runtime, const char *field)
{
    json_t *value = json_object_get(runtime->settings, field);
    gint64 amount = json_integer_value(value);

    if (value != NULL && !json_is_integer(value) &&
        !(json_is_string(value) && mca_quantity_parse(json_string_value(value), &amount)))
        mca_reading_refuse(runtime->generation->reading, MCA_ERROR_INVALID_CONFIG, value, runtime->settings,
                           SETTINGS ".%s is no amount; write one such as 50Mi", field);
    return amount;
}

static void
add_limit(const Runtime *runtime, const char *field, const char *key, gint64 limit, int least)
{
    g_autofree char *digits = g_strdup_printf("%" G_GINT64_FORMAT, limit);

    if (limit > 0 && limit < least)
        mca_reading_refuse(runtime->generation->reading, MCA_ERROR_INVALID_CONFIG,
                           json_object_get(runtime->settings, field), NULL,
                           SETTINGS ".%s is too small; write at least %d, or -1 for no limit", field, least);
    else
        add_dropin(runtime, field, key, digits);
}

void
mca_runtime_generate(McaGeneration *generation)
{
    static const char *const levels[] = {"fatal", "panic", "error", "warn", "info", "debug", "trace", NULL};
    static const char *const runtimes[] = {"crun", "runc", NULL};
    json_t *object = mca_generation_select(generation, MCA_OBJECT_RUNTIME_CONFIG, spec_fields);
    g_autoptr(json_t) spec = mca_object_read_spec(object, spec_fields, generation->reading);
    const Runtime runtime = {generation, object, json_object_get(spec, "containerRuntimeConfig")};

    add_word(&runtime, "logLevel", "log_level", levels);
    add_word(&runtime, "defaultRuntime", "default_runtime", runtimes);
    if (json_object_get(runtime.settings, "pidsLimit") != NULL)
        add_limit(&runtime, "pidsLimit", "pids_limit", read_amount(&runtime, "pidsLimit"), MIN_PIDS);

    /* A cluster gives 0 for a size that is not set. */
    gint64 log_bytes = read_amount(&runtime, "logSizeMax");
    if (log_bytes != 0)
        add_limit(&runtime, "logSizeMax", "log_size_max", log_bytes, MIN_LOG_BYTES);
    if (read_amount(&runtime, "overlaySize") != 0)
        mca_reading_warn(generation->reading, json_object_get(runtime.settings, "overlaySize"), NULL,
                         SETTINGS
                         ".overlaySize is ignored; supply /etc/containers/storage.conf with that size");
}

static gboolean
lacks_runc(const char *stream)
{
    return g_strcmp0(stream, "rhel-10") == 0 || g_strcmp0(stream, "centos-10") == 0;
}

/* The drop-in that has the last word, if that is runc. Those that cannot be read go to @faults. */
static const McaEntry *
find_runc(const McaConfig *config, McaFindings *faults)
{
    const McaEntry *found = NULL;

    MCA_FOREACH (const McaEntry, entry, config->entries) {
        if (entry->contents == NULL || !g_str_has_prefix(entry->path, DROPIN_DIR))
            continue;

        g_autoptr(GError) error = NULL;
        g_autofree char *text = mca_text_from_bytes(entry->contents);
        g_autoptr(json_t) settings = mca_toml_parse(text, &error);
        const char *name = mca_json_get_string(settings, "crio.runtime.default_runtime");
        if (settings == NULL)
            mca_findings_refuse(faults, MCA_ERROR_INVALID_CONFIG,
                                "%s: it is not TOML, so the default runtime is not known: %s", entry->where,
                                error->message);
        else if (name != NULL)
            found = g_str_equal(name, "runc") ? entry : NULL;
    }
    return found;
}

/* Where there are no streams, an image that cannot be read holds up nothing but its own pull. */
static char *
ask_for_stream(const McaConfig *config, const McaOsChoice *choice, const McaInspector *inspector,
               McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) class = inspector->classify(inspector->data, config->os->image, &error);

    if (class == NULL && choice->stream != NULL)
        mca_findings_refuse(findings, mca_error_from_name(mca_error_name(error)),
                            "%s: it is not known whether the image has runc: %s", config->image_where,
                            error->message);
    else if (class == NULL)
        mca_findings_warn(findings, "%s: it is not known whether the image has runc: %s", config->image_where,
                          error->message);
    return g_strdup(mca_json_get_string(class, "stream"));
}

void
mca_runtime_check(const McaConfig *config, const McaCatalog *catalog, const McaOsChoice *choice,
                  const McaInspector *inspector, McaFindings *findings)
{
    g_autoptr(McaFindings) faults = mca_findings_new();
    const McaEntry *runc = find_runc(config, faults);
    g_autofree char *stream =
        g_strdup(choice->pinned_by == NULL ? choice->stream
                                           : mca_catalog_name_image(catalog, config->os->image, NULL));

    if (stream == NULL && choice->pinned_by != NULL && runc != NULL && inspector != NULL)
        stream = ask_for_stream(config, choice, inspector, findings);
    if (!lacks_runc(stream))
        return;

    mca_findings_add_all(findings, faults);
    if (runc != NULL)
        mca_findings_refuse(
            findings, MCA_ERROR_INVALID_CONFIG,
            "%s: the default runtime is runc, which stream %s lacks; choose crun, or another stream",
            runc->where, stream);
}
