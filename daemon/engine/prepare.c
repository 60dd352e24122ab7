/* The phases before the commit: plan, prepare, wait and drain. They change nothing that a workload can see.
 */
#include "common/collections.h"
#include "daemon/engine/pass.h"
#include "daemon/engine/planning.h"
#include "daemon/engine/waiting.h"
#include "daemon/host/force.h"
#include "daemon/host/state-dir.h"
#include "policy/disruption/disruption.h"

/* The answer to a request that comes to nothing. */
static gboolean
give_up(McaPass *pass)
{
    /* To an admin at a terminal a refusal is an exit status. The host stays byte for byte as it was. */
    gboolean silent = !pass->options.supervised && pass->plan == NULL && pass->rollback == NULL &&
                      pass->state->phase != MCA_PHASE_PLAN && !mca_findings_ok(pass->state->findings);
    if (!silent)
        mca_pass_finish(pass);
    return FALSE;
}

static void
check_drift(McaPass *pass, McaPlan *plan)
{
    const McaState *state = pass->state;
    if (pass->options.drift == MCA_DRIFT_REPAIR || !plan->is_current || mca_plan_changes_os(plan) ||
        mca_force_is_asked(pass->host->disk))
        return;
    if (pass->options.drift == MCA_DRIFT_REPAIR_IN_PLACE) {
        mca_disruption_decide_repair(plan);
        return;
    }

    MCA_FOREACH (const McaChange, change, plan->changes)
        mca_findings_refuse(plan->findings, MCA_ERROR_CONFIG_DRIFT,
                            "%s %s differs from %s (%s); put it right, or run `mcagent --once --apply`",
                            mca_kind_names[change->kind], change->name, state->current.config,
                            change->detail != NULL ? change->detail : "missing");
}

static void
lift_hold(McaState *state)
{
    g_clear_pointer(&state->held_key, g_free);
    g_clear_pointer(&state->held_os_key, g_free);
    g_clear_pointer(&state->held_reason, g_free);
    g_clear_pointer(&state->left_key, g_free);
    state->reboots = 0;
}

/* A new target starts from nothing. A retry keeps its count, its deployment, its drain, and until it is past
 * the prepare phase also its problems, so that they do not flicker. */
static void
take_target(McaPass *pass)
{
    McaState *state = pass->state;

    if (state->held_key != NULL && state->rollback_from == NULL)
        lift_hold(state);
    if (!mca_pass_is_superseded(pass))
        return;

    g_free(state->os_key);
    state->os_key = mca_planning_get_os_key(pass->request->target);
    mca_string_set(&state->target_key, pass->target_key);
    g_clear_pointer(&state->deployment, g_free);
    g_clear_pointer(&state->finalize_error, g_free);
    state->reboots = 0;
    state->drain = FALSE;
    mca_waiting_end(state);
    mca_pass_set_findings(pass, NULL, NULL);
}

/* The live deployment was verified before it was booted, so nothing else would pin it. */
static void
note_live_boot(McaPass *pass, const McaOsStatus *os)
{
    McaOs *backend = pass->host->os;

    if (os != NULL && g_strcmp0(os->booted->id, pass->state->live_deployment) == 0 &&
        backend->class->pin_booted(backend, NULL))
        g_clear_pointer(&pass->state->live_deployment, g_free);
}

static gboolean
knows_warnings(const McaState *state, const McaFindings *findings)
{
    MCA_FOREACH (const char, warning, findings->warnings)
        if (!g_ptr_array_find_with_equal_func(state->findings->warnings, warning, g_str_equal, NULL))
            return FALSE;
    return TRUE;
}

/* A failure does not hold up what needs no deployment. One that does will be refused for the same reason. */
static void
register_driver(McaPass *pass, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    McaOs *os = pass->host->os;

    if (pass->options.supervised && os != NULL && os->class->register_driver != NULL &&
        !os->class->register_driver(os, &error))
        mca_findings_warn(findings, "the agent is not the host's update driver: %s", error->message);
}

gboolean
mca_phase_plan(McaPass *pass)
{
    const McaRequest *request = pass->request;
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaOsStatus) os = NULL;

    mca_planning_note_request(state, request);
    if (!mca_pass_query_os(pass, &os, &error) || request->target == NULL) {
        mca_pass_set_findings(pass, request->findings, NULL);
        if (error != NULL)
            mca_findings_add_error(state->findings, error);
        else
            mca_planning_check_sound_part(pass->host, os != NULL ? os->booted : NULL, request,
                                          state->findings);
        return give_up(pass);
    }

    note_live_boot(pass, os);
    g_autoptr(McaPlan) plan = mca_planning_plan_first(
        pass->host, os, request->target, pass->options.look_up_tags || mca_pass_is_superseded(pass), state);
    register_driver(pass, plan->findings);
    g_free(pass->target_key);
    pass->target_key = mca_planning_get_target_key(request->target);
    if (!mca_plan_is_empty(plan)) {
        mca_planning_check_hold(pass->host, state, request->target, plan->findings);
        check_drift(pass, plan);
    }
    mca_state_set_work(state, plan->changes, plan->actions);
    if (!mca_findings_ok(plan->findings)) {
        mca_pass_set_findings(pass, request->findings, plan->findings);
        return give_up(pass);
    }

    gboolean settled = state->phase == MCA_PHASE_IDLE && mca_findings_ok(state->findings) &&
                       !mca_pass_is_superseded(pass) && knows_warnings(state, request->findings);
    take_target(pass);
    if (mca_plan_is_empty(plan)) {
        mca_force_clear(pass->host->disk);
        mca_pass_set_findings(pass, request->findings, plan->findings);
        return settled && !pass->options.supervised ? FALSE : give_up(pass);
    }

    /* The request for another try is used up only once the hold is gone from the disk. */
    pass->plan = g_steal_pointer(&plan);
    if (!mca_pass_advance(pass, MAX(state->phase, MCA_PHASE_PREPARE)))
        return FALSE;
    if (mca_state_dir_has(pass->host->disk, MCA_FILE_RETRY) &&
        !mca_state_dir_remove(pass->host->disk, MCA_FILE_RETRY, &error))
        return mca_pass_stall(pass, error);
    state->phase = MCA_PHASE_PREPARE;
    return TRUE;
}

/* Whether an earlier pass has staged just this, over the deployment that is still booted. */
static gboolean
is_staged(const McaPass *pass, const McaOsStatus *os)
{
    return os->staged != NULL && g_strcmp0(os->staged->id, pass->state->deployment) == 0 &&
           g_strcmp0(os->booted->id, pass->state->previous_deployment) == 0;
}

/* An update that reboots gets its own deployment, even of the same commit, so that the booted one is a way
 * back that needs no agent. It is locked, so that an unplanned reboot cannot start the new OS on the old
 * files. */
static gboolean
stage(McaPass *pass, McaFindings *findings)
{
    McaState *state = pass->state;
    McaOs *os = pass->host->os;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaOsStatus) status = os->class->query(os, &error);
    if (status == NULL)
        return mca_findings_add_error(findings, error);

    if (!is_staged(pass, status)) {
        mca_waiting_end(state);
        if (!mca_pass_advance(pass, MCA_PHASE_PREPARE))
            return FALSE;
        g_autoptr(McaDeployment) staged = mca_pass_pull_and_stage(pass, findings);
        if (staged == NULL)
            return FALSE;
        mca_string_set(&state->deployment, staged->id);
        mca_string_set(&state->backend, os->class->name);
        mca_string_set(&state->previous_deployment, status->booted->id);
        g_strfreev(state->previous_kargs);
        state->previous_kargs = g_strdupv(status->booted->spec->kargs);
        g_clear_pointer(&status->staged, mca_deployment_free);
        status->staged = g_steal_pointer(&staged);
    }
    if (state->desired.stream == NULL)
        mca_string_set(&state->desired.stream, status->staged->spec->stream);

    if (pass->plan->os->deployment != NULL && pass->plan->os->image == NULL &&
        status->staged->spec->image != NULL)
        return mca_findings_refuse(
            findings, MCA_ERROR_ROLLBACK_UNAVAILABLE,
            "the OS from before came from no image, and its deployment is gone or cannot be "
            "staged again; name an image in the config");

    McaTree *image = os->class->open_image(os, state->deployment, &error);
    if (image == NULL)
        return mca_findings_add_error(findings, error);

    McaPlan *plan =
        mca_planning_plan_on_image(pass->host, status->booted, pass->request->target, pass->plan, image);
    mca_plan_free(pass->plan);
    pass->plan = plan;
    mca_findings_add_all(findings, plan->findings);
    if (state->finalize_error != NULL)
        mca_findings_warn(findings, "ostree did not finalise the last try: %s", state->finalize_error);
    mca_state_set_work(state, plan->changes, plan->actions);
    return mca_findings_ok(findings);
}

static gboolean
prepare_in_place(McaPass *pass, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;

    mca_findings_add_all(findings, pass->plan->findings);
    g_clear_pointer(&pass->state->deployment, g_free);
    return mca_pass_unstage(pass, &error) || mca_findings_add_error(findings, error);
}

gboolean
mca_phase_prepare(McaPass *pass)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    gboolean own_deployment =
        pass->host->os != NULL && mca_actions_have(pass->plan->actions, MCA_ACTION_REBOOT);
    gboolean ready = own_deployment ? stage(pass, findings) : prepare_in_place(pass, findings);

    /* With no problem here, the state could not be stored, and says so itself. */
    if (!ready && mca_findings_ok(findings))
        return FALSE;
    mca_pass_set_findings(pass, pass->request->findings, findings);
    if (!ready)
        return give_up(pass);

    pass->state->phase = MCA_PHASE_WAIT;
    return TRUE;
}

/* Every pass comes by here, so the one that follows a drain asks again, just before the commit. */
gboolean
mca_phase_wait(McaPass *pass)
{
    McaState *state = pass->state;
    McaEngineOptions options = pass->options;

    /* This mostly takes a moment, so a drain that has begun goes on. */
    if (pass->plan->awaits_policy) {
        state->wait = (McaWait){MCA_WAIT_POLICY};
        mca_string_set(&state->waiting_for, "the cluster's node disruption policy");
        mca_pass_advance(pass, MCA_PHASE_WAIT);
        return FALSE;
    }

    /* Putting a file right is no rollout. */
    if (pass->plan->is_current && !mca_actions_have(state->actions, MCA_ACTION_DRAIN) &&
        !mca_actions_have(state->actions, MCA_ACTION_REBOOT))
        options.needs_slot = FALSE;
    options.pool_paused = pass->request->pool_paused;
    if (!mca_waiting_decide(state, pass->host, &options)) {
        state->phase = MCA_PHASE_DRAIN;
        return TRUE;
    }

    state->drain = FALSE;
    mca_pass_enter(pass, MCA_PHASE_WAIT);
    return FALSE;
}

gboolean
mca_phase_drain(McaPass *pass)
{
    McaState *state = pass->state;
    gboolean asked = state->drain;

    state->drain = mca_actions_have(state->actions, MCA_ACTION_DRAIN) && !state->skip_drain;
    gboolean drained = asked && g_strcmp0(pass->options.drained_for, state->desired.config) == 0;
    if (!state->drain || !pass->options.supervised || drained) {
        mca_waiting_end(state);
        return mca_pass_begin_commit(pass);
    }

    mca_pass_advance(pass, MCA_PHASE_DRAIN);
    return FALSE;
}
