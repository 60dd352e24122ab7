/* mcagent rollback. It leaves a mark, which the service acts on if it runs, since it alone can ask for a
 * drain. */
#include "common/collections.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"
#include "daemon/cluster/node-health.h"
#include "daemon/host/state-dir.h"

#include <signal.h>

#define POLL_US (200 * G_TIME_SPAN_MILLISECOND)

static gboolean
is_service_running(McaDisk *disk)
{
    g_autoptr(GError) error = NULL;
    g_auto(McaFd) lock = mca_state_dir_has(disk, MCA_FILE_SERVICE_LOCK)
                             ? mca_state_dir_lock(disk, MCA_FILE_SERVICE_LOCK, &error)
                             : -1;
    return lock < 0 && g_error_matches(error, MCA_ERROR, MCA_ERROR_BUSY);
}

/* A drain that cannot come would only be waited for. */
static void
check_drain(const McaSource *source, McaFindings *findings)
{
    g_auto(McaEngineOptions) options = mca_source_get_options(source);
    g_autoptr(GError) error = NULL;
    McaNodeHealth node;

    if (options.health.kubeconfig == NULL)
        return;
    if (!is_service_running(source->host->disk))
        mca_fail(&error, MCA_ERROR_ROLLBACK_UNAVAILABLE, "the service is not running");
    else if (mca_node_health_ask(options.health.kubeconfig, options.health.node_name, NULL, &node, &error))
        return;
    mca_findings_refuse(findings, MCA_ERROR_ROLLBACK_UNAVAILABLE,
                        "the node cannot be drained: %s; to go back with its pods running, pass --no-drain",
                        error->message);
}

static McaState *
preview(const McaInvocation *invocation, const McaState *stored, McaSteps **steps)
{
    McaHost *host = invocation->source.host;

    if (stored->phase >= MCA_PHASE_COMMIT) {
        McaState *state = mca_state_new();
        mca_identity_set(&state->current, &stored->desired);
        mca_identity_set(&state->desired,
                         stored->rollback_from != NULL ? &stored->desired : &stored->current);
        state->phase = stored->rollback_from != NULL ? stored->phase : MCA_PHASE_REVERT;
        if (stored->phase == MCA_PHASE_REVERT)
            mca_findings_refuse(state->findings, MCA_ERROR_ROLLBACK_UNAVAILABLE,
                                "the last update is being taken back already; see `mcagent status`");
        return state;
    }

    g_autoptr(McaRequest) request = mca_request_new_rollback(host, stored);
    McaState *state = mca_engine_preview(host, request, steps);
    if (mca_actions_have(state->actions, MCA_ACTION_DRAIN) && !invocation->flags.no_drain)
        check_drain(&invocation->source, state->findings);
    return state;
}

static gboolean
is_over(const McaSource *source, const McaState *state)
{
    if (state->phase < MCA_PHASE_COMMIT)
        return state->rollback_from == NULL;

    /* The service keeps trying, but the admin should hear of it now. */
    MCA_FOREACH (const GError, problem, state->findings->problems)
        if (problem->code != MCA_ERROR_TARGET_HELD)
            return TRUE;
    return mca_actions_have(state->actions, MCA_ACTION_REBOOT) && state->phase != MCA_PHASE_VERIFY &&
           (state->reboots > 0 || !source->settings->reboot);
}

/* Until the rollback has ended, or only its reboot is left. */
static McaState *
see_through(const McaSource *source)
{
    McaHost *host = source->host;

    for (;; g_usleep(POLL_US)) {
        g_autoptr(GError) error = NULL;
        g_autoptr(McaState) state = NULL;

        if (!is_service_running(host->disk)) {
            g_auto(McaEngineOptions) options = mca_source_get_options(source);
            state = mca_engine_run(host, NULL, &options);
            if (!mca_findings_have(state->findings, MCA_ERROR_BUSY))
                return g_steal_pointer(&state);
        } else if (!mca_state_dir_has(host->disk, MCA_FILE_ROLLBACK)) {
            if ((state = mca_state_load(host->disk, &error)) == NULL)
                return mca_state_new_failed(error);
            if (is_over(source, state))
                return g_steal_pointer(&state);
        }
    }
}

/* That the target which was left is now held is what was asked for, and no failure of this command. */
static gboolean
discount_hold(McaState *state, const McaState *plan)
{
    GPtrArray *problems = state->findings->problems;
    gboolean arrived = g_strcmp0(state->current.config, plan->desired.config) == 0;

    for (guint i = problems->len; i > 0 && (arrived || state->phase != MCA_PHASE_IDLE); i--)
        if (((const GError *)problems->pdata[i - 1])->code == MCA_ERROR_TARGET_HELD)
            g_ptr_array_remove_index(problems, i - 1);
    return mca_findings_ok(state->findings) && (arrived || state->phase != MCA_PHASE_IDLE);
}

int
mca_command_rollback(const McaInvocation *invocation)
{
    const McaFlags *flags = &invocation->flags;
    McaHost *host = invocation->source.host;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaSteps) steps = NULL;
    g_autoptr(McaState) stored = mca_state_load(host->disk, &error);
    if (stored == NULL)
        return mca_cli_fail(flags, error);

    g_autoptr(McaState) plan = preview(invocation, stored, &steps);
    if (flags->dry_run || !mca_findings_ok(plan->findings)) {
        mca_print_state(plan, MCA_VIEW_PREVIEW, flags->diff ? steps : NULL, flags->json);
        return mca_cli_judge_plan(flags, plan);
    }

    (void)signal(SIGHUP, SIG_IGN);
    if (!mca_engine_ask_for_rollback(host, flags->no_drain, &error))
        return mca_cli_fail(flags, error);

    g_autoptr(McaState) state = see_through(&invocation->source);
    gboolean succeeded = discount_hold(state, plan);
    if (!succeeded && mca_findings_ok(state->findings))
        mca_findings_refuse(state->findings, MCA_ERROR_ROLLBACK_UNAVAILABLE,
                            "the service did not go back; see `journalctl -u mcagent`");
    mca_identity_set(&state->desired, &plan->desired);
    mca_state_set_work(state, plan->changes, plan->actions);
    mca_print_state(state, MCA_VIEW_RESULT, NULL, flags->json);
    return succeeded ? MCA_EXIT_SUCCESS : MCA_EXIT_FAILURE;
}
