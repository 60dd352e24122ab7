/* Keeps the node's pinned images pulled, beside its updates and with no say in them. The service's side: it
 * starts a round whenever the sets change, and again after one that has failed. */
#pragma once

#include "daemon/service/announce.h"

typedef struct McaPinner McaPinner;

/* @cluster may be NULL. All must outlive it. @arguments name the same host to another process. */
McaPinner *mca_pinner_new(const McaSource *source, const char *const *arguments, McaCluster *cluster,
                          McaAnnouncer *announcer);
/* Ends a round that is under way. */
void mca_pinner_free(McaPinner *pinner);

/* To be called when a pass has ended, or the cluster has news. @pinner may be NULL. */
void mca_pinner_follow(McaPinner *pinner);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaPinner, mca_pinner_free)
