#include "daemon/rollout/round.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/rollout/lease.h"

/* After so many, or so long, a pause or a halt may have come. */
#define MAX_MOVES 32
#define DEADLINE_S 30

typedef struct {
    const McaLease *seen; /* or NULL */
    json_t *object;       /* NULL deletes it */
    char *note;
} Write;

struct McaRound {
    const McaOffice *office;
    McaRoundFunc ended;
    gpointer data;
    guint deadline;
    McaApiRequest *request;

    GPtrArray *leases; /* NULL until step 1 is through */
    char *barrier;
    guint64 pools_mark;
    GArray *writes; /* NULL until step 3 is through */
    guint written;
};

McaFleet
mca_office_view(const McaOffice *office, GPtrArray *leases, McaPace *pace)
{
    const McaManifests *pools = mca_objects_get_pools(office->objects);

    *pace = mca_pace_read(pools, office->pool, NULL);
    McaFleet fleet =
        mca_roster_view(office->roster, leases, pace, pools, mca_objects_get_pools_serial(office->objects));
    fleet.elected = office->node_name;
    fleet.goal = office->goal;
    return fleet;
}

static void
write_clear(gpointer data)
{
    Write *write = data;
    json_decref(write->object);
    g_free(write->note);
}

static Write
prepare_write(const McaRound *round, const McaMove *move)
{
    const char *pool = round->office->pool;
    Write write = {0};

    MCA_FOREACH (const McaLease, lease, round->leases)
        if (&lease->slot == move->slot || &lease->halt == move->halt)
            write.seen = lease;

    if (move->kind == MCA_MOVE_GRANT) {
        write.object = mca_lease_make_slot(pool, move->index, move->member);
        write.note =
            g_strdup_printf("granted %s to %s", mca_object_get_name(write.object), move->member->name);
    } else if (move->kind == MCA_MOVE_FREE) {
        write.object = mca_lease_make_slot(move->slot->pool, move->slot->index, NULL);
        write.note = g_strdup_printf("freed %s, since its Node is gone", mca_object_get_name(write.object));
    } else {
        write.note = g_strdup_printf("lifted a halt of pool %s", pool);
    }
    return write;
}

static void
decide(McaRound *round)
{
    g_auto(McaPace) pace = {0};
    g_auto(McaFleet) fleet = mca_office_view(round->office, round->leases, &pace);
    g_autoptr(GArray) moves = mca_fleet_decide(&fleet);

    round->writes = g_array_new(FALSE, FALSE, sizeof(Write));
    g_array_set_clear_func(round->writes, write_clear);
    for (guint i = 0; i < MIN(moves->len, MAX_MOVES); i++) {
        Write write = prepare_write(round, &g_array_index(moves, McaMove, i));
        g_array_append_val(round->writes, write);
    }
}

/* Returns whether the round goes on. */
static gboolean
take_answer(McaRound *round, const McaResponse *response)
{
    round->request = NULL;
    if (response->error != NULL)
        round->ended(response, round->data);
    return response->error == NULL;
}

static void write_next(McaRound *round);

static void
on_written(const McaResponse *response, gpointer data)
{
    McaRound *round = data;
    const Write *write = &g_array_index(round->writes, Write, round->written);

    /* The watch has shown every Lease with our label. Unless a rival has just made this one, it has none. */
    if (response->status == MCA_HTTP_CONFLICT && write->seen == NULL) {
        g_autoptr(GError) error = NULL;
        mca_fail(&error, MCA_ERROR_CLUSTER_UNAVAILABLE,
                 "the Lease %s is in the way; if it lacks the label " MCA_LEASE_ROLE_LABEL "=slot, delete it",
                 mca_object_get_name(write->object));
        take_answer(round, &(McaResponse){.error = error});
    } else if (take_answer(round, response)) {
        g_message("%s", write->note);
        round->written++;
        write_next(round);
    }
}

static void
write_next(McaRound *round)
{
    if (round->written == round->writes->len) {
        round->ended(NULL, round->data);
        return;
    }

    const Write *write = &g_array_index(round->writes, Write, round->written);
    McaApi *api = round->office->api;
    round->request = write->object != NULL
                         ? mca_lease_swap(api, write->seen, write->object, on_written, round)
                         : mca_lease_delete(api, write->seen, on_written, round);
}

static void
on_annotated(const McaResponse *response, gpointer round)
{
    if (take_answer(round, response))
        mca_round_wake(round);
}

static void
on_pool(const McaResponse *response, gpointer data)
{
    McaRound *round = data;
    const McaOffice *office = round->office;
    gboolean has_no_object = response->status == MCA_HTTP_NOT_FOUND &&
                             mca_pool_find(mca_objects_get_pools(office->objects), office->pool) == NULL;

    if (!has_no_object && !take_answer(round, response))
        return;
    if (!has_no_object)
        mca_objects_offer_pool(office->objects, response->object, round->pools_mark);

    g_autofree char *path = mca_api_locate(MCA_NODES_PATH, office->node_name, NULL);
    g_autoptr(json_t) patch =
        json_pack("{s:{s:{s:s}}}", "metadata", "annotations", MCA_BARRIER_ANNOTATION, round->barrier);
    round->request = mca_api_merge_patch(office->api, path, patch, on_annotated, round);
}

static void
await_leases(McaRound *round)
{
    const McaOffice *office = round->office;
    const char *version = mca_election_get_confirmation(office->election);
    g_autofree char *name = mca_lease_name_leader(office->pool);
    if (version == NULL || g_strcmp0(version, mca_roster_get_lease_version(office->roster, name)) != 0)
        return;

    g_autofree char *path = mca_api_locate(MCA_POOLS_PATH, office->pool, NULL);
    round->leases = mca_roster_copy_leases(office->roster);
    round->barrier = g_strdup(version);
    round->pools_mark = mca_objects_mark_pools(office->objects);
    round->request = mca_api_get(office->api, path, on_pool, round);
}

void
mca_round_wake(McaRound *round)
{
    const McaOffice *office = round->office;

    if (round->leases == NULL) {
        await_leases(round);
    } else if (round->request == NULL &&
               g_strcmp0(round->barrier, mca_roster_get_barrier(office->roster, office->node_name)) == 0) {
        decide(round);
        write_next(round);
    }
}

static const char *
name_awaited(const McaRound *round)
{
    if (round->leases == NULL)
        return "the watch of the Leases to show this agent's renewal";
    if (round->request == NULL)
        return "the watch of all Nodes to show this agent's " MCA_BARRIER_ANNOTATION;
    return "the API server's answers";
}

static gboolean
on_deadline(gpointer data)
{
    McaRound *round = data;
    g_autoptr(GError) error = NULL;

    round->deadline = 0;
    mca_fail(&error, MCA_ERROR_CLUSTER_UNAVAILABLE,
             "waited %d s for %s; check the API server's load, and any proxy before it", DEADLINE_S,
             name_awaited(round));
    round->ended(&(McaResponse){.error = error}, round->data);
    return G_SOURCE_REMOVE;
}

McaRound *
mca_round_start(const McaOffice *office, McaRoundFunc ended, gpointer data)
{
    McaRound *round = g_new(McaRound, 1);

    *round = (McaRound){office, ended, data, g_timeout_add_seconds(DEADLINE_S, on_deadline, round)};
    mca_election_confirm(office->election);
    return round;
}

void
mca_round_free(McaRound *round)
{
    g_clear_handle_id(&round->deadline, g_source_remove);
    g_clear_pointer(&round->request, mca_api_request_cancel);
    g_clear_pointer(&round->writes, g_array_unref);
    g_clear_pointer(&round->leases, g_ptr_array_unref);
    g_free(round->barrier);
    g_free(round);
}
