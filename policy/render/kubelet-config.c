#include "policy/render/kubelet-config.h"

#include "common/document/quantity.h"
#include "policy/render/kubelet-fields.h"
#include "policy/render/tls-profile.h"

#define LOGGING_FILE "/etc/systemd/system/kubelet.service.d/20-logging.conf"
#define SIZING_FILE "/etc/node-sizing-enabled.env"
#define MAX_LOG_LEVEL 10

static const McaField spec_fields[] = {
    {"machineConfigPoolSelector", MCA_FIELD_OBJECT},
    {"kubeletConfig", MCA_FIELD_OBJECT},
    {"tlsSecurityProfile", MCA_FIELD_OBJECT},
    {"autoSizingReserved", MCA_FIELD_BOOLEAN},
    {"logLevel", MCA_FIELD_INTEGER},
    {NULL},
};

typedef struct {
    McaGeneration *generation;
    const McaReading *reading;
    json_t *origins;
    json_t *spec;
    json_t *own; /* spec.kubeletConfig, filtered */
} Layer;

static gboolean
is_empty(const json_t *value)
{
    return !json_is_boolean(value) &&
           json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
}

/* An empty one is what a program writes for a field that it does not set, so that is only dropped. */
static void
forbid(const Layer *layer, json_t *parent, const char *prefix, const char *key, const char *cure)
{
    json_t *value = json_object_get(parent, key);
    if (!is_empty(value))
        mca_reading_refuse(layer->reading, MCA_ERROR_INVALID_CONFIG, value, parent,
                           MCA_KUBELET_SETTINGS ".%s%s may not be set here; %s", prefix, key, cure);
    json_object_del(parent, key);
}

static gboolean
is_control_plane(const McaPool *pool)
{
    json_t *labels = mca_json_get(pool->object, "spec.nodeSelector.matchLabels");
    return g_str_equal(pool->name, "master") || g_str_equal(pool->name, "arbiter") ||
           json_object_get(labels, "node-role.kubernetes.io/master") != NULL ||
           json_object_get(labels, "node-role.kubernetes.io/control-plane") != NULL;
}

static void
drop_forbidden(const Layer *layer)
{
    static const char *const fixed[] = {"cgroupDriver", "clusterDNS", "clusterDomain", "failSwapOn"};
    static const char elsewhere[] = "remove it, or put it in the file that a MachineConfig supplies";
    json_t *static_pods = json_object_get(layer->own, "staticPodPath");

    json_object_del(layer->own, "apiVersion");
    json_object_del(layer->own, "kind");
    for (gsize i = 0; i < G_N_ELEMENTS(fixed); i++)
        forbid(layer, layer->own, "", fixed[i], elsewhere);
    forbid(layer, layer->own, "", "featureGates", "list the gates in the FeatureGate named cluster");
    forbid(layer, json_object_get(layer->own, "memorySwap"), "memorySwap.", "swapBehavior", elsewhere);
    if (!is_empty(static_pods) || (static_pods != NULL && is_control_plane(layer->generation->pool)))
        mca_reading_refuse(layer->reading, MCA_ERROR_INVALID_CONFIG, static_pods, NULL,
                           MCA_KUBELET_SETTINGS
                           ".staticPodPath may only be \"\", and not on the control plane, "
                           "which runs as static pods; remove it");
}

static void
add_logging(const Layer *layer)
{
    json_t *value = json_object_get(layer->spec, "logLevel");
    json_int_t level = json_integer_value(value);
    g_autofree char *text =
        g_strdup_printf("[Service]\nEnvironment=\"KUBELET_LOG_LEVEL=%" JSON_INTEGER_FORMAT "\"\n", level);

    if (level < 0 || level > MAX_LOG_LEVEL)
        mca_reading_refuse(layer->reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
                           "spec.logLevel is out of range; write a number from 0 to %d", MAX_LOG_LEVEL);
    else if (value != NULL)
        mca_generation_add_file(layer->generation, LOGGING_FILE, text, layer->origins);
}

/* OpenShift's units pass these amounts to the kubelet. A host that keeps the kubelet's configuration
 * elsewhere has no such units, so there the amounts also stay in it. */
static void
add_sizing(const Layer *layer)
{
    static const struct {
        const char *resource, *variable, *usual;
    } amounts[] = {{"memory", "MEMORY", "1Gi"}, {"cpu", "CPU", "500m"}, {"ephemeral-storage", "ES", "1Gi"}};
    json_t *automatic = json_object_get(layer->spec, "autoSizingReserved");
    json_t *reserved = json_object_get(layer->own, "systemReserved");
    g_autoptr(json_t) rest = json_copy(reserved);
    g_autoptr(GString) text = g_string_new(NULL);

    if (json_is_true(automatic) && !is_empty(reserved))
        mca_reading_refuse(layer->reading, MCA_ERROR_INVALID_CONFIG, reserved, NULL,
                           MCA_KUBELET_SETTINGS
                           ".systemReserved does not go with spec.autoSizingReserved; drop one");

    g_string_printf(text, "NODE_SIZING_ENABLED=%s\n", json_is_true(automatic) ? "true" : "false");
    for (gsize i = 0; i < G_N_ELEMENTS(amounts); i++) {
        json_t *amount = json_object_get(reserved, amounts[i].resource);
        const char *value = amount != NULL ? json_string_value(amount) : amounts[i].usual;
        gint64 number;
        if (!mca_quantity_parse(value, &number) || number < 0)
            mca_reading_refuse(layer->reading, MCA_ERROR_INVALID_CONFIG, amount, NULL,
                               MCA_KUBELET_SETTINGS ".systemReserved.%s is no amount; write one such as %s",
                               amounts[i].resource, amounts[i].usual);
        g_string_append_printf(text, "SYSTEM_RESERVED_%s=%s\n", amounts[i].variable, value);
        json_object_del(rest, amounts[i].resource);
    }
    if (automatic == NULL && json_object_size(rest) == json_object_size(reserved))
        return;

    mca_generation_add_file(layer->generation, SIZING_FILE, text->str, layer->origins);
    if (!g_str_equal(layer->generation->kubelet_config, MCA_KUBELET_CONFIG))
        return;
    if (is_empty(rest))
        json_object_del(layer->own, "systemReserved");
    else
        json_object_set(layer->own, "systemReserved", rest);
}

/* A copy of @list without the entries that enforce the system's reservation. */
static json_t *
without_system(const json_t *list)
{
    json_t *rest = json_array();
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        if (g_strcmp0(json_string_value(item), "system-reserved") != 0 &&
            g_strcmp0(json_string_value(item), "system-reserved-compressible") != 0)
            json_array_append(rest, item);
    return rest;
}

/* The defaults enforce the system's reservation in a cgroup, which the kubelet refuses beside reserved CPUs.
 */
static void
settle_cgroups(const Layer *layer, json_t *settings)
{
    json_t *enforced = json_object_get(settings, "enforceNodeAllocatable");
    g_autoptr(json_t) rest = without_system(enforced);
    g_auto(GStrv) names = mca_json_to_strv(rest);

    if (json_object_get(layer->own, "enforceNodeAllocatable") != NULL && json_equal(rest, enforced) &&
        mca_json_get_string(layer->own, "systemReservedCgroup") == NULL)
        json_object_del(settings, "systemReservedCgroup");
    if (mca_json_get_string(settings, "reservedSystemCPUs") != NULL) {
        json_object_del(settings, "systemReservedCgroup");
        /* The kubelet takes "none" only by itself. */
        if (!g_strv_contains((const char *const *)names, "pods") &&
            !g_strv_contains((const char *const *)names, "none"))
            json_array_insert_new(rest, 0, json_string("pods"));
        json_object_set(settings, "enforceNodeAllocatable", rest);
    }

    const char *reserved = mca_json_get_string(settings, "systemReservedCgroup");
    const char *system = mca_json_get_string(settings, "systemCgroups");
    if (reserved != NULL && system != NULL && !g_str_equal(reserved, system))
        mca_reading_refuse(layer->reading, MCA_ERROR_INVALID_CONFIG, layer->own, layer->spec,
                           "systemReservedCgroup would be %s, but systemCgroups %s; set both to one cgroup",
                           reserved, system);
}

json_t *
mca_kubelet_config_select(const McaGeneration *generation)
{
    return mca_generation_select(generation, MCA_OBJECT_KUBELET_CONFIG, spec_fields);
}

void
mca_kubelet_config_apply(McaGeneration *generation, json_t *settings, json_t *object)
{
    const McaReading *reading = generation->reading;
    g_autoptr(json_t) origins = json_pack("[O]", object);
    g_autoptr(json_t) spec = mca_object_read_spec(object, spec_fields, reading);
    g_autoptr(json_t) own = mca_kubelet_fields_filter(json_object_get(spec, "kubeletConfig"), reading);
    const Layer layer = {generation, reading, origins, spec, own};

    drop_forbidden(&layer);
    add_logging(&layer);
    add_sizing(&layer);
    if (json_object_get(spec, "tlsSecurityProfile") != NULL)
        mca_tls_profile_apply(settings, object, reading);
    json_object_update_recursive(settings, own);
    settle_cgroups(&layer, settings);
}
