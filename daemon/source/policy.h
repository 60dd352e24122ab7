/* Gives the target of a request the node disruption policy of its source. */
#pragma once

#include "common/config/manifests.h"
#include "daemon/engine/engine.h"

/* A faulty one refuses the request. */
void mca_request_read_policy(McaRequest *request, const McaManifests *manifests);

/* @answer is from mca_policy_watch_get(), or NULL. A faulty one stands only in the way of what it would
 * price. */
void mca_request_read_cluster_policy(McaRequest *request, const json_t *answer);
