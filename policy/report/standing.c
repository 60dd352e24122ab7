#include "policy/report/standing.h"

#include "common/collections.h"

gboolean
mca_standing_is_settled(const McaStanding *standing)
{
    return standing->phase == MCA_PHASE_IDLE && mca_findings_ok(standing->findings) &&
           standing->current_config != NULL;
}

gboolean
mca_standing_changes(const McaStanding *standing, McaKind first, McaKind last)
{
    MCA_FOREACH (const McaChange, change, standing->changes)
        if (change->kind >= first && change->kind <= last)
            return TRUE;
    return FALSE;
}

const GError *
mca_standing_find_pull_problem(const McaStanding *standing)
{
    MCA_FOREACH (const GError, problem, standing->findings->problems)
        if (problem->code == MCA_ERROR_IMAGE_PULL_FAILED || problem->code == MCA_ERROR_IMAGE_CORRUPT ||
            problem->code == MCA_ERROR_IMAGE_NOT_TRUSTED)
            return problem;
    return NULL;
}

const char *
mca_standing_name_target(const McaStanding *standing)
{
    return standing->desired_config != NULL ? standing->desired_config : "the desired config";
}

char *
mca_standing_explain_reboot(const McaStanding *standing)
{
    const char *target = mca_standing_name_target(standing);

    if (standing->phase == MCA_PHASE_REVERT)
        return g_strdup_printf("Rebooting to take %s back", target);
    MCA_FOREACH (const McaAction, action, standing->actions)
        if (action->type == MCA_ACTION_REBOOT)
            return g_strdup_printf("Rebooting into %s, for %s", target, action->cause);
    return g_strdup_printf("Rebooting into %s", target);
}
