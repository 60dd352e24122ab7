#include "daemon/engine/planning.h"

#include "common/collections.h"
#include "common/image/image-ref.h"
#include "daemon/engine/survival.h"
#include "daemon/engine/tags.h"
#include "daemon/host/boot.h"
#include "daemon/host/force.h"
#include "daemon/host/state-dir.h"
#include "policy/os/live-image.h"
#include "policy/os/next-tree.h"
#include "policy/plan/irreconcilable.h"

#include <malloc.h>

static char *
hash_with_pins(const char *text, const McaTarget *target)
{
    g_autofree char *whole = g_strconcat(text, target->image_digest != NULL ? target->image_digest : "",
                                         target->extensions_digest, NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
}

char *
mca_planning_get_target_key(const McaTarget *target)
{
    g_autofree char *digest = mca_config_digest(target->config);
    g_autofree char *text = g_strjoin("\n", digest, target->config->name, target->layered_image, NULL);
    return hash_with_pins(text, target);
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
    return hash_with_pins(text, target);
}

void
mca_planning_note_request(McaState *state, const McaRequest *request)
{
    const McaTarget *target = request->target;

    mca_string_set(&state->source_revision, request->revision);
    if (target == NULL)
        mca_identity_set(&state->desired, &(McaIdentity){.config = request->name});
    else if (target->way_back != NULL && mca_target_get_image(target) == NULL)
        mca_identity_set(&state->desired, &(McaIdentity){target->config->name, target->way_back->image,
                                                         target->way_back->stream, target->layered_image});
    else
        mca_identity_set(&state->desired,
                         &(McaIdentity){target->config->name, (char *)mca_target_get_image(target),
                                        target->config->os->stream, target->layered_image});
}

const McaDeployment *
mca_planning_get_effective(const McaOsStatus *os, const char *live_id)
{
    if (os == NULL)
        return NULL;
    return os->staged != NULL && g_strcmp0(os->staged->id, live_id) == 0 ? os->staged : os->booted;
}

/* For the running host, with the files of @image, which is made of @spec. NULL if only a boot can bring them.
 */
static McaPlan *
plan_live(McaHost *host, const McaDeployment *booted, const McaTarget *target, const McaOsSpec *spec,
          McaTree *image)
{
    g_autoptr(McaTree) running = host->os->class->open_image(host->os, booted->id, NULL);
    g_autoptr(GPtrArray) paths =
        running != NULL && image != NULL ? mca_live_image_compare(running, image) : NULL;
    if (paths == NULL ||
        !g_strv_equal((const char *const *)spec->kargs, (const char *const *)booted->spec->kargs))
        return NULL;

    McaFacts facts = mca_host_get_facts(host, host->disk, booted);
    facts.booted = spec;
    facts.live_image = image;
    facts.live_paths = paths;
    return mca_plan_new(target, &facts);
}

McaPlan *
mca_planning_plan(McaHost *host, const McaOsStatus *os, const char *live_id, const McaTarget *target,
                  McaState *state)
{
    const McaDeployment *booted = mca_planning_get_effective(os, live_id);
    McaPlan *plan = NULL;

    if (os != NULL && booted != os->booted) {
        g_autoptr(McaTree) image = host->os->class->open_image(host->os, live_id, NULL);
        plan = plan_live(host, os->booted, target, booted->spec, image);
    }
    if (plan == NULL) {
        booted = mca_planning_get_effective(os, NULL);
        McaFacts facts = mca_host_get_facts(host, host->disk, booted);
        plan = mca_plan_new(target, &facts);
    }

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
mca_planning_plan_first(McaHost *host, const McaOsStatus *os, McaTarget *target, gboolean look_up_tags,
                        McaState *state)
{
    /* Sealing frees many small blocks, which malloc() would keep and could not use for a large file. */
    mca_config_seal(target->config);
    malloc_trim(0);

    McaPlan *plan = mca_planning_plan(host, os, state->live_deployment, target, state);

    g_clear_pointer(&state->storage_differences, g_ptr_array_unref);
    state->storage_differences = mca_irreconcilable_list(target->config, &host->disk->tree);
    if (os == NULL || (!look_up_tags && target->way_back == NULL) ||
        mca_findings_have(plan->findings, MCA_ERROR_INVALID_IMAGE_REFERENCE))
        return plan;

    /* Registry settings that arrive with this config already count. */
    g_autoptr(McaFindings) findings = mca_findings_new();
    if (mca_tags_look_up(state, target, plan->result,
                         mca_planning_get_effective(os, state->live_deployment)->spec, findings)) {
        mca_plan_free(plan);
        plan = mca_planning_plan(host, os, state->live_deployment, target, state);
    }
    mca_findings_add_all(plan->findings, findings);
    return plan;
}

/* The changes to the OS cost nothing then, but are changes all the same. */
static McaPlan *
try_live(McaHost *host, const McaDeployment *booted, const McaTarget *target, const McaPlan *first,
         McaTree *image)
{
    g_autoptr(McaPlan) plan =
        mca_plan_changes_image(first) ? plan_live(host, booted, target, first->os, image) : NULL;
    if (plan == NULL)
        return NULL;
    mca_survival_check(host, plan, FALSE);
    /* The policy that is awaited may spare the reboot. */
    if (!mca_findings_ok(plan->findings) ||
        (mca_actions_have(plan->actions, MCA_ACTION_REBOOT) && !plan->awaits_policy))
        return NULL;

    g_autoptr(GPtrArray) changes = mca_changes_new();
    MCA_FOREACH (const McaChange, change, first->changes)
        if (change->kind < MCA_KIND_KERNEL_ARGUMENTS)
            mca_changes_add(changes, change->kind, change->verb, change->name, "live; the next boot runs it");
    g_ptr_array_extend_and_steal(changes, plan->changes);
    plan->changes = g_steal_pointer(&changes);
    return g_steal_pointer(&plan);
}

McaPlan *
mca_planning_plan_on_image(McaHost *host, const McaDeployment *booted, const McaTarget *target,
                           const McaPlan *first, McaTree *image)
{
    g_autoptr(McaTree) next = mca_next_tree_new(&host->disk->tree, image);
    McaPlan *plan = try_live(host, booted, target, first, image);
    if (plan != NULL)
        return plan;

    McaFacts facts = mca_host_get_facts(host, host->disk, booted);
    facts.tree = next;
    facts.new_deployment = TRUE;

    plan = mca_plan_new(target, &facts);
    mca_survival_check(host, plan, TRUE);
    mca_boot_check_room(host, image, plan->findings);
    g_ptr_array_unref(plan->actions);
    plan->actions = g_ptr_array_ref(first->actions);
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
    if (state->held_key == NULL || target->way_back != NULL ||
        mca_state_dir_has(host->disk, MCA_FILE_RETRY) || mca_force_is_asked(host->disk))
        return;

    g_autofree char *key = mca_planning_get_target_key(target);
    g_autofree char *os_key = mca_planning_get_os_key(target);
    if (g_strcmp0(key, state->left_key) == 0)
        mca_findings_refuse(
            findings, MCA_ERROR_TARGET_HELD,
            "%s is held; change it, or run `mcagent retry`. It was left by `mcagent rollback`",
            target->config->name);
    else if (g_strcmp0(key, state->held_key) == 0 || g_strcmp0(os_key, state->held_os_key) == 0)
        mca_findings_refuse(findings, MCA_ERROR_TARGET_HELD,
                            "%s is held; change %s, or run `mcagent retry`. It was rolled back for: %s",
                            target->config->name,
                            state->held_os_key != NULL ? "its image, kernel, extensions or arguments" : "it",
                            state->held_reason != NULL ? state->held_reason : "no known reason");
}
