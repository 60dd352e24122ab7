#include "daemon/cli/against.h"

#include "common/collections.h"
#include "daemon/engine/planning.h"
#include "daemon/source/manifest-files.h"
#include "daemon/source/rendering.h"
#include "policy/plan/stand-in.h"

static McaRequest *
read_saved(const McaSource *source, const char *path)
{
    McaRequest *request = mca_request_new();
    g_autoptr(McaManifests) manifests = mca_manifests_new();
    g_autoptr(GBytes) nothing = g_bytes_new_static(MCA_NO_CONFIG, strlen(MCA_NO_CONFIG));

    if (g_str_equal(path, "/dev/null"))
        mca_manifests_add(manifests, nothing, path, request->findings);
    else
        mca_manifest_files_add("--against", path, manifests, request->findings);
    if (mca_findings_ok(request->findings))
        mca_rendering_fill(request, source, manifests);
    if (request->target == NULL && mca_findings_ok(request->findings))
        mca_findings_refuse(request->findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "--against %s waits for %s; name a rendered config", path, request->awaited);
    return request;
}

static void
compare(McaState *state, const McaTarget *current, const McaTarget *target, gboolean with_os,
        McaSteps **steps)
{
    g_autoptr(McaPlan) plan = mca_stand_in_plan(current, target, with_os);

    mca_findings_add_all(state->findings, plan->findings);
    if (mca_plan_changes_image(plan))
        mca_findings_warn(state->findings,
                          "the target's extensions, kernel, accounts and units were not checked, "
                          "since --against looks into no image");
    mca_state_set_work(state, plan->changes, plan->actions);
    *steps = plan->steps;
    plan->steps = mca_steps_new();
}

McaState *
mca_against_preview(const McaInvocation *invocation, McaSteps **steps)
{
    McaSource source = invocation->source;
    McaState *state = mca_state_new();
    g_autoptr(McaRequest) saved = read_saved(&source, invocation->flags.against);
    const McaTarget *current = saved->target;

    /* Its warnings were given when it was applied. */
    MCA_FOREACH (const GError, problem, saved->findings->problems)
        mca_findings_add_error(state->findings, problem);
    if (current == NULL)
        return state;

    source.current = current->config;
    g_autoptr(McaRequest) request = mca_source_read(&source);
    mca_identity_set(&state->current,
                     &(McaIdentity){current->config->name, (char *)mca_target_get_image(current),
                                    current->config->os->stream, current->layered_image});
    mca_planning_note_request(state, request);
    mca_findings_add_all(state->findings, request->findings);
    mca_string_set(&state->waiting_for, request->awaited);
    if (request->target != NULL)
        compare(state, current, request->target, source.settings->backend != MCA_BACKEND_NONE, steps);
    return state;
}
