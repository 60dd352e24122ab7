#include "daemon/rollout/seat.h"

#include "common/collections.h"
#include "daemon/kube/retry.h"
#include "daemon/rollout/lease.h"

struct McaSeat {
    McaApi *api;
    McaMirrorFunc changed;
    gpointer data;
    McaMirror *slots;

    /* The watch may go on showing a slot that has been released. */
    GHashTable *spent;   /* the resourceVersions of those that are, or are about to be */
    McaLease *releasing; /* or NULL */
    gboolean has_spare;  /* a slot is to be released, now or after the soak */
    gint64 soak_began_us;
    guint soak_timer;

    json_t *unstored_halt;
    char *halt_name; /* of that one, or of the last that was stored; NULL with no cause for one */

    McaApiRequest *request;
    McaRetry retry;
};

/* A conflict says that the halt is there already, or that the slot has changed, as the watch will show. */
static gboolean
take_answer(McaSeat *seat, const McaResponse *response)
{
    gboolean settled = response->error == NULL || response->status == MCA_HTTP_CONFLICT;

    seat->request = NULL;
    mca_retry_hold_off(&seat->retry, response->retry_after_s);
    if (settled) {
        mca_retry_succeeded(&seat->retry);
        mca_retry_now(&seat->retry);
    } else {
        mca_retry_failed(&seat->retry, response->error);
    }
    return settled;
}

static void
on_halted(const McaResponse *response, gpointer data)
{
    McaSeat *seat = data;

    if (!take_answer(seat, response))
        return;
    if (response->error == NULL)
        g_message("halted the pool's rollout");
    g_clear_pointer(&seat->unstored_halt, json_decref);
    seat->changed(seat->data);
}

static void
on_released(const McaResponse *response, gpointer data)
{
    McaSeat *seat = data;

    if (!take_answer(seat, response))
        return;
    if (response->error == NULL)
        g_message("released %s", seat->releasing->name);
    g_clear_pointer(&seat->releasing, mca_lease_unref);
    seat->changed(seat->data);
}

static void
attempt(gpointer data)
{
    McaSeat *seat = data;

    if (seat->request == NULL && seat->unstored_halt != NULL) {
        seat->request = mca_lease_swap(seat->api, NULL, seat->unstored_halt, on_halted, seat);
    } else if (seat->request == NULL && seat->releasing != NULL) {
        const McaSlot *slot = &seat->releasing->slot;
        g_autoptr(json_t) object = mca_lease_make_slot(slot->pool, slot->index, NULL);
        seat->request = mca_lease_swap(seat->api, seat->releasing, object, on_released, seat);
    }
}

McaSeat *
mca_seat_new(McaApi *api, const char *node_name, McaMirrorFunc changed, gpointer data)
{
    g_autofree char *selector = mca_lease_select_holder(node_name);
    const McaMirrorSpec spec = {"this node's slot",
                                MCA_LEASES_PATH,
                                .label_selector = selector,
                                .lasting = TRUE,
                                .reduce = mca_lease_from_json,
                                .free_item = mca_lease_unref,
                                .changed = changed,
                                .data = data};
    McaSeat *seat = g_new(McaSeat, 1);

    *seat = (McaSeat){api,
                      changed,
                      data,
                      mca_mirror_new(api, &spec),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      .retry = {"writing a Lease", attempt, seat}};
    return seat;
}

void
mca_seat_free(McaSeat *seat)
{
    g_clear_pointer(&seat->request, mca_api_request_cancel);
    g_clear_handle_id(&seat->soak_timer, g_source_remove);
    mca_retry_clear(&seat->retry);
    mca_mirror_free(seat->slots);
    g_hash_table_unref(seat->spent);
    g_clear_pointer(&seat->releasing, mca_lease_unref);
    json_decref(seat->unstored_halt);
    g_free(seat->halt_name);
    g_free(seat);
}

gboolean
mca_seat_is_known(const McaSeat *seat)
{
    return mca_mirror_is_synced(seat->slots);
}

const GError *
mca_seat_get_error(const McaSeat *seat)
{
    return mca_mirror_get_error(seat->slots);
}

/* The control plane's comes first. A slot of an earlier Node with this name is the elected agent's to free.
 */
static GPtrArray *
list_held(const McaSeat *seat, const McaNode *node)
{
    g_autoptr(GPtrArray) leases = mca_mirror_list(seat->slots);
    GPtrArray *held = g_ptr_array_new();

    MCA_FOREACH (McaLease, lease, leases)
        if (lease->role == MCA_LEASE_SLOT && g_strcmp0(lease->slot.holder, node->uid) == 0 &&
            !g_hash_table_contains(seat->spent, lease->version))
            g_ptr_array_insert(held, lease->slot.index == MCA_SLOT_CONTROL_PLANE ? 0 : -1, lease);
    if (leases->len == 0)
        g_hash_table_remove_all(seat->spent);
    return held;
}

const McaGoal *
mca_seat_get_grant(const McaSeat *seat, const McaNode *node)
{
    g_autoptr(GPtrArray) held = list_held(seat, node);
    if (held->len == 0 || seat->releasing != NULL)
        return NULL;

    const McaSlot *first = &((const McaLease *)held->pdata[0])->slot;
    const McaSlot *last = &((const McaLease *)held->pdata[held->len - 1])->slot;
    return last->index != MCA_SLOT_CONTROL_PLANE &&
                   (first->index == MCA_SLOT_CONTROL_PLANE || !mca_node_is_control_plane(node)) &&
                   last->goal.config != NULL && mca_goal_equal(&first->goal, &last->goal)
               ? &last->goal
               : NULL;
}

void
mca_seat_halt(McaSeat *seat, const McaHalt *halt)
{
    g_autoptr(json_t) object = halt != NULL ? mca_lease_make_halt(halt) : NULL;
    const char *name = mca_json_get_string(object, "metadata.name");

    if (seat->unstored_halt != NULL || g_strcmp0(name, seat->halt_name) == 0)
        return;
    mca_string_set(&seat->halt_name, name);
    seat->unstored_halt = g_steal_pointer(&object);
    attempt(seat);
}

static gboolean
on_soaked(gpointer data)
{
    McaSeat *seat = data;
    seat->soak_timer = 0;
    seat->changed(seat->data);
    return G_SOURCE_REMOVE;
}

/* A restart begins it anew, which needs no clock that others would have to agree with. */
static gboolean
has_soaked(McaSeat *seat, guint soak_s)
{
    gint64 now = g_get_monotonic_time();
    if (seat->soak_began_us == 0)
        seat->soak_began_us = now;

    gint64 left_us = seat->soak_began_us + soak_s * G_TIME_SPAN_SECOND - now;
    if (left_us > 0)
        seat->soak_timer = g_timeout_add(left_us / G_TIME_SPAN_MILLISECOND + 1, on_soaked, seat);
    return left_us <= 0;
}

void
mca_seat_follow(McaSeat *seat, const McaNode *node, const McaFooting *footing, guint soak_s, gboolean at_rest)
{
    g_autoptr(GPtrArray) held = list_held(seat, node);
    gboolean halt_stored = seat->halt_name != NULL && seat->unstored_halt == NULL;
    const McaLease *spare = NULL;
    McaTurn turn = MCA_TURN_KEEP;

    for (guint i = 0; i < held->len && turn == MCA_TURN_KEEP; i++) {
        spare = held->pdata[i];
        turn = mca_turn_judge(footing, &spare->slot.goal, halt_stored);
    }
    seat->has_spare = turn != MCA_TURN_KEEP;
    g_clear_handle_id(&seat->soak_timer, g_source_remove);
    if (turn != MCA_TURN_SOAK)
        seat->soak_began_us = 0;
    if (!seat->has_spare || !at_rest || seat->releasing != NULL ||
        (turn == MCA_TURN_SOAK && !has_soaked(seat, soak_s)))
        return;

    seat->releasing = mca_lease_ref(spare, NULL);
    g_hash_table_add(seat->spent, g_strdup(spare->version));
    attempt(seat);
}

gboolean
mca_seat_has_work(const McaSeat *seat)
{
    return seat->has_spare || seat->releasing != NULL || seat->unstored_halt != NULL;
}
