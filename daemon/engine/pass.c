#include "daemon/engine/pass.h"

#include "common/collections.h"
#include "common/paths.h"
#include "daemon/engine/planning.h"
#include "daemon/engine/tags.h"
#include "daemon/engine/waiting.h"
#include "daemon/host/state-dir.h"

void
mca_pass_set_request(McaPass *pass, const McaRequest *request)
{
    pass->request = request;
    g_clear_pointer(&pass->target_key, g_free);
    if (request == NULL || request->target == NULL)
        return;
    pass->options.look_up_tags |= !mca_tags_recall(pass->state, request->target);
    pass->target_key = mca_planning_get_target_key(request->target);
}

static void
announce(const McaPass *pass)
{
    if (pass->options.progress != NULL)
        pass->options.progress(pass->state, pass->options.progress_data);
}

/* A refusal must leave no trace, so on a host that has no lock file yet the lock is taken at the first write.
 */
static gboolean
lock_late(McaPass *pass, GError **error)
{
    if (pass->lock >= 0)
        return TRUE;

    g_auto(McaFd) lock = mca_state_dir_lock(pass->host->disk, MCA_FILE_LOCK, error);
    if (lock < 0)
        return FALSE;
    if (mca_state_dir_has(pass->host->disk, MCA_FILE_STATE))
        return mca_fail(error, MCA_ERROR_BUSY, "another mcagent has just changed the host; run this again");
    pass->lock = mca_fd_steal(&lock);
    return TRUE;
}

/* An outage lasts from the request for a drain, or else from the reboot, until the node is given back. */
static void
time_outage(McaPass *pass)
{
    McaState *state = pass->state;
    gint64 now_ms = g_get_real_time() / G_TIME_SPAN_MILLISECOND;
    gboolean reboots = mca_actions_have(state->actions, MCA_ACTION_REBOOT) &&
                       (pass->options.reboot || pass->options.occasion == MCA_OCCASION_SHUTDOWN);

    if ((state->drain && pass->options.health.kubeconfig != NULL) ||
        (state->phase >= MCA_PHASE_COMMIT && reboots))
        mca_totals_begin_outage(&state->totals, now_ms);
    else if (!state->drain && state->phase < MCA_PHASE_COMMIT)
        mca_totals_end_outage(&state->totals, now_ms);
}

static gboolean
store(McaPass *pass, McaPhase phase, GError **error)
{
    McaPhase before = pass->state->phase;
    gint64 outages_ms = pass->state->totals.all_outages_ms;

    pass->state->phase = phase;
    time_outage(pass);
    mca_pass_chronicle(pass, before, pass->state->totals.all_outages_ms - outages_ms);
    g_autoptr(GBytes) bytes = mca_state_serialize(pass->state);
    if (g_bytes_equal(bytes, pass->saved))
        return TRUE;

    if (!lock_late(pass, error) || !mca_state_store(pass->host->disk, bytes, error)) {
        pass->state->phase = before;
        return FALSE;
    }
    g_bytes_unref(pass->saved);
    pass->saved = g_steal_pointer(&bytes);
    announce(pass);
    mca_pass_update_history(pass);
    return TRUE;
}

gboolean
mca_pass_enter(McaPass *pass, McaPhase phase)
{
    g_autoptr(GError) error = NULL;
    return store(pass, phase, &error) || mca_findings_add_error(pass->state->findings, error);
}

gboolean
mca_pass_advance(McaPass *pass, McaPhase phase)
{
    if (mca_pass_enter(pass, phase))
        return TRUE;
    if (pass->state->drain)
        mca_pass_finish(pass);
    return FALSE;
}

gboolean
mca_pass_store_idle(McaPass *pass, GError **error)
{
    McaState *state = pass->state;
    g_autoptr(GPtrArray) changes = g_steal_pointer(&state->changes);
    g_autoptr(GPtrArray) actions = g_steal_pointer(&state->actions);

    state->changes = mca_changes_new();
    state->actions = mca_actions_new();
    gboolean stored = store(pass, MCA_PHASE_IDLE, error);
    mca_state_set_work(state, changes, actions);
    return stored;
}

gboolean
mca_pass_stall(McaPass *pass, const GError *error)
{
    mca_findings_add_error(pass->state->findings, error);
    pass->state->mixed_boot =
        pass->options.occasion == MCA_OCCASION_BOOT && pass->state->phase != MCA_PHASE_VERIFY;
    mca_pass_enter(pass, pass->state->phase);
    return FALSE;
}

gboolean
mca_pass_unstage(McaPass *pass, GError **error)
{
    McaOs *os = pass->host->os;
    g_autoptr(McaOsStatus) status = NULL;

    if (os == NULL)
        return TRUE;
    if (pass->state->live_deployment != NULL && !mca_pass_query_os(pass, &status, error))
        return FALSE;
    if (status != NULL && mca_planning_get_effective(status, pass->state->live_deployment) != status->booted)
        return TRUE;
    return os->class->unstage(os, error);
}

static void
end_trial(McaState *state)
{
    g_clear_pointer(&state->excused, g_strfreev);
    mca_waiting_end(state);
    g_clear_pointer(&state->trial_boot_id, g_free);
    state->trial_boots = 0;
    state->health_deadline_us = 0;
}

gboolean
mca_pass_finish(McaPass *pass)
{
    g_autoptr(GError) error = NULL;
    McaState *state = pass->state;

    /* A pass that was killed may have staged before it could say so. */
    if (state->phase >= MCA_PHASE_PREPARE && !mca_pass_unstage(pass, &error))
        mca_findings_add_error(state->findings, error);

    g_clear_pointer(&state->deployment, g_free);
    g_clear_pointer(&state->previous_deployment, g_free);
    g_clear_pointer(&state->backend, g_free);
    g_clear_pointer(&state->finalize_error, g_free);
    g_clear_pointer(&state->live_candidate, g_free);
    g_clear_pointer(&state->pull.image, g_free);
    g_clear_pointer(&state->boot_id, g_free);
    g_strfreev(state->previous_kargs);
    state->previous_kargs = g_new0(char *, 1);
    g_clear_pointer(&state->leaving, mca_milestone_free);
    g_clear_pointer(&state->rollback_from, g_free);
    state->drain = state->activated = state->skip_drain = FALSE;
    end_trial(state);
    if (pass->request != NULL)
        mca_string_set(&state->waiting_for, pass->request->awaited);

    g_clear_error(&error);
    return mca_pass_store_idle(pass, &error) || mca_findings_add_error(state->findings, error);
}

gboolean
mca_pass_conclude(McaPass *pass)
{
    gboolean succeeded = mca_findings_ok(pass->state->findings);

    if (pass->rollback != NULL && pass->request == pass->rollback)
        mca_pass_set_request(pass, succeeded ? pass->deferred : NULL);
    else if (pass->target_key != NULL && !mca_pass_is_superseded(pass))
        pass->request = NULL;
    return mca_pass_finish(pass);
}

void
mca_pass_set_findings(McaPass *pass, const McaFindings *first, const McaFindings *second)
{
    McaFindings *findings = mca_findings_new();
    if (first != NULL)
        mca_findings_add_all(findings, first);
    if (second != NULL)
        mca_findings_add_all(findings, second);
    mca_findings_free(pass->state->findings);
    pass->state->findings = findings;
}

gboolean
mca_pass_has_rebooted(const McaPass *pass)
{
    return g_strcmp0(pass->state->boot_id, pass->host->boot_id) != 0;
}

gboolean
mca_pass_is_superseded(const McaPass *pass)
{
    return pass->request != NULL && pass->target_key != NULL &&
           g_strcmp0(pass->target_key, pass->state->target_key) != 0;
}

const McaTarget *
mca_pass_get_target(McaPass *pass, GError **error)
{
    if (pass->request != NULL && pass->target_key != NULL && !mca_pass_is_superseded(pass))
        return pass->request->target;

    g_autoptr(GBytes) bytes = NULL;
    g_autoptr(McaFindings) findings = mca_findings_new();
    if (!mca_state_dir_read(pass->host->disk, MCA_FILE_TARGET, &bytes, error))
        return NULL;
    g_autoptr(McaConfig) config =
        bytes != NULL ? mca_config_parse(bytes, MCA_STATE_DIR "/" MCA_FILE_TARGET, findings) : NULL;
    if (config == NULL || config->faulty)
        return mca_null(mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                                 MCA_STATE_DIR "/" MCA_FILE_TARGET
                                               " is missing or damaged, so the update cannot be finished"));

    g_clear_pointer(&pass->stored, mca_target_free);
    pass->stored = mca_target_new(g_steal_pointer(&config), pass->state->desired.layered_image);
    mca_tags_recall(pass->state, pass->stored);
    return pass->stored;
}

gboolean
mca_pass_query_os(McaPass *pass, McaOsStatus **status, GError **error)
{
    McaOs *os = pass->host->os;
    return os == NULL || (*status = os->class->query(os, error)) != NULL;
}
