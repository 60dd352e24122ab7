/* The status of a MachineConfigPool, which its elected agent writes. */
#pragma once

#include "common/document/json.h"
#include "policy/rollout/fleet.h"

/* What the elected agent has made of the cluster's objects, beside the fleet's goal. */
typedef struct {
    const char *stream;    /* or NULL */
    const char *problem;   /* why there is no goal, or NULL */
    gboolean awaits_image; /* the pool is layered, and the goal's config has no image yet */
} McaRendering;

/* The whole status that @pool should have. */
json_t *mca_pool_status_make(const json_t *pool, const McaFleet *fleet, const McaRendering *rendering);

/* How long @pool may go on without @status; -1 if it has it. */
gint64 mca_pool_status_limit_lag_ms(const json_t *pool, const json_t *status);

/* Whether @pool says that all of its nodes have @config. */
gboolean mca_pool_status_is_settled(const json_t *pool, const char *config);
