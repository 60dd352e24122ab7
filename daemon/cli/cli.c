#include "daemon/cli/cli.h"

#include "common/collections.h"
#include "daemon/cli/print.h"

#include <unistd.h>

McaSettings *
mca_cli_load_settings(McaHost *host, gboolean changes_host, McaFindings *findings)
{
    if (changes_host || geteuid() == 0)
        return mca_settings_load(&host->disk->tree, findings);

    g_autoptr(McaFindings) found = mca_findings_new();
    McaSettings *settings = mca_settings_load(&host->disk->tree, found);
    const GError *unread = NULL;

    MCA_FOREACH (const char, warning, found->warnings)
        mca_findings_warn(findings, "%s", warning);
    MCA_FOREACH (const GError, problem, found->problems) {
        if (!g_error_matches(problem, MCA_ERROR, MCA_ERROR_HOST))
            mca_findings_add_error(findings, problem);
        else if (unread == NULL)
            unread = problem;
    }
    if (unread != NULL)
        mca_findings_warn(findings, "the defaults are used for the settings that you cannot read (%s)",
                          unread->message);
    return settings;
}

int
mca_cli_refuse(const McaFlags *flags, const McaFindings *findings)
{
    g_autoptr(McaState) state = mca_state_new();
    mca_findings_add_all(state->findings, findings);

    if (flags->json)
        mca_print_state(state, MCA_VIEW_RESULT, NULL, TRUE);
    else
        mca_print_findings(findings);
    return MCA_EXIT_FAILURE;
}

int
mca_cli_fail(const McaFlags *flags, const GError *error)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    mca_findings_add_error(findings, error);
    return mca_cli_refuse(flags, findings);
}

int
mca_cli_judge_plan(const McaFlags *flags, const McaState *state)
{
    if (!mca_findings_ok(state->findings))
        return MCA_EXIT_FAILURE;
    return flags->exit_code && state->changes->len > 0 ? MCA_EXIT_CHANGES : MCA_EXIT_SUCCESS;
}
