#include "daemon/engine/planning.h"

#include "common/collections.h"
#include "common/image-ref.h"
#include "daemon/engine/survival.h"
#include "daemon/host/state-dir.h"
#include "policy/next-tree.h"

char *
mca_planning_get_target_key(const McaTarget *target)
{
    g_autofree char *digest = mca_config_digest(target->config);
    g_autofree char *text = g_strjoin("\n", digest, target->config->name, target->layered_image, NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

char *
mca_planning_get_os_key(const McaTarget *target)
{
    const McaOsSpec *os = target->config->os;
    const char *image = mca_target_get_image(target);
    g_autofree char *extensions = g_strjoinv(" ", os->extensions);
    g_autofree char *kargs = g_strjoinv(" ", os->kargs);
    g_autofree char *text = g_strjoin("\n", image != NULL ? image : "", os->kernel_type, extensions, kargs,
                                      os->extensions_image, NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

void
mca_planning_note_request(McaState *state, const McaRequest *request)
{
    const McaTarget *target = request->target;

    if (target == NULL)
        mca_identity_set(&state->desired, &(McaIdentity){.config = request->name});
    else
        mca_identity_set(&state->desired,
                         &(McaIdentity){target->config->name, (char *)mca_target_get_image(target),
                                        target->config->os->stream, target->layered_image});
}

McaPlan *
mca_planning_plan(McaHost *host, const McaDeployment *booted, const McaTarget *target, McaState *state)
{
    McaFacts facts = mca_host_get_facts(host, host->disk, booted);
    McaPlan *plan = mca_plan_new(target, &facts);
    McaIdentity current = {.config = plan->current_name, .layered_image = plan->current_image};

    if (!mca_plan_changes_image(plan))
        mca_survival_check(host, plan, FALSE);

    if (booted != NULL) {
        current.image = booted->spec->image;
        current.stream = booted->spec->stream;
    }
    /* A cluster's configs do not name their stream; the booted image's label does. */
    if (current.image != NULL && mca_image_ref_same(current.image, state->desired.image)) {
        if (state->desired.stream == NULL)
            mca_string_set(&state->desired.stream, current.stream);
        current.stream = state->desired.stream;
    }
    mca_identity_set(&state->current, &current);
    return plan;
}

McaPlan *
mca_planning_plan_on_image(McaHost *host, const McaDeployment *booted, const McaTarget *target,
                           McaTree *image)
{
    g_autoptr(McaTree) next = mca_next_tree_new(&host->disk->tree, image);
    McaFacts facts = mca_host_get_facts(host, host->disk, booted);
    facts.tree = next;
    facts.new_deployment = TRUE;

    McaPlan *plan = mca_plan_new(target, &facts);
    mca_survival_check(host, plan, TRUE);
    return plan;
}

void
mca_planning_check_sound_part(McaHost *host, const McaDeployment *booted, const McaRequest *request,
                              McaFindings *findings)
{
    if (request->sound_part == NULL)
        return;

    McaFacts facts = mca_host_get_facts(host, host->disk, booted);
    g_autoptr(McaPlan) plan = mca_plan_new(request->sound_part, &facts);

    /* What was left out may be just what would make the install-time parts agree. */
    MCA_FOREACH (const GError, problem, plan->findings->problems)
        if (problem->code != MCA_ERROR_IRRECONCILABLE_CHANGE)
            mca_findings_add_error(findings, problem);
}

void
mca_planning_check_hold(McaHost *host, const McaState *state, const McaTarget *target, McaFindings *findings)
{
    if (state->held_key == NULL || mca_state_dir_has(host->disk, MCA_FILE_RETRY))
        return;

    g_autofree char *key = mca_planning_get_target_key(target);
    g_autofree char *os_key = mca_planning_get_os_key(target);
    if (g_strcmp0(key, state->held_key) == 0 || g_strcmp0(os_key, state->held_os_key) == 0)
        mca_findings_refuse(findings, MCA_ERROR_TARGET_HELD,
                            "%s is held; change %s, or run `mcagent retry`. It was rolled back for: %s",
                            target->config->name,
                            state->held_os_key != NULL ? "its image, kernel, extensions or arguments" : "it",
                            state->held_reason != NULL ? state->held_reason : "no known reason");
}

/* A registry that does not answer says nothing about the config, so a dry run only warns of it. */
static McaPlan *
look_into_images(McaHost *host, const McaDeployment *booted, const McaTarget *target, const McaPlan *first,
                 McaFindings *findings)
{
    g_autoptr(McaFindings) found = mca_findings_new();
    McaTree *image = host->os->class->preview(host->os, first->os, first->result, found);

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
    return image != NULL ? mca_planning_plan_on_image(host, booted, target, image) : NULL;
}

static gboolean
has_valid_references(const McaPlan *plan)
{
    MCA_FOREACH (const GError, problem, plan->findings->problems)
        if (problem->code == MCA_ERROR_INVALID_IMAGE_REFERENCE)
            return FALSE;
    return TRUE;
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
    if (stored->phase >= MCA_PHASE_COMMIT)
        mca_findings_warn(state->findings, "an update is in its %s phase, which comes before this plan",
                          mca_phase_names[stored->phase]);

    const McaDeployment *booted = os != NULL ? os->booted : NULL;
    mca_planning_check_sound_part(host, booted, request, state->findings);
    if (request->target == NULL)
        return state;

    g_autoptr(McaPlan) first = mca_planning_plan(host, booted, request->target, state);
    g_autoptr(McaPlan) second = NULL;
    if (mca_plan_changes_image(first) && has_valid_references(first))
        second = look_into_images(host, booted, request->target, first, state->findings);

    McaPlan *plan = second != NULL ? second : first;
    mca_findings_add_all(state->findings, plan->findings);
    if (!mca_plan_is_empty(plan))
        mca_planning_check_hold(host, stored, request->target, state->findings);
    mca_state_set_work(state, plan->changes, plan->actions);
    *steps = plan->steps;
    plan->steps = mca_steps_new();
    return state;
}
