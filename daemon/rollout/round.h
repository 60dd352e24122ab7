/* One round of the elected agent's moves. Watches lag, so it first proves that what it sees is new:
 *
 *  1. It renews its Lease, and waits until the watch of the Leases shows that. It is then still elected,
 *     and has seen every slot and halt from before.
 *  2. It reads the pool.
 *  3. It annotates its own Node, and waits until the watch of all Nodes shows that.
 *
 * This costs three requests, whatever the size of the cluster. */
#pragma once

#include "daemon/rollout/election.h"
#include "daemon/rollout/roster.h"

/* What the elected agent works with. All of it outlives a round. */
typedef struct {
    McaApi *api;
    McaObjects *objects;
    McaElection *election;
    const char *pool;
    const char *node_name;
    McaRoster *roster;
    McaGoal goal; /* as in McaFleet; it may change */
} McaOffice;

/* The fleet with @leases. It borrows from *@pace, which this sets. */
McaFleet mca_office_view(const McaOffice *office, GPtrArray *leases, McaPace *pace);

typedef struct McaRound McaRound;

/* Called once, from the main loop, and must free the round. @failure says what cut it short, or is NULL. */
typedef void (*McaRoundFunc)(const McaResponse *failure, gpointer data);

McaRound *mca_round_start(const McaOffice *office, McaRoundFunc ended, gpointer data);
void mca_round_free(McaRound *round);

/* To be called when the roster or the election has news. It may end the round. */
void mca_round_wake(McaRound *round);
