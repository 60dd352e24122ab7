/* mcagent --once, with and without --apply. */
#include "daemon/cli/against.h"
#include "daemon/cli/meter.h"
#include "daemon/cli/print.h"
#include "daemon/engine/waiting.h"
#include "daemon/service/service.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static McaState *
show_plan(const McaInvocation *invocation, const McaRequest *request)
{
    g_autoptr(McaSteps) steps = NULL;
    McaState *state = mca_engine_preview(invocation->source.host, request, &steps);
    g_auto(McaEngineOptions) options = mca_source_get_options(&invocation->source);

    options.pool_paused = request->pool_paused;
    if (mca_findings_ok(state->findings) && request->awaited == NULL)
        mca_waiting_decide(state, invocation->source.host, &options);
    mca_print_state(state, invocation->source.with != NULL ? MCA_VIEW_PREVIEW : MCA_VIEW_PLAN,
                    invocation->flags.diff ? steps : NULL, invocation->flags.json);
    return state;
}

static int
dry_run(const McaInvocation *invocation, const McaRequest *request)
{
    g_autoptr(McaState) state = show_plan(invocation, request);
    return mca_cli_judge_plan(&invocation->flags, state);
}

static gboolean
confirm(const McaInvocation *invocation, const McaRequest *request)
{
    const McaSource *source = &invocation->source;
    g_autoptr(McaState) state = show_plan(invocation, request);
    if (!mca_findings_ok(state->findings) || state->changes->len == 0)
        return mca_findings_ok(state->findings);

    gboolean reboots = mca_actions_have(state->actions, MCA_ACTION_REBOOT) && source->settings->reboot &&
                       source->host->root == NULL;
    char answer[16];
    printf("Apply%s? [y/N] ", reboots ? " and reboot" : "");
    (void)fflush(stdout);
    if (fgets(answer, sizeof answer, stdin) != NULL &&
        (g_ascii_strcasecmp(g_strstrip(answer), "y") == 0 || g_ascii_strcasecmp(answer, "yes") == 0))
        return TRUE;
    puts("Nothing was changed.");
    return FALSE;
}

static McaState *
make_pass(const McaSource *source, const McaRequest *request)
{
    g_auto(McaEngineOptions) options = mca_source_get_options(source);
    options.drift = MCA_DRIFT_REPAIR;
    options.look_up_tags = TRUE;
    return mca_engine_run(source->host, request, &options);
}

static int
apply(const McaInvocation *invocation, const McaRequest *request)
{
    const McaSource *source = &invocation->source;
    const McaFlags *flags = &invocation->flags;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaState) state = NULL;

    if (!flags->force && !mca_source_check_is_own(source, &error))
        return mca_cli_fail(flags, error);

    gboolean asks = !flags->yes && !flags->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (asks && !confirm(invocation, request))
        return MCA_EXIT_FAILURE;

    /* An update that cuts the connection to this terminal must still be taken back. */
    (void)signal(SIGHUP, SIG_IGN);

    /* The diffs have to be taken while the old files are still there. */
    g_autoptr(McaSteps) steps = NULL;
    g_autoptr(McaState) before =
        flags->diff && !asks ? mca_engine_preview(source->host, request, &steps) : NULL;

    /* A cluster must be asked for the drain and told the result, which takes the service's loop. */
    if (mca_source_is_cluster(source) && request->name != NULL)
        state = mca_service_run(source, invocation->arguments, TRUE, &error);
    else
        state = make_pass(source, request);
    if (state == NULL)
        return mca_cli_fail(flags, error);

    if (before != NULL)
        mca_state_set_work(state, before->changes, before->actions);
    mca_print_state(state, MCA_VIEW_RESULT, steps, flags->json);
    return mca_findings_ok(state->findings) ? MCA_EXIT_SUCCESS : MCA_EXIT_FAILURE;
}

int
mca_command_once(const McaInvocation *invocation)
{
    g_autoptr(McaRequest) request = mca_source_read(&invocation->source);
    McaMeter meter = {0};

    mca_meter_attach(&meter, invocation->source.host->os);
    return invocation->flags.apply ? apply(invocation, request) : dry_run(invocation, request);
}

int
mca_command_against(const McaInvocation *invocation)
{
    const McaFlags *flags = &invocation->flags;
    g_autoptr(McaSteps) steps = NULL;
    g_autoptr(McaState) state = mca_against_preview(invocation, &steps);

    mca_print_state(state, MCA_VIEW_PREVIEW, flags->diff ? steps : NULL, flags->json);
    return mca_cli_judge_plan(flags, state);
}
