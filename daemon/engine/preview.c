/* The dry run. */
#include "common/collections.h"
#include "daemon/engine/planning.h"
#include "daemon/engine/tags.h"

/* A registry that does not answer says nothing about the config, so a dry run only warns of it. */
static void
add_findings(McaFindings *findings, const McaFindings *found)
{
    MCA_FOREACH (const char, warning, found->warnings)
        mca_findings_warn(findings, "%s", warning);
    MCA_FOREACH (const GError, problem, found->problems) {
        if (problem->code == MCA_ERROR_IMAGE_PULL_FAILED)
            mca_findings_warn(findings,
                              "the target's extensions, kernel, accounts and units were not checked: %s",
                              problem->message);
        else
            mca_findings_add_error(findings, problem);
    }
}

static McaPlan *
look_into_images(McaHost *host, const McaDeployment *booted, const McaTarget *target, const McaPlan *first,
                 McaFindings *findings)
{
    if (!mca_plan_changes_image(first) ||
        mca_findings_have(first->findings, MCA_ERROR_INVALID_IMAGE_REFERENCE) ||
        mca_findings_have(first->findings, MCA_ERROR_IMAGE_PULL_FAILED))
        return NULL;

    g_autoptr(McaFindings) found = mca_findings_new();
    McaTree *image = host->os->class->preview(host->os, first->os, first->result, found);
    add_findings(findings, found);
    return image != NULL ? mca_planning_plan_on_image(host, booted, target, first, image) : NULL;
}

McaState *
mca_engine_preview(McaHost *host, const McaRequest *request, McaSteps **steps)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaState) stored = mca_state_load(host->disk, &error);
    g_autoptr(McaOsStatus) os =
        stored != NULL && host->os != NULL ? host->os->class->query(host->os, &error) : NULL;

    *steps = NULL;
    if (stored == NULL || error != NULL)
        return mca_state_new_failed(error);

    McaState *state = mca_state_new();
    mca_identity_set(&state->current, &stored->current);
    mca_planning_note_request(state, request);
    mca_findings_add_all(state->findings, request->findings);
    mca_string_set(&state->waiting_for, request->awaited);
    if (stored->phase >= MCA_PHASE_COMMIT)
        mca_findings_warn(state->findings, "an update is in its %s phase, which comes before this plan",
                          mca_phase_names[stored->phase]);

    const McaDeployment *booted = os != NULL ? os->booted : NULL;
    mca_planning_check_sound_part(host, booted, request, state->findings);
    if (request->target == NULL)
        return state;

    mca_tags_recall(stored, request->target);
    mca_string_set(&state->live_deployment, stored->live_deployment);
    g_autoptr(McaPlan) first = mca_planning_plan_first(host, os, request->target, TRUE, state);
    g_autoptr(McaPlan) second = look_into_images(host, booted, request->target, first, state->findings);

    McaPlan *plan = second != NULL ? second : first;
    add_findings(state->findings, plan->findings);
    if (!mca_plan_is_empty(plan))
        mca_planning_check_hold(host, stored, request->target, state->findings);
    mca_state_set_work(state, plan->changes, plan->actions);
    *steps = plan->steps;
    plan->steps = mca_steps_new();
    return state;
}
