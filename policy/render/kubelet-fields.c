#include "policy/render/kubelet-fields.h"

#include "common/spelling.h"
#include "common/text.h"

#include <string.h>

#define DURATION_PATTERN "\\A[-+]?(0|((\\d+\\.?\\d*|\\.\\d+)(ns|us|\\x{b5}s|ms|s|m|h))+)\\z"
#define MAX_DURATION_BYTES 64

/* The members of a list's objects are named as if the list were one object. */
/* clang-format off */
static const char *const boolean_fields[] = {
    "authentication.anonymous.enabled", "authentication.webhook.enabled", "cgroupsPerQOS", "cpuCFSQuota",
    "enableContentionProfiling", "enableControllerAttachDetach", "enableDebugFlagsHandler",
    "enableDebuggingHandlers", "enableProfilingHandler", "enableServer", "enableSystemLogHandler",
    "enableSystemLogQuery", "failCgroupV1", "failSwapOn", "kernelMemcgNotification",
    "localStorageCapacityIsolation", "makeIPTablesUtilChains", "mergeDefaultEvictionSettings",
    "protectKernelDefaults", "registerNode", "rotateCertificates", "runOnce", "seccompDefault",
    "serializeImagePulls", "serverTLSBootstrap", "singleProcessOOMKill", NULL};
static const char *const integer_fields[] = {
    "containerLogMaxFiles", "containerLogMaxWorkers", "eventBurst", "eventRecordQPS",
    "evictionMaxPodGracePeriod", "healthzPort", "imageGCHighThresholdPercent", "imageGCLowThresholdPercent",
    "iptablesDropBit", "iptablesMasqueradeBit", "kubeAPIBurst", "kubeAPIQPS", "logging.verbosity",
    "logging.vmodule.verbosity", "maxParallelImagePulls", "maxPods", "nodeLeaseDurationSeconds",
    "nodeStatusMaxImages", "oomScoreAdj", "podsPerCore", "port", "readOnlyPort", "registryBurst",
    "registryPullQPS", "reservedMemory.numaNode", "shutdownGracePeriodByPodPriority.priority",
    "tracing.samplingRatePerMillion", NULL};
static const char *const long_fields[] = {
    "maxOpenFiles", "podPidsLimit", "shutdownGracePeriodByPodPriority.shutdownGracePeriodSeconds",
    "userNamespaces.idsPerPod", NULL};
static const char *const number_fields[] = {
    "memoryThrottlingFactor", NULL};
static const char *const string_fields[] = {
    "address", "apiVersion", "authentication.x509.clientCAFile", "authorization.mode", "cgroupDriver",
    "cgroupRoot", "clusterDomain", "configMapAndSecretChangeDetectionStrategy", "containerLogMaxSize",
    "containerRuntimeEndpoint", "contentType", "cpuManagerPolicy", "hairpinMode", "healthzBindAddress",
    "imagePullCredentialsVerificationPolicy", "imageServiceEndpoint", "kind", "kubeReservedCgroup",
    "kubeletCgroups", "logging.format", "logging.vmodule.filePattern", "memoryManagerPolicy",
    "memorySwap.swapBehavior", "podCIDR", "podLogsDir", "providerID", "registerWithTaints.effect",
    "registerWithTaints.key", "registerWithTaints.timeAdded", "registerWithTaints.value",
    "reservedSystemCPUs", "resolvConf", "showHiddenMetricsForVersion", "staticPodPath", "staticPodURL",
    "systemCgroups", "systemReservedCgroup", "tlsCertFile", "tlsMinVersion", "tlsPrivateKeyFile",
    "topologyManagerPolicy", "topologyManagerScope", "tracing.endpoint", "volumePluginDir", NULL};
static const char *const duration_fields[] = {
    "authentication.webhook.cacheTTL", "authorization.webhook.cacheAuthorizedTTL",
    "authorization.webhook.cacheUnauthorizedTTL", "containerLogMonitorInterval", "cpuCFSQuotaPeriod",
    "cpuManagerReconcilePeriod", "crashLoopBackOff.maxContainerRestartPeriod",
    "evictionPressureTransitionPeriod", "fileCheckFrequency", "httpCheckFrequency", "imageMaximumGCAge",
    "imageMinimumGCAge", "nodeStatusReportFrequency", "nodeStatusUpdateFrequency", "runtimeRequestTimeout",
    "shutdownGracePeriod", "shutdownGracePeriodCriticalPods", "streamingConnectionIdleTimeout",
    "syncFrequency", "volumeStatsAggPeriod", NULL};
static const char *const strings_fields[] = {
    "allowedUnsafeSysctls", "clusterDNS", "enforceNodeAllocatable", "preloadedImagesVerificationAllowlist",
    "tlsCipherSuites", NULL};
static const char *const string_map_fields[] = {
    "cpuManagerPolicyOptions", "evictionHard", "evictionMinimumReclaim", "evictionSoft",
    "evictionSoftGracePeriod", "kubeReserved", "qosReserved", "systemReserved",
    "topologyManagerPolicyOptions", NULL};
static const char *const map_fields[] = {
    "featureGates", "logging.options", "reservedMemory.limits", "staticPodURLHeader", NULL};
static const char *const object_fields[] = {
    "authentication", "authentication.anonymous", "authentication.webhook", "authentication.x509",
    "authorization", "authorization.webhook", "crashLoopBackOff", "logging", "memorySwap", "tracing",
    "userNamespaces", NULL};
static const char *const objects_fields[] = {
    "logging.vmodule", "registerWithTaints", "reservedMemory", "shutdownGracePeriodByPodPriority", NULL};
static const char *const interval_fields[] = {
    "logging.flushFrequency", NULL};
/* clang-format on */

static gboolean
is_boolean(const json_t *value)
{
    return json_is_boolean(value);
}

static gboolean
is_long(const json_t *value)
{
    return json_is_integer(value);
}

static gboolean
is_integer(const json_t *value)
{
    return is_long(value) && json_integer_value(value) >= G_MININT32 &&
           json_integer_value(value) <= G_MAXINT32;
}

static gboolean
is_number(const json_t *value)
{
    return json_is_number(value);
}

static gboolean
is_string(const json_t *value)
{
    return json_is_string(value);
}

static gboolean
is_duration(const json_t *value)
{
    return is_string(value) && json_string_length(value) <= MAX_DURATION_BYTES &&
           g_regex_match_simple(DURATION_PATTERN, json_string_value(value), 0, 0);
}

static gboolean
is_object(const json_t *value)
{
    return json_is_object(value);
}

static gboolean
is_list(const json_t *value)
{
    return json_is_array(value);
}

static gboolean
is_interval(const json_t *value)
{
    return is_long(value) || is_duration(value);
}

typedef struct {
    const char *const *fields;
    const char *description;
    gboolean (*fits)(const json_t *value);
    gboolean (*item_fits)(const json_t *item); /* for a list or a map, or NULL */
    gboolean has_fields;                       /* of its own, in these tables */
} Type;

static const Type types[] = {
    {boolean_fields, "true or false, without quotes", is_boolean},
    {integer_fields, "a whole number of 32 bits, without quotes", is_integer},
    {long_fields, "a whole number, without quotes", is_long},
    {number_fields, "a number, without quotes", is_number},
    {string_fields, "a string, in quotes", is_string},
    {duration_fields, "a duration, such as 90s or 1h30m", is_duration},
    {interval_fields, "a duration, such as 5s", is_interval},
    {strings_fields, "a list of strings", is_list, is_string},
    {string_map_fields, "keys with strings, and put numbers in quotes", is_object, is_string},
    {map_fields, "keys with values", is_object},
    {object_fields, "keys with values", is_object, NULL, TRUE},
    {objects_fields, "a list of objects", is_list, is_object, TRUE},
};

static const Type *
find_type(const char *path)
{
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_strv_contains(types[i].fields, path))
            return &types[i];
    return NULL;
}

static gboolean
fits(const Type *type, json_t *value)
{
    gboolean all = type->fits(value);
    const char *key;
    size_t i;
    json_t *item;

    if (type->item_fits == NULL)
        return all;
    json_array_foreach (value, i, item)
        all &= type->item_fits(item);
    json_object_foreach (value, key, item)
        all &= type->item_fits(item);
    return all;
}

static void
warn_of_key(const char *path, const char *key, const json_t *value, const json_t *object,
            const McaReading *reading)
{
    McaSpelling spelling = {path};
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++)
        for (const char *const *field = types[i].fields; *field != NULL; field++)
            mca_spelling_offer(&spelling, *field);

    if (!mca_text_looks_like_key(key))
        mca_reading_warn(reading, value, object,
                         "an unknown key in " MCA_KUBELET_SETTINGS
                         " is ignored; check the commas and colons");
    else if (spelling.meant != NULL && !g_str_equal(spelling.meant, path))
        mca_reading_warn(reading, value, object,
                         "unknown key " MCA_KUBELET_SETTINGS ".%s is ignored; did you mean %s?", path,
                         spelling.meant);
    else
        mca_reading_warn(reading, value, object,
                         "unknown key " MCA_KUBELET_SETTINGS ".%s is ignored; if your kubelet has it, put it "
                         "in the file that a MachineConfig supplies",
                         path);
}

/* @value is an object, or a list of them. @path is NULL at the top. */
static json_t *
filter(json_t *value, const char *path, const McaReading *reading)
{
    json_t *result = json_is_array(value) ? json_array() : json_object();
    const char *key;
    size_t i;
    json_t *child;

    json_array_foreach (value, i, child)
        json_array_append_new(result, filter(child, path, reading));
    json_object_foreach (value, key, child) {
        g_autofree char *below = path != NULL ? g_strconcat(path, ".", key, NULL) : g_strdup(key);
        const Type *type = strchr(key, '.') == NULL ? find_type(below) : NULL;

        if (type == NULL)
            warn_of_key(below, key, child, value, reading);
        else if (fits(type, child))
            json_object_set_new(result, key,
                                type->has_fields ? filter(child, below, reading) : json_incref(child));
        else if (!json_is_null(child))
            mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, child, value,
                               MCA_KUBELET_SETTINGS ".%s is not what the kubelet reads there; write %s",
                               below, type->description);
    }
    return mca_places_inherit(reading->places, result, value);
}

json_t *
mca_kubelet_fields_filter(json_t *settings, const McaReading *reading)
{
    return filter(json_is_object(settings) ? settings : NULL, NULL, reading);
}
