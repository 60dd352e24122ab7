#include "policy/rollout/fleet.h"

#include "common/collections.h"

#include <string.h>

static gboolean
same(const char *a, const char *b)
{
    return g_strcmp0(a, b) == 0;
}

gboolean
mca_goal_equal(const McaGoal *a, const McaGoal *b)
{
    return same(a->config, b->config) && same(a->image, b->image);
}

gboolean
mca_member_is_degraded(const McaMember *member)
{
    return same(member->state, "Degraded") || same(member->state, "Unreconcilable");
}

/* A mark that is gone is no retry: `kubectl replace` drops it. */
static gboolean
is_retried(const McaFleet *fleet, const McaHalt *halt)
{
    return fleet->retry != NULL && !same(halt->retry, fleet->retry);
}

const McaHalt *
mca_fleet_find_halt(const McaFleet *fleet, const McaGoal *goal)
{
    MCA_FOREACH (const McaHalt, halt, fleet->halts)
        if (same(halt->pool, fleet->pool) && !is_retried(fleet, halt) && mca_goal_equal(&halt->goal, goal))
            return halt;
    return NULL;
}

const McaSlot *
mca_fleet_find_slot(const McaFleet *fleet, const McaMember *member)
{
    MCA_FOREACH (const McaSlot, slot, fleet->slots)
        if (slot->index != MCA_SLOT_CONTROL_PLANE && same(slot->holder, member->uid))
            return slot;
    return NULL;
}

/* The UIDs of the nodes that count against the pool's budget. */
static GHashTable *
list_unavailable(const McaFleet *fleet)
{
    g_autoptr(GHashTable) holders = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTable *unavailable = g_hash_table_new(g_str_hash, g_str_equal);

    MCA_FOREACH (const McaSlot, slot, fleet->slots) {
        if (slot->holder == NULL)
            continue;
        g_hash_table_add(holders, (gpointer)slot->holder);
        if (same(slot->pool, fleet->pool))
            g_hash_table_add(unavailable, (gpointer)slot->holder);
    }
    MCA_FOREACH (const McaMember, member, fleet->members)
        if (same(member->pool, fleet->pool) &&
            (!member->ready || member->cordoned || g_hash_table_contains(holders, member->uid)))
            g_hash_table_add(unavailable, (gpointer)member->uid);
    return unavailable;
}

McaCensus
mca_fleet_count(const McaFleet *fleet)
{
    g_autoptr(GHashTable) unavailable = list_unavailable(fleet);
    McaCensus census = {0};

    MCA_FOREACH (const McaMember, member, fleet->members) {
        if (!same(member->pool, fleet->pool))
            continue;
        gboolean updated = fleet->goal.config != NULL && same(member->state, "Done") &&
                           mca_goal_equal(&member->current, &fleet->goal);
        gboolean available = !g_hash_table_contains(unavailable, member->uid);

        census.machines++;
        census.updated += updated;
        census.ready += updated && available;
        census.unavailable += !available;
        census.waiting += member->wants_slot;
        census.agents += member->state != NULL && member->ready;
        if (mca_member_is_degraded(member) && census.degraded++ == 0)
            census.first_degraded = member;
    }
    return census;
}

static void
add_move(GArray *moves, McaMove move)
{
    g_array_append_val(moves, move);
}

static void
free_orphans(const McaFleet *fleet, GArray *moves)
{
    g_autoptr(GHashTable) uids = g_hash_table_new(g_str_hash, g_str_equal);

    MCA_FOREACH (const McaMember, member, fleet->members)
        g_hash_table_add(uids, (gpointer)member->uid);
    /* Those of other pools too, which may have lost their last agent with that Node. */
    MCA_FOREACH (const McaSlot, slot, fleet->slots)
        if (slot->holder != NULL && !g_hash_table_contains(uids, slot->holder))
            add_move(moves, (McaMove){MCA_MOVE_FREE, slot});
}

/* While the pool does not render, its goal is unknown rather than changed. */
static gboolean
may_be_wanted(const McaFleet *fleet, const McaGoal *goal)
{
    if (fleet->goal.config == NULL || mca_goal_equal(&fleet->goal, goal))
        return TRUE;
    MCA_FOREACH (const McaMember, member, fleet->members)
        if (same(member->pool, fleet->pool) && mca_goal_equal(&member->desired, goal))
            return TRUE;
    return FALSE;
}

static void
lift_halts(const McaFleet *fleet, GArray *moves)
{
    MCA_FOREACH (const McaHalt, halt, fleet->halts)
        if (same(halt->pool, fleet->pool) && (is_retried(fleet, halt) || !may_be_wanted(fleet, &halt->goal)))
            add_move(moves, (McaMove){MCA_MOVE_LIFT, .halt = halt});
}

/* The elected agent goes last, so that nobody waits out its reboot. Zones go one after another. */
static int
compare_turns(gconstpointer a, gconstpointer b, gpointer elected)
{
    const McaMember *first = *(const McaMember *const *)a;
    const McaMember *second = *(const McaMember *const *)b;
    const int orders[] = {
        (first->ready && !first->cordoned) - (second->ready && !second->cordoned),
        same(first->name, elected) - same(second->name, elected),
        (first->zone == NULL) - (second->zone == NULL),
        g_strcmp0(first->zone, second->zone),
    };

    for (gsize i = 0; i < G_N_ELEMENTS(orders); i++)
        if (orders[i] != 0)
            return orders[i];
    return strcmp(first->name, second->name);
}

static GPtrArray *
list_candidates(const McaFleet *fleet)
{
    GPtrArray *candidates = g_ptr_array_new();

    MCA_FOREACH (McaMember, member, fleet->members)
        if (same(member->pool, fleet->pool) && member->wants_slot &&
            mca_fleet_find_halt(fleet, &member->desired) == NULL)
            g_ptr_array_add(candidates, member);
    g_ptr_array_sort_with_data(candidates, compare_turns, (gpointer)fleet->elected);
    return candidates;
}

static const McaSlot *
get_slot(const McaFleet *fleet, guint index)
{
    MCA_FOREACH (const McaSlot, slot, fleet->slots)
        if (slot->index == index && (index == MCA_SLOT_CONTROL_PLANE || same(slot->pool, fleet->pool)))
            return slot;
    return NULL;
}

static gboolean
is_free(const McaSlot *slot)
{
    return slot == NULL || slot->holder == NULL;
}

static gboolean
control_plane_can_spare(const McaFleet *fleet, const McaMember *candidate)
{
    MCA_FOREACH (const McaMember, member, fleet->members)
        if (member != candidate && member->control_plane && (!member->ready || member->cordoned))
            return FALSE;
    return TRUE;
}

static void
grant(const McaFleet *fleet, GArray *moves, const McaMember *member, guint index)
{
    add_move(moves, (McaMove){MCA_MOVE_GRANT, get_slot(fleet, index), .member = member, .index = index});
}

/* The pool's slot comes before the control plane's, so that no two nodes each hold what the other needs. */
static void
admit(const McaFleet *fleet, GArray *moves)
{
    g_autoptr(GHashTable) unavailable = list_unavailable(fleet);
    g_autoptr(GPtrArray) candidates = list_candidates(fleet);
    const McaSlot *control_plane = get_slot(fleet, MCA_SLOT_CONTROL_PLANE);
    gboolean control_plane_free = is_free(control_plane);
    guint index = 0;

    MCA_FOREACH (const McaMember, member, candidates) {
        gboolean counted = g_hash_table_contains(unavailable, member->uid);
        /* It has only that one if an admin has deleted the other's Lease. */
        gboolean has_control_plane = control_plane != NULL && same(control_plane->holder, member->uid);
        if (g_hash_table_size(unavailable) + !counted > fleet->budget ||
            (member->control_plane &&
             !((control_plane_free || has_control_plane) && control_plane_can_spare(fleet, member))))
            continue;

        const McaSlot *held = mca_fleet_find_slot(fleet, member);
        if (held != NULL && !mca_goal_equal(&held->goal, &member->desired))
            continue;
        if (held == NULL) {
            while (!is_free(get_slot(fleet, index)))
                index++;
            grant(fleet, moves, member, index++);
            g_hash_table_add(unavailable, (gpointer)member->uid);
        }
        if (member->control_plane && !has_control_plane) {
            grant(fleet, moves, member, MCA_SLOT_CONTROL_PLANE);
            control_plane_free = FALSE;
        }
    }
}

const McaMember *
mca_fleet_find_blocker(const McaFleet *fleet)
{
    MCA_FOREACH (const McaSlot, slot, fleet->slots)
        if (!is_free(slot) && same(slot->pool, fleet->pool))
            return NULL;

    g_autoptr(GPtrArray) candidates = list_candidates(fleet);
    g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(McaMove));
    admit(fleet, moves);
    if (fleet->paused || candidates->len == 0 || moves->len > 0)
        return NULL;

    const McaMember *next = candidates->pdata[0];
    MCA_FOREACH (const McaMember, member, fleet->members)
        if (member != next && (!member->ready || member->cordoned) &&
            (same(member->pool, fleet->pool) || (member->control_plane && next->control_plane)))
            return member;
    return NULL;
}

GArray *
mca_fleet_decide(const McaFleet *fleet)
{
    GArray *moves = g_array_new(FALSE, FALSE, sizeof(McaMove));

    free_orphans(fleet, moves);
    lift_halts(fleet, moves);
    if (!fleet->paused)
        admit(fleet, moves);
    return moves;
}
