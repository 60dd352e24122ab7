/* The revert phase, for an update that failed after its commit began. */
#include "common/collections.h"
#include "daemon/engine/pass.h"
#include "daemon/host/journal.h"
#include "daemon/host/state-dir.h"

void
mca_pass_hold(McaPass *pass, const char *key, const char *os_key, const char *reason)
{
    mca_string_set(&pass->state->held_key, key);
    mca_string_set(&pass->state->held_os_key, os_key);
    mca_string_set(&pass->state->held_reason, reason);
}

gboolean
mca_pass_go_back(McaPass *pass, const GError *error, McaHold hold)
{
    McaState *state = pass->state;

    if (error != NULL)
        mca_findings_add_error(state->findings, error);
    if (hold != MCA_HOLD_NOTHING || state->reboots >= MCA_MAX_REBOOTS) {
        g_autofree char *reason = mca_state_get_reason(state);
        mca_pass_hold(pass, state->target_key, hold == MCA_HOLD_OS ? state->os_key : NULL, reason);
    }
    state->totals.rollbacks++;
    g_clear_pointer(&state->waiting_for, g_free);
    mca_string_set(&state->boot_id, pass->host->boot_id);

    /* A full disk may be the very reason, and undoing makes room. Half an undo must not pass for the update,
     * though, so it needs a mark; and removing the target is one that takes no room. */
    if (!mca_pass_enter(pass, MCA_PHASE_REVERT) && state->phase > MCA_PHASE_COMMIT &&
        !mca_state_dir_remove(pass->host->disk, MCA_FILE_TARGET, NULL))
        return FALSE;
    state->phase = MCA_PHASE_REVERT;
    return TRUE;
}

void
mca_pass_resume_going_back(McaPass *pass)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) target = NULL;

    if ((state->phase != MCA_PHASE_ACTIVATE && state->phase != MCA_PHASE_VERIFY) ||
        !mca_state_dir_read(pass->host->disk, MCA_FILE_TARGET, &target, NULL) || target != NULL)
        return;
    state->activated = TRUE;
    mca_fail(&error, MCA_ERROR_VERIFICATION_FAILED,
             "%s was being taken back, and the reason could not be stored; see the agent's log",
             state->desired.config);
    mca_pass_go_back(pass, error, MCA_HOLD_TARGET);
}

/* A counter that has run out picks the second entry, and after the swap that is the bad one. With a fresh
 * one, a power cut on either side of the swap ends on the old deployment. */
static gboolean
swap_back(McaPass *pass, GError **error)
{
    McaOs *os = pass->host->os;

    mca_pass_arm_fallback(pass, TRUE, NULL);
    return os->class->set_default(os, pass->state->previous_deployment, error);
}

static gboolean
restore_files_and_os(McaPass *pass, GError **error)
{
    const McaState *state = pass->state;
    McaOs *os = pass->host->os;
    g_autoptr(McaOsStatus) status = NULL;

    if (state->deployment == NULL)
        return mca_journal_undo(pass->host->disk, MCA_UNDO_ALL, error);

    /* The old deployment's /etc was never written. */
    if (!mca_pass_query_os(pass, &status, error) || !os->class->unstage(os, error))
        return FALSE;
    if (g_strcmp0(status->default_id, state->deployment) == 0 && !swap_back(pass, error))
        return FALSE;
    return mca_journal_undo(pass->host->disk, MCA_UNDO_VAR, error) &&
           mca_pass_arm_fallback(pass, FALSE, error);
}

gboolean
mca_phase_revert(McaPass *pass)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaOsStatus) os = NULL;

    /* If a boot came before the undo was through, that boot ran on what is being undone. */
    if (mca_pass_has_rebooted(pass) && mca_state_dir_has(pass->host->disk, MCA_FILE_JOURNAL)) {
        mca_string_set(&state->boot_id, pass->host->boot_id);
        state->activated = TRUE;
        mca_pass_enter(pass, MCA_PHASE_REVERT);
    }
    if (!restore_files_and_os(pass, &error) || !mca_pass_query_os(pass, &os, &error)) {
        /* The workloads that this boot holds back start only with another. */
        if (pass->options.occasion == MCA_OCCASION_BOOT &&
            !mca_actions_have(state->actions, MCA_ACTION_REBOOT))
            mca_actions_add(state->actions, MCA_ACTION_REBOOT, NULL, "an interrupted update");
        state->activated |= pass->options.occasion == MCA_OCCASION_BOOT;
        return mca_pass_stall(pass, error);
    }
    if (pass->options.occasion == MCA_OCCASION_SHUTDOWN)
        return FALSE;
    if (state->deployment != NULL && g_str_equal(os->booted->id, state->deployment))
        return mca_pass_reboot(pass);

    gboolean repeat = state->activated && !mca_pass_has_rebooted(pass);
    if (repeat &&
        (mca_actions_have(state->actions, MCA_ACTION_REBOOT) || pass->options.occasion == MCA_OCCASION_BOOT))
        return mca_pass_reboot(pass);
    if (repeat && !mca_pass_run_actions(pass, &error))
        mca_findings_add_error(state->findings, error);

    /* Under --root the default deployment is the booted one, and it may just have changed. */
    g_autoptr(GError) reopening = NULL;
    if (pass->host->root != NULL && !mca_host_pretend_boot(pass->host, &reopening))
        return mca_pass_stall(pass, reopening);

    /* A rollback that was asked for meanwhile meant this update, and not the one before. */
    mca_state_dir_remove(pass->host->disk, MCA_FILE_ROLLBACK, NULL);
    return mca_pass_conclude(pass);
}
