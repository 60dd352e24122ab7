#include "daemon/cli/cli.h"

#include "daemon/cli/print.h"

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
