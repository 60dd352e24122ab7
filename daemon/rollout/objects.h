/* The cluster's objects of every kind that the renderer reads. */
#pragma once

#include "daemon/kube/api.h"
#include "policy/render/pool.h"

#define MCA_POOLS_PATH "/apis/machineconfiguration.openshift.io/v1/machineconfigpools"
#define MCA_POOL_RETRY_ANNOTATION "mcagent/retry"
#define MCA_POOL_SOAK_ANNOTATION "mcagent/soak-seconds"

typedef struct McaObjects McaObjects;

/* One of the questions below may have a new answer. Called from the main loop. */
typedef void (*McaObjectsFunc)(gpointer data);

McaObjects *mca_objects_new(McaApi *api, guint quiet_ms, McaObjectsFunc changed, gpointer data);
void mca_objects_free(McaObjects *objects);

/* All of them as one manifest, and its hash. NULL until edits have stopped for the quiet period, and while
 * any kind cannot be followed: to render without it would remove what it gave. */
GBytes *mca_objects_get_manifest(const McaObjects *objects);
const char *mca_objects_get_hash(const McaObjects *objects);

/* Why a kind cannot be followed just now, or NULL. */
const GError *mca_objects_get_error(const McaObjects *objects);

/* The pools alone, as they are now and with their status; and a number that grows when one is edited. */
const McaManifests *mca_objects_get_pools(const McaObjects *objects);
guint mca_objects_get_pools_serial(const McaObjects *objects);

/* As mca_mirror_mark() and mca_mirror_offer(). */
guint64 mca_objects_mark_pools(const McaObjects *objects);
void mca_objects_offer_pool(McaObjects *objects, json_t *pool, guint64 mark);

/* What one pool says of its rollouts. */
typedef struct {
    McaPool *pool;
    const char *retry; /* or NULL */
    guint soak_s;
} McaPace;

/* @findings may be NULL. */
McaPace mca_pace_read(const McaManifests *pools, const char *name, McaFindings *findings);
void mca_pace_clear(McaPace *pace);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaObjects, mca_objects_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaPace, mca_pace_clear)
