#include "common/config/kinds.h"

#include "common/config/machine-config.h"

#define CONFIG_GROUP "config.openshift.io"
#define OPERATOR_GROUP "operator.openshift.io"

static const McaKindInfo kinds[MCA_N_KINDS] = {
    [MCA_OBJECT_MACHINE_CONFIG] = {"MachineConfig", MCA_API_GROUP, {"v1"}, "machineconfigs"},
    [MCA_OBJECT_POOL] = {"MachineConfigPool", MCA_API_GROUP, {"v1"}, "machineconfigpools"},
    [MCA_OBJECT_OS_IMAGE_STREAM] = {"OSImageStream", MCA_API_GROUP, {"v1", "v1alpha1"}, "osimagestreams"},
    [MCA_OBJECT_CONTROLLER_CONFIG] = {"ControllerConfig", MCA_API_GROUP, {"v1"}, "controllerconfigs"},
    [MCA_OBJECT_KUBELET_CONFIG] =
        {"KubeletConfig", MCA_API_GROUP, {"v1"}, "kubeletconfigs", .gives_files = TRUE},
    [MCA_OBJECT_RUNTIME_CONFIG] =
        {"ContainerRuntimeConfig", MCA_API_GROUP, {"v1"}, "containerruntimeconfigs", .gives_files = TRUE},
    [MCA_OBJECT_OS_CONFIG] = {"MachineOSConfig", MCA_API_GROUP, {"v1"}, "machineosconfigs"},
    [MCA_OBJECT_OS_BUILD] = {"MachineOSBuild", MCA_API_GROUP, {"v1"}, "machineosbuilds"},
    [MCA_OBJECT_PINNED_IMAGE_SET] = {"PinnedImageSet", MCA_API_GROUP, {"v1"}, "pinnedimagesets"},
    [MCA_OBJECT_CLUSTER_VERSION] = {"ClusterVersion", CONFIG_GROUP, {"v1"}, "clusterversions"},
    [MCA_OBJECT_FEATURE_GATE] = {"FeatureGate", CONFIG_GROUP, {"v1"}, "featuregates", .gives_files = TRUE},
    [MCA_OBJECT_NODE_CONFIG] = {"Node", CONFIG_GROUP, {"v1"}, "nodes", .gives_files = TRUE},
    [MCA_OBJECT_API_SERVER] = {"APIServer", CONFIG_GROUP, {"v1"}, "apiservers", .gives_files = TRUE},
    [MCA_OBJECT_CLUSTER_IMAGE_POLICY] =
        {"ClusterImagePolicy", CONFIG_GROUP, {"v1"}, "clusterimagepolicies", .gives_files = TRUE},
    [MCA_OBJECT_IMAGE_POLICY] =
        {"ImagePolicy", CONFIG_GROUP, {"v1"}, "imagepolicies", .namespaced = TRUE, .gives_files = TRUE},
    [MCA_OBJECT_IMAGE_CONFIG] = {"Image", CONFIG_GROUP, {"v1"}, "images", .gives_files = TRUE},
    [MCA_OBJECT_DIGEST_MIRROR_SET] =
        {"ImageDigestMirrorSet", CONFIG_GROUP, {"v1"}, "imagedigestmirrorsets", .gives_files = TRUE},
    [MCA_OBJECT_TAG_MIRROR_SET] =
        {"ImageTagMirrorSet", CONFIG_GROUP, {"v1"}, "imagetagmirrorsets", .gives_files = TRUE},
    [MCA_OBJECT_CONTENT_SOURCE_POLICY] = {"ImageContentSourcePolicy",
                                          OPERATOR_GROUP,
                                          {"v1alpha1"},
                                          "imagecontentsourcepolicies",
                                          .gives_files = TRUE},
    [MCA_OBJECT_MACHINE_CONFIGURATION] = {"MachineConfiguration",
                                          OPERATOR_GROUP,
                                          {"v1"},
                                          "machineconfigurations"},
    [MCA_OBJECT_IMAGE_STREAM] =
        {"ImageStream", "image.openshift.io", {"v1"}, "imagestreams", .namespaced = TRUE, .files_only = TRUE},
    [MCA_OBJECT_CONFIG_MAP] = {"ConfigMap", "", {"v1"}, "configmaps", .namespaced = TRUE, .files_only = TRUE},
};

const McaKindInfo *
mca_kind_get_info(McaObjectKind kind)
{
    return &kinds[kind];
}

McaObjectKind
mca_kind_find(const char *name)
{
    McaObjectKind kind = 0;
    while (kind < MCA_N_KINDS && !g_str_equal(kinds[kind].name, name))
        kind++;
    return kind;
}

static char *
join(const char *group, const char *version)
{
    return g_strconcat(group, group[0] != '\0' ? "/" : "", version, NULL);
}

char *
mca_kind_format_version(McaObjectKind kind)
{
    return join(kinds[kind].group, kinds[kind].versions[0]);
}

gboolean
mca_kind_has_version(McaObjectKind kind, const char *api_version)
{
    for (const char *const *version = kinds[kind].versions; *version != NULL; version++) {
        g_autofree char *known = join(kinds[kind].group, *version);
        if (g_str_equal(known, api_version))
            return TRUE;
    }
    return FALSE;
}
