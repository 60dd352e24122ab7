/* A mirror's memory: the newest known version of each object, whichever of a list, a watch or the answer to a
 * request brought it. The functions that take objects in return whether that was news. */
#pragma once

#include "daemon/kube/mirror.h"

typedef struct McaReplica McaReplica;

/* @spec must outlive it. */
McaReplica *mca_replica_new(const McaMirrorSpec *spec);
void mca_replica_free(McaReplica *replica);

gpointer mca_replica_get(const McaReplica *replica, const char *key);
GPtrArray *mca_replica_list(const McaReplica *replica);

guint64 mca_replica_mark(const McaReplica *replica);
gboolean mca_replica_take_answer(McaReplica *replica, json_t *object, guint64 mark);
gboolean mca_replica_take_event(McaReplica *replica, json_t *object, gboolean deleted);

/* Takes the objects of @listed, which were all that there was at @version and were asked for at @mark. */
gboolean mca_replica_take_list(McaReplica *replica, McaReplica *listed, const char *version, guint64 mark);
