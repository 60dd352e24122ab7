/* The phases that change the host, commit and activate, and their recovery after an interruption. */
#include "common/collections.h"
#include "daemon/engine/pass.h"
#include "daemon/host/boot.h"
#include "daemon/host/force.h"
#include "daemon/host/journal.h"
#include "daemon/host/state-dir.h"
#include "daemon/host/systemd.h"

static gboolean
fail_commit(McaPass *pass, GError **error)
{
    mca_classify_error(error, MCA_ERROR_COMMIT_FAILED);
    return mca_pass_go_back(pass, *error, MCA_HOLD_NOTHING);
}

gboolean
mca_pass_plan_again(McaPass *pass)
{
    g_autoptr(GError) error = NULL;
    McaState *state = pass->state;

    if (!mca_pass_arm_fallback(pass, FALSE, &error) ||
        ((state->deployment != NULL || state->live_candidate != NULL) && !mca_pass_unstage(pass, &error)) ||
        !mca_journal_undo(pass->host->disk, state->deployment != NULL ? MCA_UNDO_VAR : MCA_UNDO_ALL, &error))
        return mca_pass_stall(pass, error);
    g_clear_pointer(&state->deployment, g_free);
    g_clear_pointer(&state->live_candidate, g_free);
    g_clear_pointer(&state->waiting_for, g_free);
    state->health_deadline_us = 0;
    g_clear_pointer(&pass->plan, mca_plan_free);
    return mca_pass_enter(pass, MCA_PHASE_PLAN);
}

gboolean
mca_pass_begin_commit(McaPass *pass)
{
    McaState *state = pass->state;
    McaDisk *disk = pass->host->disk;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaPlan) plan = g_steal_pointer(&pass->plan);
    g_autoptr(GBytes) config = mca_config_serialize(pass->request->target->config);

    /* What the last update could not tidy up must not be taken for this one's. */
    state->chores = 0;
    if (!mca_journal_drop(disk, &error) || !mca_pass_note_leaving(pass, plan, &error) ||
        !mca_state_dir_write(disk, MCA_FILE_TARGET, config, 0600, &error)) {
        mca_findings_add_error(state->findings, error);
        mca_pass_finish(pass);
        return FALSE;
    }

    mca_pass_take_baseline(pass, pass->request->target->config);
    if (!mca_actions_have(plan->actions, MCA_ACTION_REBOOT))
        state->live_candidate = g_steal_pointer(&state->deployment);
    state->action_tries = 0;
    mca_string_set(&state->boot_id, pass->host->boot_id);
    if (!mca_pass_advance(pass, MCA_PHASE_COMMIT))
        return FALSE;
    mca_force_clear(disk);
    if (state->deployment != NULL)
        return TRUE;

    if (!mca_journal_commit(disk, plan->steps, &error))
        return fail_commit(pass, &error);
    return mca_pass_enter(pass, MCA_PHASE_ACTIVATE);
}

/* Plans once more, on the files as ostree has merged them, and writes the difference. */
static gboolean
write_to_deployment(McaPass *pass, GError **error)
{
    McaHost *host = pass->host;
    const McaTarget *target = mca_pass_get_target(pass, error);
    g_autofree char *root =
        target != NULL ? host->os->class->open_for_writing(host->os, pass->state->deployment, error) : NULL;
    g_autoptr(McaDisk) disk = root != NULL ? mca_disk_open(root, host->var, error) : NULL;
    if (disk == NULL || !mca_journal_undo(disk, MCA_UNDO_ALL, error))
        return FALSE;

    /* Which arguments are the agent's own shows only against those from before. */
    g_autoptr(McaOsSpec) before = mca_os_spec_new();
    g_strfreev(before->kargs);
    before->kargs = g_strdupv(pass->state->previous_kargs);

    McaFacts facts = mca_host_get_facts(host, disk, &(McaDeployment){.spec = before});
    facts.new_deployment = facts.past_commit = TRUE;
    g_autoptr(McaPlan) plan = mca_plan_new(target, &facts);
    if (!mca_findings_ok(plan->findings)) {
        g_propagate_error(error, g_error_copy(plan->findings->problems->pdata[0]));
        return FALSE;
    }
    return mca_journal_commit(disk, plan->steps, error);
}

static gboolean
commit_to_deployment(McaPass *pass)
{
    g_autoptr(GError) error = NULL;

    /* If this boot is already the new deployment's, it began on the wrong files, and another must follow. */
    pass->state->activated = mca_pass_has_rebooted(pass);
    pass->state->mixed_boot = pass->state->activated && pass->host->root == NULL;
    if (pass->state->activated)
        mca_pass_arm_fallback(pass, TRUE, NULL);
    if (!write_to_deployment(pass, &error))
        return fail_commit(pass, &error);
    mca_string_set(&pass->state->boot_id, pass->host->boot_id);
    return mca_pass_enter(pass, MCA_PHASE_ACTIVATE);
}

/* The transaction itself runs at shutdown, once ostree has finalised the deployment. */
static gboolean
arm_and_reboot(McaPass *pass)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GError) unarmed = NULL;
    McaOs *os = pass->host->os;

    /* Ahead of the finalisation, so that at no instant the new deployment is the default with no way back. */
    if (!mca_pass_arm_fallback(pass, TRUE, &unarmed))
        mca_findings_warn(pass->state->findings, "the boot loader will not fall back: %s", unarmed->message);
    if ((pass->host->root == NULL && !mca_systemd_start(MCA_COMMIT_UNIT, &error)) ||
        !os->class->unlock(os, pass->state->deployment, &error))
        return fail_commit(pass, &error);
    return mca_pass_reboot(pass);
}

static gboolean
resume_in_place(McaPass *pass)
{
    /* A boot that found half a transaction has started on a mixture, and must be repeated. */
    gboolean repeat_boot =
        pass->options.occasion == MCA_OCCASION_BOOT && mca_state_dir_has(pass->host->disk, MCA_FILE_JOURNAL);

    pass->state->mixed_boot = repeat_boot && pass->host->root == NULL;
    if (!mca_pass_plan_again(pass))
        return FALSE;
    return repeat_boot ? mca_pass_reboot(pass) : TRUE;
}

static void
note_finalize_error(McaPass *pass)
{
    g_autofree char *cause = mca_boot_read_failure(pass->host);
    if (cause == NULL)
        return;
    mca_string_set(&pass->state->finalize_error, cause);
    mca_pass_enter(pass, MCA_PHASE_COMMIT);
}

static gboolean
resume_unfinalised(McaPass *pass)
{
    if (pass->state->reboots < MCA_MAX_REBOOTS)
        return mca_pass_plan_again(pass);

    g_autoptr(GError) error = NULL;
    const char *cause = pass->state->finalize_error;
    mca_fail(&error, MCA_ERROR_REBOOT_FAILED,
             "after %u reboots the new deployment was still not finalised (%s); see `journalctl -b -1 -u "
             "ostree-finalize-staged`",
             pass->state->reboots, cause != NULL ? cause : "the shutdown never came that far");
    return mca_pass_go_back(pass, error, MCA_HOLD_TARGET);
}

gboolean
mca_phase_commit(McaPass *pass)
{
    const McaState *state = pass->state;
    gboolean shutting_down = pass->options.occasion == MCA_OCCASION_SHUTDOWN;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaOsStatus) os = NULL;

    if (state->deployment == NULL)
        return resume_in_place(pass);
    if (!mca_pass_query_os(pass, &os, &error))
        return mca_pass_stall(pass, error);

    gboolean booted = g_str_equal(os->booted->id, state->deployment);
    gboolean finalised = g_strcmp0(os->default_id, state->deployment) == 0;
    if (booted || (finalised && !mca_pass_has_rebooted(pass)))
        return commit_to_deployment(pass);
    if (!finalised && (shutting_down || mca_pass_has_rebooted(pass)))
        note_finalize_error(pass);
    if (shutting_down)
        return FALSE;
    if (finalised)
        return mca_pass_enter(pass, MCA_PHASE_ACTIVATE);
    if (os->staged == NULL || !g_str_equal(os->staged->id, state->deployment))
        return resume_unfinalised(pass);
    return mca_pass_is_superseded(pass) ? mca_pass_plan_again(pass) : arm_and_reboot(pass);
}

gboolean
mca_phase_activate(McaPass *pass)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;

    if (pass->options.occasion == MCA_OCCASION_SHUTDOWN)
        return FALSE;
    if (mca_pass_has_rebooted(pass)) {
        state->activated = TRUE;
        return mca_pass_enter(pass, MCA_PHASE_VERIFY);
    }
    if (mca_actions_have(state->actions, MCA_ACTION_REBOOT))
        return state->deployment == NULL && mca_pass_is_superseded(pass) ? mca_pass_plan_again(pass)
                                                                         : mca_pass_reboot(pass);

    state->activated = TRUE;
    if (!mca_pass_run_actions(pass, &error))
        return mca_pass_go_back(pass, error, MCA_HOLD_TARGET);

    /* If the agent is about to restart, it is the new one that has to prove itself. */
    return mca_pass_enter(pass, MCA_PHASE_VERIFY) &&
           (pass->host->root != NULL || !mca_systemd_restarts_caller(state->actions));
}
