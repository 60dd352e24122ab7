#include "daemon/rollout/leader.h"

#include "common/collections.h"
#include "daemon/kube/retry.h"

/* News comes in bursts, and each look at it goes over all Nodes. */
#define GATHER_MS 100

struct McaLeader {
    McaOffice office;
    const char *revision; /* of the rendering; NULL if there is none */
    McaRendering rendering;
    GStringChunk *strings; /* of those, and of the goal */
    guint gatherer;

    McaRound *round; /* or NULL */
    McaRetry round_retry;

    gint64 stale_since_us; /* 0 while the pool has the status that it should */
    guint status_timer;
    guint64 status_mark;
    McaApiRequest *status_request;
    McaRetry status_retry;
};

static gboolean look(gpointer data);

static void
look_soon(gpointer data)
{
    McaLeader *leader = data;
    if (leader->gatherer == 0)
        leader->gatherer = g_timeout_add(GATHER_MS, look, leader);
}

static void
on_news(gpointer data)
{
    McaLeader *leader = data;
    if (leader->round != NULL)
        mca_round_wake(leader->round);
    look_soon(leader);
}

static void
note_outcome(McaLeader *leader, McaRetry *retry, const McaResponse *response)
{
    if (response == NULL || response->error == NULL) {
        mca_retry_succeeded(retry);
        look_soon(leader);
        return;
    }
    mca_retry_hold_off(retry, response->retry_after_s);
    mca_retry_failed(retry, response->status == MCA_HTTP_CONFLICT ? NULL : response->error);
}

static void
on_round_ended(const McaResponse *failure, gpointer data)
{
    McaLeader *leader = data;
    g_clear_pointer(&leader->round, mca_round_free);
    note_outcome(leader, &leader->round_retry, failure);
}

static void
on_status_written(const McaResponse *response, gpointer data)
{
    McaLeader *leader = data;

    leader->status_request = NULL;
    if (response->error == NULL) {
        leader->stale_since_us = 0;
        mca_objects_offer_pool(leader->office.objects, response->object, leader->status_mark);
    }

    /* Another's definition of the kind drops fields, and writing them again at once would never end. */
    if (response->error == NULL && mca_json_get(response->object, "status.target") == NULL &&
        leader->office.goal.config != NULL)
        mca_retry_failed(&leader->status_retry, NULL);
    else
        note_outcome(leader, &leader->status_retry, response);
}

static gboolean
on_status_due(gpointer data)
{
    McaLeader *leader = data;
    leader->status_timer = 0;
    look_soon(leader);
    return G_SOURCE_REMOVE;
}

static void
publish(McaLeader *leader, const json_t *pool, const McaFleet *fleet)
{
    g_autoptr(json_t) status = mca_pool_status_make(pool, fleet, &leader->rendering);
    gint64 lag_ms = mca_pool_status_limit_lag_ms(pool, status);
    gint64 now = g_get_monotonic_time();

    g_clear_handle_id(&leader->status_timer, g_source_remove);
    if (lag_ms < 0 || leader->stale_since_us == 0)
        leader->stale_since_us = lag_ms < 0 ? 0 : now;
    if (lag_ms < 0)
        return;
    lag_ms -= (now - leader->stale_since_us) / G_TIME_SPAN_MILLISECOND;
    if (lag_ms > 0) {
        leader->status_timer = g_timeout_add(lag_ms, on_status_due, leader);
        return;
    }

    /* It keeps its resourceVersion, so this replaces no status that we have not seen. */
    g_autofree char *path = mca_api_locate(MCA_POOLS_PATH, leader->office.pool, "/status");
    g_autoptr(json_t) object = json_copy((json_t *)pool);
    json_object_set(object, "status", status);
    leader->status_mark = mca_objects_mark_pools(leader->office.objects);
    leader->status_request =
        mca_api_send(leader->office.api, &(McaApiCall){"PUT", path, object}, on_status_written, leader);
}

/* Every agent looks for us until the pool says that it is updated; with no pool, those that want a slot. */
static guint
count_lookers(const McaFleet *fleet, gboolean has_status)
{
    const McaCensus census = mca_fleet_count(fleet);
    return has_status && census.updated < census.machines ? census.agents : census.waiting;
}

static gboolean
look(gpointer data)
{
    McaLeader *leader = data;
    const McaOffice *office = &leader->office;

    leader->gatherer = 0;
    if (!mca_roster_is_whole(office->roster) || mca_objects_get_manifest(office->objects) == NULL)
        return G_SOURCE_REMOVE;

    g_autoptr(GPtrArray) leases = mca_roster_copy_leases(office->roster);
    g_auto(McaPace) pace = {0};
    g_auto(McaFleet) fleet = mca_office_view(office, leases, &pace);
    mca_election_set_lookers(office->election, count_lookers(&fleet, pace.pool->object != NULL));

    if (leader->round == NULL && leader->round_retry.timer == 0) {
        g_autoptr(GArray) moves = mca_fleet_decide(&fleet);
        if (moves->len > 0)
            leader->round = mca_round_start(office, on_round_ended, leader);
        else
            mca_retry_clear(&leader->round_retry);
    }
    if (pace.pool->object != NULL && leader->revision != NULL && leader->status_request == NULL &&
        leader->status_retry.timer == 0)
        publish(leader, pace.pool->object, &fleet);
    return G_SOURCE_REMOVE;
}

McaLeader *
mca_leader_new(const McaOffice *office)
{
    McaLeader *leader = g_new(McaLeader, 1);

    *leader = (McaLeader){
        .office = *office,
        .strings = g_string_chunk_new(1),
        .round_retry = {"granting slots", look_soon, leader},
        .status_retry = {"writing the pool's status", look_soon, leader},
    };
    leader->office.roster = mca_roster_new(office->api, on_news, leader);
    return leader;
}

void
mca_leader_free(McaLeader *leader)
{
    g_clear_pointer(&leader->round, mca_round_free);
    g_clear_pointer(&leader->status_request, mca_api_request_cancel);
    g_clear_handle_id(&leader->gatherer, g_source_remove);
    g_clear_handle_id(&leader->status_timer, g_source_remove);
    mca_retry_clear(&leader->round_retry);
    mca_retry_clear(&leader->status_retry);
    mca_roster_free(leader->office.roster);
    g_string_chunk_free(leader->strings);
    g_free(leader);
}

static const char *
keep(McaLeader *leader, const char *text)
{
    return text != NULL ? g_string_chunk_insert(leader->strings, text) : NULL;
}

void
mca_leader_follow(McaLeader *leader, const char *revision, const McaGoal *goal, const McaRendering *rendering)
{
    /* A rendering stays true when this node's own update fails. */
    if (rendering != NULL || g_strcmp0(revision, leader->revision) != 0) {
        g_string_chunk_clear(leader->strings);
        leader->revision = NULL;
        leader->office.goal = (McaGoal){0};
    }
    if (rendering != NULL) {
        leader->revision = keep(leader, revision);
        leader->office.goal = (McaGoal){keep(leader, goal->config), keep(leader, goal->image)};
        leader->rendering = (McaRendering){keep(leader, rendering->stream), keep(leader, rendering->problem),
                                           rendering->awaits_image};
    }
    on_news(leader);
}

gboolean
mca_leader_has_rendering(const McaLeader *leader)
{
    return leader->revision != NULL;
}

const GError *
mca_leader_get_error(const McaLeader *leader)
{
    const GError *error = mca_objects_get_error(leader->office.objects);
    if (error == NULL)
        error = mca_roster_get_error(leader->office.roster);
    return error != NULL ? error : leader->round_retry.error;
}
