/* What the units run: the service, its worker, the commit at shutdown, the repair at boot and its deadline.
 */
#include "common/collections.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/meter.h"
#include "daemon/cluster/certificate-sync.h"
#include "daemon/host/health.h"
#include "daemon/host/lock-list.h"
#include "daemon/host/state-dir.h"
#include "daemon/pins/round.h"
#include "daemon/service/service.h"
#include "daemon/service/worker.h"

#define DEADLINE_POLL_US (2 * G_TIME_SPAN_SECOND)

static void
log_progress(const McaState *state, gpointer unused)
{
    g_message("%s: %s", state->desired.config, mca_phase_names[state->phase]);
}

/* A boot that began on a mixture is repeated whatever the settings say of reboots. */
static McaState *
run_step(const McaInvocation *invocation, McaOccasion occasion, const char *boot_failure)
{
    g_auto(McaEngineOptions) options = mca_source_get_options(&invocation->source);
    options.occasion = occasion;
    options.boot_failure = boot_failure;
    options.reboot = occasion == MCA_OCCASION_BOOT || (occasion == MCA_OCCASION_UPDATE && options.reboot);
    options.supervised = TRUE;
    options.progress = log_progress;

    McaState *state = mca_engine_run(invocation->source.host, NULL, &options);

    MCA_FOREACH (const GError, problem, state->findings->problems)
        if (problem->code != MCA_ERROR_BUSY || occasion == MCA_OCCASION_SHUTDOWN)
            g_warning("%s: %s", mca_error_name(problem), problem->message);
    return state;
}

int
mca_command_service(const McaInvocation *invocation)
{
    g_autoptr(GError) error = NULL;
    if (!invocation->flags.force && !mca_source_check_is_own(&invocation->source, &error))
        return mca_cli_fail(&invocation->flags, error);

    g_autoptr(McaState) state = mca_service_run(&invocation->source, invocation->arguments, FALSE, &error);
    if (error == NULL)
        return MCA_EXIT_SUCCESS;

    McaDisk *disk = invocation->source.host->disk;
    if (error->code != MCA_ERROR_BUSY && !mca_lock_list_has(disk, MCA_FILE_SERVICE_LOCK))
        mca_state_dir_write_note(disk, MCA_FILE_TROUBLE, error->message, NULL);

    /* An update that has just booted is verified, or taken back, even if the source cannot be opened. */
    if (error->code != MCA_ERROR_BUSY)
        mca_state_free(run_step(invocation, MCA_OCCASION_UPDATE, NULL));
    return mca_cli_fail(&invocation->flags, error);
}

int
mca_step_worker(const McaInvocation *invocation)
{
    McaMeter meter = {0};

    mca_meter_attach(&meter, invocation->source.host->os);
    return mca_worker_main(&invocation->source);
}

int
mca_step_certificates(const McaInvocation *invocation)
{
    return mca_certificate_sync_main(invocation->source.host);
}

int
mca_step_pin(const McaInvocation *invocation)
{
    return mca_pin_round_main(&invocation->source);
}

int
mca_step_shutdown(const McaInvocation *invocation)
{
    g_autoptr(McaState) state = run_step(invocation, MCA_OCCASION_SHUTDOWN, NULL);
    return state->phase >= MCA_PHASE_COMMIT && !mca_findings_ok(state->findings) ? MCA_EXIT_FAILURE
                                                                                 : MCA_EXIT_SUCCESS;
}

/* Failing holds back the units that require this step, which is right only while the files may be a mixture.
 */
int
mca_step_boot(const McaInvocation *invocation)
{
    g_autoptr(McaState) state = run_step(invocation, MCA_OCCASION_BOOT, NULL);
    return state->mixed_boot ? MCA_EXIT_FAILURE : MCA_EXIT_SUCCESS;
}

/* A service that is not enabled is no failure: its host is updated with --once. */
static char *
find_agent_failure(guint timeout_s)
{
    g_autoptr(GPtrArray) checks = mca_checks_new();

    mca_health_check_units((const char *const[]){MCA_AGENT_UNIT, NULL}, checks);
    MCA_FOREACH (const McaCheck, check, checks)
        if (check->health != MCA_HEALTH_GOOD)
            return g_strdup_printf("%u s into the boot, %s %s", timeout_s, check->name, check->detail);
    return NULL;
}

/* Outlives each boot that tries an update. At the deadline it makes the pass that the service has not made.
 */
int
mca_step_deadline(const McaInvocation *invocation)
{
    McaHost *host = invocation->source.host;
    guint timeout_s = invocation->source.settings->boot_timeout_s;
    gint64 deadline = g_get_monotonic_time() + timeout_s * G_TIME_SPAN_SECOND;

    for (; host->root == NULL; g_usleep(DEADLINE_POLL_US)) {
        g_autoptr(McaState) stored = mca_state_load(host->disk, NULL);
        if (stored == NULL || !mca_engine_is_trial_boot(host, stored))
            break;

        g_autofree char *failure = mca_health_find_emergency();
        if (failure == NULL && g_get_monotonic_time() < deadline)
            continue;
        if (failure == NULL)
            failure = find_agent_failure(timeout_s);

        g_autoptr(McaState) state =
            run_step(invocation, failure != NULL ? MCA_OCCASION_BOOT : MCA_OCCASION_UPDATE, failure);
        if (!mca_findings_have(state->findings, MCA_ERROR_BUSY))
            break;
    }
    return MCA_EXIT_SUCCESS;
}
