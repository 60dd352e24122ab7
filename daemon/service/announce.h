/* The one object through which the service tells others where the host stands: the journal, the Node's
 * annotations, its MachineConfigNode, Events and metrics. What fails here never fails an update. */
#pragma once

#include "daemon/source/source.h"
#include "policy/report/side-work.h"

typedef struct McaAnnouncer McaAnnouncer;

/* @cluster may be NULL, and must outlive it. With @once, the caller prints, and no metrics are served. */
McaAnnouncer *mca_announcer_new(const McaSource *source, McaCluster *cluster, gboolean once);
void mca_announcer_free(McaAnnouncer *announcer);

/* @before is the state that was told last, or NULL. @last is set if a pass ends with @state. */
void mca_announcer_tell(McaAnnouncer *announcer, const McaState *before, const McaState *state,
                        gboolean last);

/* To be called when the cluster has news, with the state that was told last, or NULL. */
void mca_announcer_follow_cluster(McaAnnouncer *announcer, const McaState *state);

/* To be called as the service ends. Runs the default main context while reports are on their way, for a
 * second at most. */
void mca_announcer_flush(McaAnnouncer *announcer);

/* For the MachineConfigNode. Takes its own reference, and the array must not change afterwards. Until
 * the first call, what the object says of the matter stays. */
void mca_announcer_set_pinned_sets(McaAnnouncer *announcer, GPtrArray *statuses);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaAnnouncer, mca_announcer_free)
