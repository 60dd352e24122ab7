/* This node's slots, which are all the Leases that it watches, and the halt that it may have to store. */
#pragma once

#include "daemon/kube/mirror.h"
#include "policy/node/node-protocol.h"
#include "policy/rollout/turn.h"

typedef struct McaSeat McaSeat;

McaSeat *mca_seat_new(McaApi *api, const char *node_name, McaMirrorFunc changed, gpointer data);
void mca_seat_free(McaSeat *seat);

gboolean mca_seat_is_known(const McaSeat *seat);
const GError *mca_seat_get_error(const McaSeat *seat);

/* The goal for which @node holds all the slots that it needs, and has not begun to release one; or NULL. */
const McaGoal *mca_seat_get_grant(const McaSeat *seat, const McaNode *node);

/* Stores @halt, whatever is said later. NULL says that the node has no cause for one any more. */
void mca_seat_halt(McaSeat *seat, const McaHalt *halt);

/* Releases what @footing has no more use for, but only @at_rest: with no pass under way, and with the Node
 * uncordoned and telling all of it. To be called after each change. */
void mca_seat_follow(McaSeat *seat, const McaNode *node, const McaFooting *footing, guint soak_s,
                     gboolean at_rest);

/* Whether it has yet to store a halt, or to end a soak or a release. */
gboolean mca_seat_has_work(const McaSeat *seat);
