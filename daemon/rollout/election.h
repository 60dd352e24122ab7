/* Which agent of a pool grants its slots. The budget does not rest on there being only one, so clocks that
 * disagree cost no more than a needless change. An agent that is not elected sends nothing unless it needs
 * the elected one. */
#pragma once

#include "daemon/kube/api.h"

typedef struct McaElection McaElection;

/* One of the questions below may have a new answer. Called from the main loop; it may not free the election.
 */
typedef void (*McaElectionFunc)(gpointer data);

/* Looks once at the pool's Lease, and takes it if it has run out, or is this node's from before a restart. */
McaElection *mca_election_new(McaApi *api, const char *pool, const char *node_name, guint timeout_s,
                              McaElectionFunc changed, gpointer data);
void mca_election_free(McaElection *election);

typedef enum {
    MCA_NEED_NONE,
    MCA_NEED_STATUS, /* the pool's, which all of its @machines miss in the same moment */
    MCA_NEED_SLOT,
} McaNeed;

/* While there is a need, looks again from time to time; for a slot, also at once. */
void mca_election_set_need(McaElection *election, McaNeed need, guint machines);

/* Why this agent cannot do the elected one's work, or NULL. If that lasts for a timeout although renewals get
 * through, it lets the Lease run out, and does not stand again for a while. */
void mca_election_set_trouble(McaElection *election, const char *trouble);

gboolean mca_election_is_won(const McaElection *election);

/* How many agents look, which the next renewal tells them. */
void mca_election_set_lookers(McaElection *election, guint lookers);

/* Renews at once. */
void mca_election_confirm(McaElection *election);

/* The resourceVersion of the last renewal; NULL until one that was sent after mca_election_confirm() is
 * through. */
const char *mca_election_get_confirmation(const McaElection *election);
