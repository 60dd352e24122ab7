/* The last phases: verify, and revert for an update that failed after its commit began. */
#include "common/collections.h"
#include "common/kargs.h"
#include "daemon/engine/pass.h"
#include "daemon/engine/planning.h"
#include "daemon/host/journal.h"
#include "daemon/host/state-dir.h"
#include "daemon/host/systemd.h"

#include <sys/utsname.h>

static void
check_running_kernel(const McaTarget *target, const McaDeployment *booted, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *command_line = NULL;
    g_autofree char *asked = g_strjoinv(" ", target->config->os->kargs);
    struct utsname system;

    if (!g_file_get_contents("/proc/cmdline", &command_line, NULL, &error)) {
        mca_findings_add_error(findings, error);
        return;
    }

    g_auto(GStrv) present = mca_kargs_split(command_line, NULL);
    if (!mca_kargs_contain(present != NULL ? (const char *const *)present : (const char *const[]){NULL},
                           (const char *const *)target->config->os->kargs))
        mca_findings_refuse(findings, MCA_ERROR_VERIFICATION_FAILED,
                            "/proc/cmdline does not have \"%s\" after the reboot; check that the boot loader "
                            "uses ostree's entries",
                            asked);
    if (uname(&system) == 0 && booted->kernel_release != NULL &&
        !g_str_equal(system.release, booted->kernel_release))
        mca_findings_refuse(findings, MCA_ERROR_KERNEL_TYPE_MISMATCH,
                            "kernel %s was booted, but the %s kernel of this deployment is %s; check that "
                            "the boot loader uses ostree's entries",
                            system.release, booted->spec->kernel_type, booted->kernel_release);
}

/* Done is observed: the planner must find nothing left to do. */
static void
observe(McaPass *pass, const McaTarget *target, const McaOsStatus *status, McaFindings *findings)
{
    McaState *state = pass->state;
    const char *live_id = state->live_candidate != NULL ? state->live_candidate : state->live_deployment;
    g_autoptr(McaPlan) plan = mca_planning_plan(pass->host, status, live_id, target, state);

    MCA_FOREACH (const GError, problem, plan->findings->problems)
        mca_findings_add_error(findings, problem);
    MCA_FOREACH (const McaChange, change, plan->changes)
        mca_findings_refuse(findings, MCA_ERROR_VERIFICATION_FAILED,
                            "%s %s is not as %s has it (%s); find what else changes it",
                            mca_kind_names[change->kind], change->name, target->config->name,
                            change->detail != NULL ? change->detail : "missing");
    if (g_strcmp0(plan->current_name, target->config->name) != 0)
        mca_findings_refuse(findings, MCA_ERROR_VERIFICATION_FAILED,
                            "currentconfig does not name %s; find what else writes it", target->config->name);
    if (status == NULL || state->deployment == NULL)
        return;

    McaOs *os = pass->host->os;
    const McaDeployment *booted = status->booted;
    for (GStrv name = booted->spec->extensions; *name != NULL; name++)
        if (!os->class->has_extension(os, &pass->host->disk->tree, *name))
            mca_findings_refuse(findings, MCA_ERROR_VERIFICATION_FAILED,
                                "extension %s is missing from the booted /usr; find what is mounted over it",
                                *name);
    if (pass->host->root == NULL)
        check_running_kernel(target, booted, findings);
}

/* Under --root no shutdown will come, so it is played at once. The image's files are then simply the OS's
 * own. */
static gboolean
pretend_live_boot(McaPass *pass, const McaTarget *target, GError **error)
{
    McaOs *os = pass->host->os;
    g_autoptr(McaOsStatus) status = NULL;
    if (!os->class->finalize(os, error) || !mca_host_pretend_boot(pass->host, error) ||
        !mca_pass_query_os(pass, &status, error))
        return FALSE;

    g_autoptr(McaPlan) plan = mca_planning_plan(pass->host, status, NULL, target, pass->state);
    return mca_journal_drop(pass->host->disk, error) &&
           mca_journal_commit(pass->host->disk, plan->steps, error);
}

/* Lets the next boot, whenever it comes, run the image whose files the host already has. */
static gboolean
release_live(McaPass *pass, const McaOsStatus *status, GError **error)
{
    McaState *state = pass->state;
    McaOs *os = pass->host->os;

    if (!g_str_equal(status->booted->id, state->live_candidate) &&
        !os->class->unlock(os, state->live_candidate, error))
        return FALSE;
    mca_string_set(&state->live_deployment, state->live_candidate);
    return TRUE;
}

/* None of this is worth failing a verified update for. */
static void
tidy_up(McaPass *pass, const McaTarget *target, gboolean new_deployment)
{
    McaHost *host = pass->host;
    McaOs *os = host->os;
    g_autoptr(GError) error = NULL;
    gboolean boot_now = host->root != NULL && pass->options.reboot && pass->state->live_deployment != NULL;

    if ((boot_now && !pretend_live_boot(pass, target, &error)) || !mca_journal_drop(host->disk, &error) ||
        !mca_state_dir_rename(host->disk, MCA_FILE_VERIFIED, MCA_FILE_PREVIOUS, &error) ||
        !mca_state_dir_rename(host->disk, MCA_FILE_TARGET, MCA_FILE_VERIFIED, &error) ||
        ((new_deployment || boot_now) && !os->class->pin_booted(os, &error)))
        mca_findings_warn(pass->state->findings, "tidying up after the update: %s", error->message);
}

/* A request for the update that has just ended is answered. Any other is planned next. */
static gboolean
finish(McaPass *pass)
{
    if (pass->target_key != NULL && !mca_pass_is_superseded(pass))
        pass->request = NULL;
    return mca_pass_finish(pass);
}

/* The boot loader has fallen back, or an admin has chosen the old entry. /var holds the new files already, so
 * this must not wait for the service. */
static gboolean
follow_fallback(McaPass *pass)
{
    g_autoptr(GError) error = NULL;

    pass->state->activated = FALSE;
    mca_fail(&error, MCA_ERROR_VERIFICATION_FAILED,
             "the host did not come up on the deployment of %s; see its console for why",
             pass->state->desired.config);
    return mca_pass_go_back(pass, error, MCA_HOLD_OS);
}

gboolean
mca_phase_verify(McaPass *pass)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaOsStatus) os = NULL;
    g_autoptr(McaFindings) findings = mca_findings_new();

    if (pass->options.occasion == MCA_OCCASION_SHUTDOWN)
        return FALSE;
    if (!mca_pass_query_os(pass, &os, &error))
        return mca_pass_stall(pass, error);
    if (state->deployment != NULL && !g_str_equal(os->booted->id, state->deployment))
        return follow_fallback(pass);
    if (pass->options.occasion == MCA_OCCASION_BOOT)
        return FALSE;

    /* A boot before the unlock has taken the staged deployment with it. */
    if (state->live_candidate != NULL &&
        !g_str_equal(mca_planning_get_effective(os, state->live_candidate)->id, state->live_candidate))
        return mca_pass_plan_again(pass);

    const McaTarget *target = mca_pass_get_target(pass, &error);
    if (target == NULL)
        return mca_pass_go_back(pass, error, MCA_HOLD_NOTHING);

    McaIdentity before = {0};
    mca_identity_set(&before, &state->current);
    observe(pass, target, os, findings);
    if (mca_findings_ok(findings) && state->live_candidate != NULL && !release_live(pass, os, &error))
        mca_findings_add_error(findings, error);
    if (!mca_findings_ok(findings))
        mca_identity_set(&state->current, &before);
    mca_identity_set(&before, &(McaIdentity){0});

    g_ptr_array_set_size(state->findings->problems, 0);
    mca_findings_add_all(state->findings, findings);
    if (!mca_findings_ok(findings))
        return mca_pass_go_back(pass, NULL, MCA_HOLD_TARGET);

    gboolean new_deployment = state->deployment != NULL;
    state->reboots = 0;
    if (!finish(pass))
        return FALSE;
    tidy_up(pass, target, new_deployment);
    return TRUE;
}

gboolean
mca_pass_go_back(McaPass *pass, const GError *error, McaHold hold)
{
    McaState *state = pass->state;

    if (error != NULL)
        mca_findings_add_error(state->findings, error);
    if (hold != MCA_HOLD_NOTHING || state->reboots >= MCA_MAX_REBOOTS) {
        mca_string_set(&state->held_key, state->target_key);
        mca_string_set(&state->held_os_key, hold == MCA_HOLD_OS ? state->os_key : NULL);
        g_free(state->held_reason);
        state->held_reason = mca_state_get_reason(state);
    }
    mca_string_set(&state->boot_id, pass->host->boot_id);

    /* A full disk may be the very reason, and undoing makes room. If this is cut short too, the stored phase
     * leads the next pass to the same journal. */
    mca_pass_enter(pass, MCA_PHASE_REVERT);
    state->phase = MCA_PHASE_REVERT;
    return TRUE;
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
    if (g_strcmp0(status->default_id, state->deployment) == 0 &&
        !os->class->set_default(os, state->previous_deployment, error))
        return FALSE;
    return mca_journal_undo(pass->host->disk, MCA_UNDO_VAR, error);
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
    if (repeat && pass->host->root == NULL && !mca_systemd_run_actions(state->actions, &error))
        mca_findings_add_error(state->findings, error);

    /* Under --root the default deployment is the booted one, and it may just have changed. */
    g_autoptr(GError) reopening = NULL;
    if (pass->host->root != NULL && !mca_host_pretend_boot(pass->host, &reopening))
        return mca_pass_stall(pass, reopening);
    return finish(pass);
}
