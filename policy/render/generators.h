/* All generators, run in turn. */
#pragma once

#include "common/manifests.h"

#define MCA_KUBELET_CONFIG "/etc/kubernetes/kubelet.conf"

/* Appends what is generated to @inputs (McaConfig), which are the pool's own. The other arguments are as in
 * McaGeneration. */
void mca_generators_run(const McaManifests *manifests, const char *pool, const char *kubelet_config,
                        GPtrArray *inputs, json_t *origins, const McaReading *reading);
