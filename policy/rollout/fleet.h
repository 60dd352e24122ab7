/* A cluster as the elected agent of one pool sees it, and whom it then admits. See docs/rollouts.md. */
#pragma once

#include <glib.h>

/* In place of an index: the one slot of the whole cluster that a control-plane node needs beside its pool's.
 */
#define MCA_SLOT_CONTROL_PLANE G_MAXUINT

/* What nodes move to. It owns nothing. */
typedef struct {
    const char *config; /* or NULL */
    const char *image;  /* the layered one, or NULL */
} McaGoal;

gboolean mca_goal_equal(const McaGoal *a, const McaGoal *b);

/* A Node. Any string but the first two may be NULL. */
typedef struct {
    const char *name;
    const char *uid;
    const char *pool;
    const char *zone;
    gboolean control_plane;
    gboolean ready;
    gboolean cordoned;

    /* What its agent says. */
    const char *state;
    const char *reason;
    const char *waiting_for;
    McaGoal current;
    McaGoal desired;
    gboolean wants_slot; /* for @desired */
} McaMember;

typedef struct {
    const char *pool;
    guint index;
    const char *holder; /* the UID of a Node; NULL if the slot is free */
    McaGoal goal;       /* that it was granted for */
} McaSlot;

typedef struct {
    const char *pool;
    McaGoal goal;
    const char *retry; /* the pool's mark of the last retry when this was stored, or NULL */
    const char *node;
    const char *reason;
} McaHalt;

typedef struct {
    const char *pool;
    guint budget; /* maxUnavailable, in nodes */
    gboolean paused;
    const char *retry;
    const char *elected; /* the name of the Node whose agent decides */
    McaGoal goal;        /* as that agent has rendered it; with no config if it could not, or has not yet */

    /* Those of all pools. */
    GPtrArray *members; /* McaMember */
    GPtrArray *slots;   /* McaSlot */
    GPtrArray *halts;   /* McaHalt */
} McaFleet;

typedef enum {
    MCA_MOVE_FREE,  /* @slot, whose holder's Node is gone */
    MCA_MOVE_LIFT,  /* @halt, which has been retried or is of no use any more */
    MCA_MOVE_GRANT, /* @index to @member. @slot is NULL if it has yet to be created */
} McaMoveKind;

typedef struct {
    McaMoveKind kind;
    const McaSlot *slot;
    const McaHalt *halt;
    const McaMember *member;
    guint index;
} McaMove;

/* The McaMoves to make, in order, each only if its slot is still as seen, and none after one that fails.
 *
 * A pool's slots are numbered below its budget, and the lowest free one always goes first. So two agents that
 * both take themselves for elected, or one with an old view, meet at the same slot, where one of them fails.
 */
GArray *mca_fleet_decide(const McaFleet *fleet);

/* If nodes ask for a slot, and none has or gets one because others are down or cordoned: one of those. */
const McaMember *mca_fleet_find_blocker(const McaFleet *fleet);

/* The halt in force for @goal in the fleet's pool, or NULL. */
const McaHalt *mca_fleet_find_halt(const McaFleet *fleet, const McaGoal *goal);

/* The slot in any pool that @member holds, or NULL. */
const McaSlot *mca_fleet_find_slot(const McaFleet *fleet, const McaMember *member);

gboolean mca_member_is_degraded(const McaMember *member);

typedef struct {
    guint machines;
    guint updated;
    guint ready; /* updated and available */
    guint unavailable;
    guint degraded;
    guint waiting; /* for a slot */
    guint agents;  /* that have reported, on nodes that are ready */
    const McaMember *first_degraded;
} McaCensus;

McaCensus mca_fleet_count(const McaFleet *fleet);
