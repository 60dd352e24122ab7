/* What the units run: the service, its worker, the commit at shutdown and the repair at boot. */
#include "common/collections.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/meter.h"
#include "daemon/service.h"
#include "daemon/worker.h"

int
mca_command_service(const McaInvocation *invocation)
{
    g_autoptr(GError) error = NULL;
    if (!invocation->flags.force && !mca_source_check_is_own(&invocation->source, &error))
        return mca_cli_fail(&invocation->flags, error);

    g_autoptr(McaState) state = mca_service_run(&invocation->source, invocation->arguments, FALSE, &error);
    if (error == NULL)
        return MCA_EXIT_SUCCESS;

    /* An update that has just booted is verified, or taken back, even if the source cannot be opened. */
    const McaSource *source = &invocation->source;
    if (error->code != MCA_ERROR_BUSY)
        mca_state_free(mca_engine_run(
            source->host, NULL, &(McaEngineOptions){.reboot = source->settings->reboot, .supervised = TRUE}));
    return mca_cli_fail(&invocation->flags, error);
}

int
mca_step_worker(const McaInvocation *invocation)
{
    McaMeter meter = {0};

    mca_meter_attach(&meter, invocation->source.host->os);
    return mca_worker_main(&invocation->source);
}

static void
log_progress(const McaState *state, gpointer unused)
{
    g_message("%s: %s", state->desired.config, mca_phase_names[state->phase]);
}

/* A boot that began on a mixture is repeated whatever the settings say of reboots. */
static McaState *
run_step(const McaInvocation *invocation, McaOccasion occasion)
{
    const McaEngineOptions options = {occasion, .reboot = occasion == MCA_OCCASION_BOOT, .supervised = TRUE,
                                      .progress = log_progress};
    McaState *state = mca_engine_run(invocation->source.host, NULL, &options);

    MCA_FOREACH (const GError, problem, state->findings->problems)
        g_warning("%s: %s", mca_error_name(problem), problem->message);
    return state;
}

int
mca_step_shutdown(const McaInvocation *invocation)
{
    g_autoptr(McaState) state = run_step(invocation, MCA_OCCASION_SHUTDOWN);
    return state->phase >= MCA_PHASE_COMMIT && !mca_findings_ok(state->findings) ? MCA_EXIT_FAILURE
                                                                                 : MCA_EXIT_SUCCESS;
}

/* Failing holds back the units that require this step, which is right only while the files may be a mixture.
 */
int
mca_step_boot(const McaInvocation *invocation)
{
    g_autoptr(McaState) state = run_step(invocation, MCA_OCCASION_BOOT);
    return state->mixed_boot ? MCA_EXIT_FAILURE : MCA_EXIT_SUCCESS;
}
