/* What a generator works with. A generator is a pure function that turns objects of other kinds into files.
 * They make up one more MachineConfig, which is merged after the pool's own. */
#pragma once

#include "common/config/machine-config.h"
#include "policy/render/pool.h"

#define MCA_KUBELET_CONFIG "/etc/kubernetes/kubelet.conf"

typedef struct {
    const McaManifests *manifests;
    const McaPool *pool;
    const McaConfig *supplied;   /* the pool's own MachineConfigs, merged */
    const char *kubelet_config;  /* the path of the kubelet's configuration */
    const char *release_version; /* or NULL */
    const McaReading *reading;   /* refuse and warn through this, pointing at values of the manifests */
    json_t *spec;                /* of the MachineConfig in the making */
    json_t *origins;             /* from each generated path to the list of objects behind it */
} McaGeneration;

/* The path that the link @entry names; NULL for any other entry, and for NULL. */
char *mca_generation_locate_target(const McaEntry *entry);

/* The file with contents that the pool's MachineConfigs put at @path, or that their links there lead to; or
 * NULL. Its @where starts a message. */
const McaEntry *mca_generation_find_file(const McaGeneration *generation, const char *path);

/* The same for a file to build on. Refuses a link that leads elsewhere, since what is behind it would be
 * lost. */
const McaEntry *mca_generation_find_base(const McaGeneration *generation, const char *path);

/* Adds a file, whose mode is 0644 unless the pool's MachineConfigs give it one. @origins lists the objects
 * that it comes from, at least one, in an order that does not depend on that of reading. Later messages about
 * the file point at the first. It overrides a unit or drop-in of theirs at @path too. */
void mca_generation_add_file(McaGeneration *generation, const char *path, const char *text, json_t *origins);

/* Adds a kernel argument, unless the pool's MachineConfigs have it. @origin is a value of the manifests. */
void mca_generation_add_argument(McaGeneration *generation, const char *argument, const json_t *origin);

/* The one object of @kind whose spec.machineConfigPoolSelector matches the pool, or NULL. Refuses a second,
 * and warns of those that are for other pools. @fields are those of its spec. */
json_t *mca_generation_select(const McaGeneration *generation, McaObjectKind kind, const McaField *fields);
