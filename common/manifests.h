/* The objects in a set of manifest files, sorted by kind. */
#pragma once

#include "common/schema.h"

typedef struct {
    McaPlaces *places;
    json_t *configs; /* MachineConfigs; a bare Ignition file is made into one, named after the file */
    json_t *pools;   /* MachineConfigPools */
    json_t *streams; /* OSImageStreams */
    json_t
        *release; /* a release's ImageStream and ConfigMap of OS images, ControllerConfigs, ClusterVersions */
} McaManifests;

McaManifests *mca_manifests_new(void);
void mca_manifests_free(McaManifests *manifests);

/* Adds the objects in @bytes. Warns of each object of another kind, and refuses what is no object at all. */
void mca_manifests_add(McaManifests *manifests, GBytes *bytes, const char *file, McaFindings *findings);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaManifests, mca_manifests_free)
