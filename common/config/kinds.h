/* Every kind of object that is read, from files or from a cluster. */
#pragma once

#include <glib.h>

typedef enum {
    MCA_OBJECT_MACHINE_CONFIG,
    MCA_OBJECT_POOL,
    MCA_OBJECT_OS_IMAGE_STREAM,
    MCA_OBJECT_CONTROLLER_CONFIG,
    MCA_OBJECT_KUBELET_CONFIG,
    MCA_OBJECT_RUNTIME_CONFIG,
    MCA_OBJECT_OS_CONFIG,
    MCA_OBJECT_OS_BUILD,
    MCA_OBJECT_PINNED_IMAGE_SET,
    MCA_OBJECT_CLUSTER_VERSION,
    MCA_OBJECT_FEATURE_GATE,
    MCA_OBJECT_NODE_CONFIG, /* OpenShift's settings for all nodes, not Kubernetes's Node */
    MCA_OBJECT_API_SERVER,
    MCA_OBJECT_CLUSTER_IMAGE_POLICY,
    MCA_OBJECT_IMAGE_POLICY,
    MCA_OBJECT_IMAGE_CONFIG,
    MCA_OBJECT_DIGEST_MIRROR_SET,
    MCA_OBJECT_TAG_MIRROR_SET,
    MCA_OBJECT_CONTENT_SOURCE_POLICY,
    MCA_OBJECT_MACHINE_CONFIGURATION,
    MCA_OBJECT_IMAGE_STREAM, /* a release's alone */
    MCA_OBJECT_CONFIG_MAP,   /* that of a release's OS images alone */
    MCA_N_KINDS,
} McaObjectKind;

typedef struct {
    const char *name;
    const char *group;       /* "" for the core group */
    const char *versions[3]; /* the preferred one first; ends with NULL */
    const char *plural;
    gboolean namespaced;
    gboolean gives_files; /* through a generator */
    gboolean files_only;  /* a cluster's objects of this kind are other people's, and are not worth a watch */
} McaKindInfo;

const McaKindInfo *mca_kind_get_info(McaObjectKind kind);

/* The kind called @name, in whichever group; or MCA_N_KINDS. */
McaObjectKind mca_kind_find(const char *name);

/* The preferred apiVersion. */
char *mca_kind_format_version(McaObjectKind kind);

gboolean mca_kind_has_version(McaObjectKind kind, const char *api_version);
