/* Pools: what they say, which MachineConfigs they take, and which nodes. */
#pragma once

#include "common/config/manifests.h"
#include "policy/render/selector.h"

/* A pool needs no MachineConfigPool: without one it goes by its name. */
typedef struct {
    char *name;
    json_t *object; /* or NULL */
    json_t *labels; /* the object's, and those that a pool of this name has by itself */
    gboolean paused;
    guint max_unavailable;
    gboolean in_percent; /* of the pool's nodes */
} McaPool;

/* Refuses a faulty paused or maxUnavailable. The pool is then paused, or takes one node at a time. */
McaPool *mca_pool_new(const McaManifests *manifests, const char *name, const McaReading *reading);
void mca_pool_free(McaPool *pool);

/* How many of its @nodes may be unavailable at once; at least 1. */
guint mca_pool_count_slots(const McaPool *pool, guint nodes);

/* master, worker and arbiter. */
gboolean mca_pool_is_built_in(const char *name);

/* The MachineConfigPool called @name, or NULL. */
json_t *mca_pool_find(const McaManifests *manifests, const char *name);
/* Its spec, as mca_object_read_spec() gives it. */
json_t *mca_pool_read_spec(const McaManifests *manifests, const char *name, const McaReading *reading);

/* The manifests that @pool merges, in merge order. Warns of those that it leaves out. */
GPtrArray *mca_pool_select(const McaManifests *manifests, const char *pool, const McaReading *reading);

/* The sorted names of the pools whose nodeSelector matches a node with @labels, an object or NULL. The
 * built-in pools are always there. For them, either control-plane label means master, a role's value plays no
 * part, and a node with no role is a worker. */
GStrv mca_pool_list_for_node(const McaManifests *manifests, const json_t *labels, const McaReading *reading);

/* The one of those that the node belongs to. NULL if it is unmanaged, or, with a refusal, if two custom pools
 * claim it. */
char *mca_pool_choose_for_node(const McaManifests *manifests, const json_t *labels,
                               const McaReading *reading);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaPool, mca_pool_free)
