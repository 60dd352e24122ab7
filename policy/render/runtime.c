#include "policy/render/runtime.h"

#include "common/document/quantity.h"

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
    g_autofree char *path = g_strconcat(MCA_CRIO_DROPIN_DIR "01-ctrcfg-", field, NULL);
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
