/* The verify phase. */
#include "common/collections.h"
#include "common/config/kargs.h"
#include "daemon/engine/pass.h"
#include "daemon/engine/planning.h"
#include "daemon/host/journal.h"
#include "daemon/host/state-dir.h"

#include <sys/utsname.h>

#define MAX_TRIAL_BOOTS 3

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
observe(McaPass *pass, const McaTarget *target, const McaOsStatus *status, McaState *seen,
        McaFindings *findings)
{
    const McaState *state = pass->state;
    const char *live_id = state->live_candidate != NULL ? state->live_candidate : state->live_deployment;
    g_autoptr(McaPlan) plan = mca_planning_plan(pass->host, status, live_id, target, seen);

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

static gboolean
do_chores(McaHost *host, guint chores, GError **error)
{
    McaDisk *disk = host->disk;
    gboolean rotate = (chores & MCA_CHORE_ROTATE) != 0 && mca_state_dir_has(disk, MCA_FILE_TARGET);

    return mca_journal_drop(disk, error) &&
           (!rotate || mca_state_dir_rename(disk, MCA_FILE_VERIFIED, MCA_FILE_PREVIOUS, error)) &&
           mca_state_dir_rename(disk, MCA_FILE_TARGET, MCA_FILE_VERIFIED, error) &&
           ((chores & MCA_CHORE_PIN) == 0 || host->os == NULL ||
            host->os->class->pin_booted(host->os, error));
}

void
mca_pass_tidy_up(McaPass *pass)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;

    if (state->chores == 0)
        return;
    if (!do_chores(pass->host, state->chores, &error)) {
        mca_findings_warn(state->findings, "tidying up after the update: %s", error->message);
        return;
    }

    /* If this is not stored, the chores are only done again. */
    state->chores = 0;
    mca_pass_store_idle(pass, NULL);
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

/* A boot that reaches userspace and then dies, time after time, is no better than one that does not. Returns
 * whether the update may go on. */
static gboolean
count_trial_boot(McaPass *pass)
{
    McaState *state = pass->state;
    gboolean pretended = pass->host->root != NULL && pass->options.occasion == MCA_OCCASION_BOOT;

    if (pretended || (pass->host->root == NULL && mca_pass_has_rebooted(pass) &&
                      g_strcmp0(state->trial_boot_id, pass->host->boot_id) != 0)) {
        mca_string_set(&state->trial_boot_id, pass->host->boot_id);
        state->trial_boots++;
        state->health_deadline_us = 0;
        mca_pass_enter(pass, MCA_PHASE_VERIFY);
        /* This OS does boot, so the boot loader's count starts anew. */
        mca_pass_arm_fallback(pass, TRUE, NULL);
    }
    return state->trial_boots <= MAX_TRIAL_BOOTS;
}

static gboolean
give_up_booting(McaPass *pass)
{
    g_autoptr(GError) error = NULL;

    mca_fail(&error, MCA_ERROR_VERIFICATION_FAILED,
             "the host went down %d times before %s was verified; see the journals of those boots",
             MAX_TRIAL_BOOTS, pass->state->desired.config);
    return mca_pass_go_back(pass, error, MCA_HOLD_TARGET);
}

static gboolean
accept_update(McaPass *pass, const McaTarget *target, const McaIdentity *seen)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;
    gboolean boot_now = pass->host->root != NULL && pass->options.reboot && state->live_candidate != NULL;

    /* Left armed, it would send some later reboot to the old OS. */
    if (!mca_pass_arm_fallback(pass, FALSE, &error))
        return mca_pass_stall(pass, error);

    mca_identity_set(&state->current, seen);
    if (state->rollback_from != NULL)
        mca_pass_hold_what_is_left(pass);
    state->chores = MCA_CHORE_FILE | (state->deployment != NULL || boot_now ? MCA_CHORE_PIN : 0);
    if (state->leaving != NULL) {
        state->chores |= MCA_CHORE_ROTATE;
        g_clear_pointer(&state->previous, mca_milestone_free);
        state->previous = g_steal_pointer(&state->leaving);
    }
    state->reboots = 0;
    state->totals.updates++;
    if (!mca_pass_conclude(pass))
        return FALSE;
    if (boot_now && !pretend_live_boot(pass, target, &error))
        mca_findings_warn(state->findings, "the image stays staged: %s", error->message);
    mca_pass_tidy_up(pass);
    return TRUE;
}

static gboolean
judge(McaPass *pass, const McaTarget *target, const McaOsStatus *os)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaFindings) findings = mca_findings_new();

    /* The state goes on naming the old config and stream until the new ones have passed. */
    g_autoptr(McaState) seen = mca_state_new();
    mca_identity_set(&seen->desired, &state->desired);
    observe(pass, target, os, seen, findings);
    mca_identity_set(&state->desired, &seen->desired);
    g_ptr_array_set_size(state->findings->problems, 0);

    if (mca_findings_ok(findings) && !mca_pass_await_health(pass, target->config, findings)) {
        mca_pass_take_rollback(pass);
        return TRUE;
    }
    if (mca_findings_ok(findings) && state->live_candidate != NULL && !release_live(pass, os, &error))
        mca_findings_add_error(findings, error);

    /* A state that could not be stored during the wait says nothing about the update. */
    g_ptr_array_set_size(state->findings->problems, 0);
    mca_findings_add_all(state->findings, findings);
    return mca_findings_ok(findings) ? accept_update(pass, target, &seen->current)
                                     : mca_pass_go_back(pass, NULL, MCA_HOLD_TARGET);
}

gboolean
mca_phase_verify(McaPass *pass)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaOsStatus) os = NULL;

    if (pass->options.occasion == MCA_OCCASION_SHUTDOWN)
        return FALSE;
    if (!mca_pass_query_os(pass, &os, &error))
        return mca_pass_stall(pass, error);
    if (state->deployment != NULL && !g_str_equal(os->booted->id, state->deployment))
        return follow_fallback(pass);
    if (!count_trial_boot(pass))
        return give_up_booting(pass);
    if (pass->options.occasion == MCA_OCCASION_BOOT)
        return FALSE;

    /* A boot before the unlock has taken the staged deployment with it. */
    if (state->live_candidate != NULL &&
        !g_str_equal(mca_planning_get_effective(os, state->live_candidate)->id, state->live_candidate))
        return mca_pass_plan_again(pass);

    const McaTarget *target = mca_pass_get_target(pass, &error);
    return target != NULL ? judge(pass, target, os) : mca_pass_go_back(pass, error, MCA_HOLD_NOTHING);
}
