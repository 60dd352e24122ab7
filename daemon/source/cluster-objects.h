/* A cluster's objects as the manifests, under rollout=self. */
#pragma once

#include "daemon/source/source.h"

/* Asks the cluster once. Sets *@pool to the one that --pool names, or else to the Node's. NULL on failure. */
McaManifests *mca_cluster_objects_load(const McaSource *source, char **pool, McaFindings *findings);

/* The same, rendered. */
McaRequest *mca_cluster_objects_read(const McaSource *source);

/* For a pass of the service. It also lifts the host's hold, if the pool has been retried. */
McaRequest *mca_cluster_objects_take(const McaSource *source, const McaClusterTarget *target);
