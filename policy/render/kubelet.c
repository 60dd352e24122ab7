#include "policy/render/kubelet.h"

#include "common/document/document.h"
#include "common/document/yaml-writer.h"
#include "policy/render/gates.h"
#include "policy/render/kubelet-config.h"
#include "policy/render/tls-profile.h"

static const char common_defaults[] =
    "kind: KubeletConfiguration\n"
    "apiVersion: kubelet.config.k8s.io/v1beta1\n"
    "authentication: {x509: {clientCAFile: /etc/kubernetes/kubelet-ca.crt}, anonymous: {enabled: false}}\n"
    "cgroupDriver: systemd\n"
    "cgroupRoot: /\n"
    "clusterDomain: cluster.local\n"
    "containerLogMaxSize: 50Mi\n"
    "kubeAPIBurst: 100\n"
    "kubeAPIQPS: 50\n"
    "maxPods: 250\n"
    "memorySwap: {swapBehavior: NoSwap}\n"
    "nodeStatusReportFrequency: 5m0s\n"
    "nodeStatusUpdateFrequency: 10s\n"
    "podPidsLimit: 4096\n"
    "protectKernelDefaults: true\n"
    "rotateCertificates: true\n"
    "serializeImagePulls: false\n"
    "serverTLSBootstrap: true\n"
    "staticPodPath: /etc/kubernetes/manifests\n"
    "systemCgroups: /system.slice\n";

static const char worker_defaults[] = "enforceNodeAllocatable: [pods, system-reserved-compressible]\n"
                                      "failSwapOn: false\n"
                                      "systemReservedCgroup: /system.slice\n";

static const char control_plane_defaults[] = "failSwapOn: true\n";

static const char dual_replica_defaults[] = "shutdownGracePeriod: 1m30s\n"
                                            "shutdownGracePeriodCriticalPods: 1m0s\n";

static const McaField node_fields[] = {
    {"workerLatencyProfile", MCA_FIELD_STRING},
    {"cgroupMode", MCA_FIELD_STRING},
    {"minimumKubeletVersion", MCA_FIELD_STRING},
    {NULL},
};

static const McaField api_server_fields[] = {
    {"tlsSecurityProfile", MCA_FIELD_OBJECT},
    {"tlsAdherence", MCA_FIELD_STRING},
    {"additionalCORSAllowedOrigins", MCA_FIELD_STRINGS},
    {"audit", MCA_FIELD_OBJECT},
    {"clientCA", MCA_FIELD_OBJECT},
    {"encryption", MCA_FIELD_OBJECT},
    {"servingCerts", MCA_FIELD_OBJECT},
    {NULL},
};

static json_t *
make_defaults(const McaGeneration *generation, const json_t *controller)
{
    const char *pool = generation->pool->name;
    gboolean master = g_str_equal(pool, "master");
    const char *topology = mca_json_get_string(controller, "spec.infra.status.controlPlaneTopology");
    g_autoptr(GString) text = g_string_new(common_defaults);

    g_string_append(text, master || g_str_equal(pool, "arbiter") ? control_plane_defaults : worker_defaults);
    if (master && g_strcmp0(topology, "DualReplica") == 0)
        g_string_append(text, dual_replica_defaults);

    g_autoptr(GBytes) bytes = g_bytes_new(text->str, text->len);
    g_autoptr(json_t) documents = mca_document_parse(bytes, "defaults", NULL, NULL);
    json_t *settings = json_incref(json_array_get(documents, 0));
    mca_tls_profile_apply(settings, NULL, generation->reading);
    return settings;
}

static json_t *
parse_supplied(const McaEntry *file, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) documents = mca_document_parse(file->contents, file->path, NULL, &error);
    json_t *settings = json_array_size(documents) == 1 ? json_array_get(documents, 0) : NULL;
    const char *kind = mca_json_get_string(settings, "kind");

    if (g_strcmp0(kind, "KubeletConfiguration") == 0)
        return json_incref(settings);
    if (g_strcmp0(kind, "Config") == 0)
        mca_findings_refuse(
            findings, MCA_ERROR_PATH_CONFLICT,
            "%s: it is a kubeconfig, which the kubelet's configuration would replace; name the "
            "path of that in the setting kubelet-config",
            file->where);
    else
        mca_findings_refuse(findings, MCA_ERROR_INVALID_CONFIG,
                            "%s: the kubelet's configuration is built on it, so make it one document of kind "
                            "KubeletConfiguration%s%s",
                            file->where, error != NULL ? ": " : "", error != NULL ? error->message : "");
    return json_object();
}

static json_t *
find_controller(const McaGeneration *generation)
{
    g_autoptr(GPtrArray) all =
        mca_manifests_list(generation->manifests, MCA_OBJECT_CONTROLLER_CONFIG, generation->reading);
    if (all->len > 1) {
        g_autofree char *place = mca_places_describe(generation->reading->places, all->pdata[0], NULL);
        mca_reading_refuse(generation->reading, MCA_ERROR_INVALID_MANIFEST, all->pdata[1], NULL,
                           "there is another at %s; keep one", place);
    }
    return all->len > 0 ? all->pdata[0] : NULL;
}

static json_t *
make_base(const McaGeneration *generation, json_t *origins)
{
    const McaEntry *supplied = mca_generation_find_base(generation, generation->kubelet_config);
    json_t *controller = find_controller(generation);
    const char *dns = mca_json_get_string(controller, "spec.clusterDNSIP");
    json_t *settings = supplied != NULL ? parse_supplied(supplied, generation->reading->findings)
                                        : make_defaults(generation, controller);

    if (dns != NULL && mca_json_get(settings, "clusterDNS") == NULL) {
        if (!g_hostname_is_ip_address(dns))
            mca_reading_refuse(generation->reading, MCA_ERROR_INVALID_CONFIG,
                               mca_json_get(controller, "spec.clusterDNSIP"), controller,
                               "spec.clusterDNSIP is no IP address; write one such as 10.96.0.10");
        json_object_set_new(settings, "clusterDNS", json_pack("[s]", dns));
        json_array_append(origins, controller);
    }
    return settings;
}

static void
apply_gates(const McaGeneration *generation, json_t *settings, json_t *object)
{
    g_autoptr(json_t) layer = json_pack("{s:o}", "featureGates", mca_gates_read(generation, object));
    json_object_update_recursive(settings, layer);

    /* This is among OpenShift's defaults, but without its gate the kubelet would not start. */
    if (mca_generation_find_file(generation, generation->kubelet_config) == NULL &&
        json_is_true(mca_json_get(layer, "featureGates.NodeLogQuery")))
        json_object_set_new(settings, "enableSystemLogQuery", json_true());
}

static void
apply_node(McaGeneration *generation, json_t *settings, json_t *object)
{
    static const char *const profiles[] = {"Default", "MediumUpdateAverageReaction", "LowUpdateSlowReaction",
                                           NULL};
    static const char *const frequencies[] = {"10s", "20s", "1m0s"};
    g_autoptr(json_t) spec = mca_object_read_spec(object, node_fields, generation->reading);
    int profile = mca_schema_choose(spec, "workerLatencyProfile", "spec", profiles, generation->reading);

    if (profile >= 0 && g_str_equal(generation->pool->name, "worker"))
        json_object_set_new(settings, "nodeStatusUpdateFrequency", json_string(frequencies[profile]));
    if (mca_schema_choose(spec, "cgroupMode", "spec", (const char *const[]){"v2", NULL},
                          generation->reading) == 0) {
        json_t *mode = json_object_get(spec, "cgroupMode");
        mca_generation_add_argument(generation, "systemd.unified_cgroup_hierarchy=1", mode);
        mca_generation_add_argument(generation, "cgroup_no_v1=\"all\"", mode);
    }
}

static void
apply_api_server(const McaGeneration *generation, json_t *settings, json_t *object)
{
    g_autoptr(json_t) spec = mca_object_read_spec(object, api_server_fields, generation->reading);
    gboolean has_own = json_object_get(settings, "tlsMinVersion") != NULL ||
                       json_object_get(settings, "tlsCipherSuites") != NULL;

    /* The default profile must not weaken what the supplied file asks for. */
    if (json_object_get(spec, "tlsSecurityProfile") != NULL || !has_own)
        mca_tls_profile_apply(settings, object, generation->reading);
}

/* Sorted, so that the order of keys in the manifests plays no part. */
static char *
write_sorted(const json_t *settings)
{
    g_autoptr(GBytes) text = mca_json_dump(settings, JSON_COMPACT | JSON_SORT_KEYS);
    g_autoptr(json_t) sorted =
        json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), JSON_ALLOW_NUL, NULL);
    return mca_yaml_write(sorted);
}

void
mca_kubelet_generate(McaGeneration *generation)
{
    const McaManifests *manifests = generation->manifests;
    json_t *own = mca_kubelet_config_select(generation);
    json_t *gates = mca_manifests_get_cluster(manifests, MCA_OBJECT_FEATURE_GATE, generation->reading);
    json_t *node = mca_manifests_get_cluster(manifests, MCA_OBJECT_NODE_CONFIG, generation->reading);
    json_t *api_server = mca_manifests_get_cluster(manifests, MCA_OBJECT_API_SERVER, generation->reading);
    g_autoptr(json_t) origins = json_pack("[O*, O*, O*, O*]", own, gates, node, api_server);
    if (json_array_size(origins) == 0)
        return;

    g_autoptr(json_t) settings = make_base(generation, origins);
    if (api_server != NULL)
        apply_api_server(generation, settings, api_server);
    if (gates != NULL)
        apply_gates(generation, settings, gates);
    if (node != NULL)
        apply_node(generation, settings, node);
    if (own != NULL)
        mca_kubelet_config_apply(generation, settings, own);

    g_autofree char *text = write_sorted(settings);
    mca_generation_add_file(generation, generation->kubelet_config, text, origins);
}
