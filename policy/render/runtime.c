#include "policy/render/runtime.h"

#define DROPIN_DIR "/etc/crio/crio.conf.d/"

static const McaField runtime_fields[] = {
    {"logLevel", MCA_FIELD_STRING},
    {"defaultRuntime", MCA_FIELD_STRING},
    {NULL},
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
    const char *word = mca_json_get_string(runtime->settings, field);
    if (word == NULL)
        return;

    g_autofree char *offered = g_strjoinv(", ", (GStrv)choices);
    g_autofree char *quoted = g_strdup_printf("\"%s\"", word);
    if (g_strv_contains(choices, word))
        add_dropin(runtime, field, key, quoted);
    else
        mca_reading_refuse(
            runtime->generation->reading, MCA_ERROR_INVALID_CONFIG, json_object_get(runtime->settings, field),
            NULL, "spec.containerRuntimeConfig.%s %s is unknown; write one of %s", field, quoted, offered);
}

void
mca_runtime_generate(McaGeneration *generation)
{
    static const char *const levels[] = {"fatal", "panic", "error", "warn", "info", "debug", "trace", NULL};
    static const char *const runtimes[] = {"crun", "runc", NULL};
    json_t *object = mca_generation_select(generation, MCA_OBJECT_RUNTIME_CONFIG);
    g_autoptr(json_t) spec = mca_object_read_spec(object, spec_fields, generation->reading);
    const Runtime runtime = {generation, object, json_object_get(spec, "containerRuntimeConfig")};

    add_word(&runtime, "logLevel", "log_level", levels);
    add_word(&runtime, "defaultRuntime", "default_runtime", runtimes);
}
