#include "daemon/rollout/rollout.h"

#include "common/collections.h"
#include "daemon/rollout/drain.h"
#include "daemon/rollout/leader.h"
#include "daemon/rollout/notes.h"
#include "daemon/rollout/seat.h"

#define CONTROLLER_NAMESPACE "openshift-machine-config-operator"
#define CONTROLLER_LEASE "machine-config-controller"
/* Pods leave by the dozen, and only one that stays is news. */
#define OBSTACLE_LAG_S 3

struct McaRollout {
    McaApi *api;
    McaNodeWatch *watch;
    McaReporter *reporter;
    char *node_name;
    McaSelfRollout settings;
    McaRolloutFunc changed;
    gpointer data;

    McaMirror *controller; /* the Lease of upstream's */
    McaObjects *objects;
    McaSeat *seat;
    McaDrain *drain;
    char *pool;            /* that of the two below, or NULL */
    McaElection *election; /* or NULL */
    McaLeader *leader;     /* or NULL */

    McaClusterTarget target; /* unknown if it has no revision */
    char *grant;             /* as the service last heard of it */
    gboolean in_pass;
    char *offered;         /* the revision that the last pass was given, or NULL */
    gboolean blind;        /* the last pass that was given one ended without a word on it */
    const McaState *state; /* or NULL */
    char *rolled_back;     /* the revision whose update this process has taken back, while it stays failed */

    char *obstacle;
    guint obstacle_timer;
};

static gboolean
has_controller(const McaRollout *rollout)
{
    json_t *lease = mca_mirror_get(rollout->controller, CONTROLLER_NAMESPACE "/" CONTROLLER_LEASE);
    return mca_json_get_string(lease, "spec.holderIdentity") != NULL;
}

static gboolean
may_write(const McaRollout *rollout)
{
    return mca_mirror_is_synced(rollout->controller) && !has_controller(rollout);
}

static void
target_clear(McaClusterTarget *target)
{
    g_free(target->pool);
    g_free(target->retry);
    g_free(target->revision);
    g_clear_pointer(&target->manifest, g_bytes_unref);
    g_clear_error(&target->error);
}

static McaClusterTarget
make_target(const McaRollout *rollout, const McaNode *node)
{
    const McaManifests *pools = mca_objects_get_pools(rollout->objects);
    GBytes *manifest = mca_objects_get_manifest(rollout->objects);
    g_autoptr(McaFindings) findings = mca_findings_new();
    McaClusterTarget target = {0};

    if (has_controller(rollout)) {
        mca_fail(&target.error, MCA_ERROR_SOURCE_CONFLICT,
                 "the machine-config controller runs in this cluster, and would fight with rollout=self; set "
                 "rollout=controller, or if it is gone, delete the Lease " CONTROLLER_NAMESPACE
                 "/" CONTROLLER_LEASE);
        target.revision = g_strdup(CONTROLLER_LEASE);
        return target;
    }
    if (!may_write(rollout) || node == NULL || manifest == NULL || !mca_seat_is_known(rollout->seat))
        return target;

    target.pool = mca_node_choose_pool(node, pools, findings);
    if (target.pool != NULL) {
        g_auto(McaPace) pace = mca_pace_read(pools, target.pool, findings);
        target.retry = g_strdup(pace.retry);
    } else {
        mca_findings_refuse(findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "no pool takes Node %s, so nothing is changed; give it the label of a "
                            "MachineConfigPool's spec.nodeSelector",
                            rollout->node_name);
    }
    if (mca_findings_ok(findings))
        target.manifest = g_bytes_ref(manifest);
    else
        target.error = g_error_copy(findings->problems->pdata[0]);
    target.revision = g_strjoin("-", mca_objects_get_hash(rollout->objects), target.pool, NULL);
    return target;
}

static gboolean
follow_target(McaRollout *rollout, const McaNode *node)
{
    McaClusterTarget target = make_target(rollout, node);
    gboolean news = target.revision != NULL && g_strcmp0(target.revision, rollout->target.revision) != 0;

    target_clear(&rollout->target);
    rollout->target = target;
    return news;
}

/* A slot that we gave back ourselves is no news. */
static gboolean
follow_grant(McaRollout *rollout, const McaNode *node)
{
    const McaGoal *goal = node != NULL ? mca_seat_get_grant(rollout->seat, node) : NULL;
    g_autofree char *grant = goal != NULL ? g_strjoin(" ", goal->config, goal->image, NULL) : NULL;
    gboolean news = g_strcmp0(grant, rollout->grant) != 0 &&
                    (grant != NULL || (rollout->state != NULL && rollout->state->phase == MCA_PHASE_DRAIN));

    mca_string_set(&rollout->grant, grant);
    return news;
}

static McaStage
get_stage(const McaState *state)
{
    if (state->source_revision == NULL)
        return MCA_STAGE_UNKNOWN;
    if (state->phase >= MCA_PHASE_DRAIN)
        return MCA_STAGE_UNDER_WAY;
    if (state->phase == MCA_PHASE_WAIT)
        return state->wait.reason == MCA_WAIT_SLOT ? MCA_STAGE_WANTS_SLOT : MCA_STAGE_HELD_BACK;
    return state->phase == MCA_PHASE_IDLE ? MCA_STAGE_IDLE : MCA_STAGE_PREPARING;
}

static McaFooting
get_footing(const McaRollout *rollout)
{
    const McaState *state = rollout->state;
    return (McaFooting){
        get_stage(state),
        {state->current.config, state->current.layered_image},
        {state->desired.config, state->desired.layered_image},
        .unmanaged = rollout->pool == NULL,
        .rebooted = state->reboots > 0,
        .degraded = !mca_findings_ok(state->findings),
        .rolled_back =
            state->desired.config != NULL &&
            (rollout->rolled_back != NULL ||
             (state->phase == MCA_PHASE_IDLE && mca_findings_have(state->findings, MCA_ERROR_TARGET_HELD))),
    };
}

/* Whether the state speaks of the objects as they are now. */
static gboolean
is_up_to_date(const McaRollout *rollout)
{
    return rollout->target.revision != NULL &&
           g_strcmp0(rollout->state->source_revision, rollout->target.revision) == 0;
}

/* What `mcagent rollback` is leaving, or NULL. The pool must not wait for the drain and the reboot. */
static const McaIdentity *
find_deserted(const McaState *state)
{
    if (state->rollback_from == NULL || state->phase < MCA_PHASE_PREPARE || state->phase == MCA_PHASE_REVERT)
        return NULL;
    if (state->phase < MCA_PHASE_COMMIT)
        return &state->current;
    return state->leaving != NULL ? &state->leaving->identity : NULL;
}

/* A hold from before the pool's last retry must not halt it again. */
static gboolean
is_hold_in_force(const McaRollout *rollout)
{
    return (rollout->state->phase == MCA_PHASE_REVERT || is_up_to_date(rollout)) &&
           !mca_notes_await_retry(rollout->settings.host->disk, rollout->target.retry);
}

static void
halt_if_rolled_back(McaRollout *rollout, const McaFooting *footing)
{
    const McaState *state = rollout->state;
    const McaIdentity *deserted = find_deserted(state);
    g_autofree char *reason = mca_state_get_reason(state);
    McaHalt halt = {rollout->target.pool, .retry = rollout->target.retry, .node = rollout->node_name};

    if (deserted != NULL) {
        halt.goal = (McaGoal){deserted->config, deserted->layered_image};
        halt.reason = "`mcagent rollback`";
    } else if (footing->rolled_back && is_hold_in_force(rollout)) {
        halt.goal = footing->desired;
        halt.reason = state->held_reason != NULL ? state->held_reason : reason;
    }
    mca_seat_halt(rollout->seat, halt.pool != NULL && halt.goal.config != NULL ? &halt : NULL);
}

static gboolean
is_single_node(const McaNode *node)
{
    return node != NULL && g_strcmp0(mca_node_get(node, MCA_NODE_TOPOLOGY), "SingleReplica") == 0;
}

static gboolean
on_obstacle_due(gpointer data)
{
    McaRollout *rollout = data;
    const char *obstacle = mca_drain_get_obstacle(rollout->drain);

    rollout->obstacle_timer = 0;
    if (g_strcmp0(rollout->obstacle, obstacle) == 0)
        return G_SOURCE_REMOVE;
    mca_string_set(&rollout->obstacle, obstacle);
    mca_notes_set_obstacle(rollout->settings.host->disk, rollout->obstacle);
    rollout->changed(rollout->data);
    return G_SOURCE_REMOVE;
}

/* Without its slot, a node neither begins a drain nor gives up one that it has begun, until a pass has said.
 */
static void
follow_drain(McaRollout *rollout, const McaNode *node)
{
    const McaState *state = rollout->state;

    if (!state->drain || is_single_node(node))
        mca_drain_want(rollout->drain, FALSE);
    else if (rollout->grant != NULL || state->rollback_from != NULL)
        mca_drain_want(rollout->drain, TRUE);

    if (rollout->obstacle_timer == 0 &&
        g_strcmp0(rollout->obstacle, mca_drain_get_obstacle(rollout->drain)) != 0)
        rollout->obstacle_timer = g_timeout_add_seconds(OBSTACLE_LAG_S, on_obstacle_due, rollout);
}

/* With NULL, it only leaves. */
static void
join_pool(McaRollout *rollout, const char *pool)
{
    if (g_strcmp0(pool, rollout->pool) == 0)
        return;
    g_clear_pointer(&rollout->leader, mca_leader_free);
    g_clear_pointer(&rollout->election, mca_election_free);
    mca_string_set(&rollout->pool, pool);
    if (pool != NULL)
        rollout->election = mca_election_new(rollout->api, pool, rollout->node_name,
                                             rollout->settings.timeout_s, rollout->changed, rollout->data);
}

static const char *
find_trouble(const McaRollout *rollout)
{
    const GError *error = mca_leader_get_error(rollout->leader);
    if (error != NULL)
        return error->message;
    return rollout->blind && !mca_leader_has_rendering(rollout->leader)
               ? "its own node keeps it from rendering the pool; see `mcagent status`"
               : NULL;
}

static void
follow_election(McaRollout *rollout, const McaFooting *footing, const McaPace *pace)
{
    const json_t *pool = pace->pool->object;
    McaNeed need = MCA_NEED_NONE;

    if (footing->stage == MCA_STAGE_WANTS_SLOT)
        need = MCA_NEED_SLOT;
    else if (pool != NULL && !mca_pool_status_is_settled(pool, footing->desired.config))
        need = MCA_NEED_STATUS;
    mca_election_set_need(rollout->election, need,
                          json_integer_value(mca_json_get(pool, "status.machineCount")));
    if (!mca_election_is_won(rollout->election)) {
        g_clear_pointer(&rollout->leader, mca_leader_free);
        return;
    }
    if (rollout->leader == NULL)
        rollout->leader = mca_leader_new(&(McaOffice){rollout->api, rollout->objects, rollout->election,
                                                      rollout->pool, rollout->node_name});

    g_autofree char *problem = mca_state_get_reason(rollout->state);
    const McaRendering rendering = {rollout->state->desired.stream, problem,
                                    .awaits_image = footing->stage == MCA_STAGE_IDLE &&
                                                    rollout->state->waiting_for != NULL};
    mca_leader_follow(rollout->leader, rollout->target.revision, &footing->desired,
                      is_up_to_date(rollout) && rollout->state->rollback_from == NULL ? &rendering : NULL);
    mca_election_set_trouble(rollout->election, find_trouble(rollout));
}

static void
take_part(McaRollout *rollout, const McaNode *node)
{
    if (rollout->target.revision != NULL)
        join_pool(rollout, rollout->target.pool);

    const McaFooting footing = get_footing(rollout);
    g_auto(McaPace) pace = {0};
    if (rollout->pool != NULL) {
        pace = mca_pace_read(mca_objects_get_pools(rollout->objects), rollout->pool, NULL);
        follow_election(rollout, &footing, &pace);
    }
    follow_drain(rollout, node);
    halt_if_rolled_back(rollout, &footing);
    mca_seat_follow(rollout->seat, node, &footing, pace.soak_s,
                    !rollout->in_pass && is_up_to_date(rollout) && mca_drain_is_given_back(rollout->drain) &&
                        mca_reporter_is_reported(rollout->reporter));
}

gboolean
mca_rollout_advance(McaRollout *rollout)
{
    const McaNode *node = mca_node_watch_get(rollout->watch);
    gboolean due = follow_target(rollout, node);

    due |= follow_grant(rollout, node);
    if (node != NULL && rollout->state != NULL && may_write(rollout))
        take_part(rollout, node);
    else
        join_pool(rollout, NULL);
    return due;
}

McaRollout *
mca_rollout_new(McaApi *api, McaNodeWatch *watch, McaReporter *reporter, const char *node_name,
                const McaSelfRollout *settings, McaRolloutFunc changed, gpointer data)
{
    const McaMirrorSpec controller = {"the machine-config controller's Lease",
                                      "/apis/coordination.k8s.io/v1/namespaces/" CONTROLLER_NAMESPACE
                                      "/leases",
                                      CONTROLLER_LEASE,
                                      .lasting = TRUE,
                                      .changed = changed,
                                      .data = data};
    McaRollout *rollout = g_new(McaRollout, 1);

    *rollout = (McaRollout){api, watch, reporter, g_strdup(node_name), *settings, changed, data};
    rollout->controller = mca_mirror_new(api, &controller);
    rollout->objects = mca_objects_new(api, settings->quiet_ms, changed, data);
    rollout->seat = mca_seat_new(api, node_name, changed, data);
    rollout->drain = mca_drain_new(api, node_name, changed, data);
    rollout->obstacle = mca_notes_get_obstacle(settings->host->disk);
    return rollout;
}

void
mca_rollout_free(McaRollout *rollout)
{
    join_pool(rollout, NULL);
    g_clear_handle_id(&rollout->obstacle_timer, g_source_remove);
    mca_drain_free(rollout->drain);
    mca_seat_free(rollout->seat);
    mca_objects_free(rollout->objects);
    mca_mirror_free(rollout->controller);
    target_clear(&rollout->target);
    g_free(rollout->node_name);
    g_free(rollout->grant);
    g_free(rollout->offered);
    g_free(rollout->rolled_back);
    g_free(rollout->obstacle);
    g_free(rollout);
}

const GError *
mca_rollout_get_error(const McaRollout *rollout)
{
    const GError *error = mca_mirror_get_error(rollout->controller);
    if (error == NULL)
        error = mca_objects_get_error(rollout->objects);
    return error != NULL ? error : mca_seat_get_error(rollout->seat);
}

const McaClusterTarget *
mca_rollout_get_target(const McaRollout *rollout)
{
    return rollout->target.revision != NULL ? &rollout->target : NULL;
}

const McaGoal *
mca_rollout_begin_pass(McaRollout *rollout)
{
    const McaNode *node = mca_node_watch_get(rollout->watch);

    rollout->in_pass = TRUE;
    mca_string_set(&rollout->offered, rollout->target.revision);
    return node != NULL ? mca_seat_get_grant(rollout->seat, node) : NULL;
}

void
mca_rollout_take_state(McaRollout *rollout, const McaState *state, gboolean last)
{
    /* The pass that takes an update back ends with its cause. Only the next one says that it is held. */
    gboolean going_back = state->phase == MCA_PHASE_REVERT && state->held_key != NULL &&
                          g_strcmp0(state->held_key, state->target_key) == 0;
    gboolean gone_back = state->phase == MCA_PHASE_IDLE && !mca_findings_ok(state->findings) &&
                         g_strcmp0(rollout->rolled_back, state->source_revision) == 0;

    mca_string_set(&rollout->rolled_back, going_back || gone_back ? state->source_revision : NULL);
    rollout->state = state;
    rollout->in_pass &= !last;
    if (rollout->offered != NULL) {
        gboolean rendered =
            g_strcmp0(state->source_revision, rollout->offered) == 0 && state->rollback_from == NULL;
        rollout->blind = !rendered && (last || rollout->blind);
    }
    /* At once, so that nobody takes the last update's drain for this one's; and even beside a controller,
     * which would not lift our cordon. */
    if (!state->drain && mca_mirror_is_synced(rollout->controller))
        mca_drain_want(rollout->drain, FALSE);
    rollout->changed(rollout->data);
}

static const char *
name_awaited(const McaRollout *rollout, const McaNodeReport *report)
{
    const McaState *state = rollout->state;

    if (state->phase == MCA_PHASE_DRAIN)
        return rollout->obstacle;
    /* Only a holder says so, or every node would write after each restart of the API server. */
    if (state->phase < MCA_PHASE_DRAIN && rollout->grant != NULL &&
        mca_objects_get_error(rollout->objects) != NULL)
        return "a kind of object that it cannot read; see its `mcagent status`";
    return state->waiting_for != NULL ? state->waiting_for : report->waiting_for;
}

void
mca_rollout_report(McaRollout *rollout, const McaNodeReport *report)
{
    const McaState *state = rollout->state;
    McaNodeReport own = {.state = "Done"};

    if (may_write(rollout) && state != NULL) {
        own = *report;
        own.drain_for = NULL;
        own.desired = state->desired.config;
        own.desired_image = state->desired.layered_image;
        own.wants_slot = get_stage(state) == MCA_STAGE_WANTS_SLOT;
        own.waiting_for = name_awaited(rollout, report);
    }
    own.alone = TRUE;
    mca_reporter_set(rollout->reporter, &own);
}

gboolean
mca_rollout_is_reported(const McaRollout *rollout)
{
    if (!mca_reporter_is_reported(rollout->reporter))
        return FALSE;
    if (rollout->state == NULL || rollout->state->drain || !mca_mirror_is_synced(rollout->controller))
        return TRUE;
    return mca_drain_is_given_back(rollout->drain) &&
           (has_controller(rollout) || !mca_seat_has_work(rollout->seat));
}

gboolean
mca_rollout_is_drained(const McaRollout *rollout)
{
    return mca_drain_is_drained(rollout->drain) || is_single_node(mca_node_watch_get(rollout->watch));
}

const char *
mca_rollout_get_obstacle(const McaRollout *rollout)
{
    const char *obstacle = mca_drain_get_obstacle(rollout->drain);
    return obstacle != NULL ? obstacle : "the API server";
}
