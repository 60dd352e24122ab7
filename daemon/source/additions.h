/* --with: manifests that are added to a source, to see what they would change. */
#pragma once

#include "daemon/source/source.h"

/* Each takes the place of an object that has its kind and name, as `kubectl apply` would have it. */
void mca_additions_add(const McaSource *source, McaManifests *manifests, McaFindings *findings);

/* For a config that a cluster's controller has rendered: merges their MachineConfigs over it. */
void mca_additions_merge(const McaSource *source, McaRequest *request);
