#include "policy/report/conditions.h"

#include "common/collections.h"
#include "common/text.h"

#define MAX_MESSAGE_BYTES 2000

const char *const mca_truth_names[] = {"False", "True", "Unknown", NULL};

typedef struct {
    const McaStanding *standing;
    const McaConditionFacts *facts;
    const char *target;
    GPtrArray *edits;
} Draft;

/* The steps of an update, in their order. */
typedef enum {
    STEP_NONE, /* also after a failure, and on the way back */
    STEP_PREPARING,
    STEP_PREPARED,
    STEP_DRAINING,
    STEP_APPLYING,
    STEP_APPLIED,
    STEP_ACTIVE,
} Step;

static void
free_condition(gpointer data)
{
    McaCondition *condition = data;
    g_free(condition->type);
    g_free(condition->reason);
    g_free(condition->message);
    g_free(condition);
}

GPtrArray *
mca_conditions_new(void)
{
    return g_ptr_array_new_with_free_func(free_condition);
}

void
mca_conditions_add(GPtrArray *conditions, const char *type, McaTruth status, const char *reason,
                   const char *message)
{
    McaCondition *condition = g_new(McaCondition, 1);
    *condition = (McaCondition){g_strdup(type), status, g_strdup(reason), g_strdup(message)};
    g_ptr_array_add(conditions, condition);
}

static const McaCondition *
find(const GPtrArray *conditions, const char *type)
{
    MCA_FOREACH (const McaCondition, condition, conditions)
        if (g_str_equal(condition->type, type))
            return condition;
    return NULL;
}

static gboolean
is_present(const Draft *draft, const char *type, McaTruth status)
{
    const McaCondition *present = find(draft->facts->present, type);
    return present != NULL && present->status == status;
}

G_GNUC_PRINTF(5, 6)
static void
set(Draft *draft, const char *type, McaTruth status, const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *message = mca_text_abridge(text, MAX_MESSAGE_BYTES);
    const McaCondition *present = find(draft->facts->present, type);
    if (!is_present(draft, type, status) || g_strcmp0(present->reason, reason) != 0 ||
        g_strcmp0(present->message, message) != 0)
        mca_conditions_add(draft->edits, type, status, reason, message);
}

/* Any False will do, whoever wrote it. */
static void
reset(Draft *draft, const char *type)
{
    if (!is_present(draft, type, MCA_TRUTH_FALSE))
        set(draft, type, MCA_TRUTH_FALSE, "NotYetOccurred", "This step is not under way");
}

static Step
find_step(const McaStanding *standing)
{
    static const Step steps[] = {
        [MCA_PHASE_IDLE] = STEP_NONE,         [MCA_PHASE_PLAN] = STEP_PREPARING,
        [MCA_PHASE_PREPARE] = STEP_PREPARING, [MCA_PHASE_WAIT] = STEP_PREPARED,
        [MCA_PHASE_DRAIN] = STEP_DRAINING,    [MCA_PHASE_COMMIT] = STEP_APPLYING,
        [MCA_PHASE_ACTIVATE] = STEP_APPLIED,  [MCA_PHASE_VERIFY] = STEP_ACTIVE,
        [MCA_PHASE_REVERT] = STEP_NONE,
    };
    return standing->verified ? STEP_ACTIVE : steps[standing->phase];
}

static void
decide_preparation(Draft *draft, Step step)
{
    const McaStanding *standing = draft->standing;
    gboolean refused = standing->phase == MCA_PHASE_IDLE && !mca_findings_ok(standing->findings) &&
                       !mca_findings_have(standing->findings, MCA_ERROR_CONFIG_DRIFT);

    if (step >= STEP_PREPARED)
        set(draft, "UpdatePrepared", MCA_TRUTH_TRUE, "UpdatePrepared", "%s has passed its checks",
            draft->target);
    else if (step == STEP_PREPARING || refused)
        set(draft, "UpdatePrepared", MCA_TRUTH_UNKNOWN, "UpdatePrepared",
            mca_findings_ok(standing->findings) ? "%s is being checked"
                                                : "%s cannot be applied; see NodeDegraded",
            draft->target);
    else
        reset(draft, "UpdatePrepared");
}

static void
decide_pull(Draft *draft, Step step)
{
    static const char type[] = "ImagePulledFromRegistry";
    const GError *problem = mca_standing_find_pull_problem(draft->standing);

    if (problem != NULL)
        set(draft, type, MCA_TRUTH_FALSE, type, "%s", problem->message);
    else if (step == STEP_NONE || !mca_standing_changes(draft->standing, MCA_KIND_IMAGE, MCA_KIND_IMAGE))
        reset(draft, type);
    else if (step == STEP_PREPARING)
        set(draft, type, MCA_TRUTH_UNKNOWN, type, "The image of %s is being pulled", draft->target);
    else
        set(draft, type, MCA_TRUTH_TRUE, type, "The image of %s is on the host", draft->target);
}

/* A part of UpdateExecuted. */
static void
decide_part(Draft *draft, Step step, const char *type, gboolean changes)
{
    g_autofree char *reason = g_strconcat("UpdateExecuted", type, NULL);

    if (step < STEP_APPLYING || !changes)
        reset(draft, type);
    else if (step == STEP_APPLYING)
        set(draft, type, MCA_TRUTH_UNKNOWN, reason, "%s is being applied", draft->target);
    else
        set(draft, type, MCA_TRUTH_TRUE, reason, "%s is applied", draft->target);
}

static void
decide_execution(Draft *draft, Step step)
{
    static const char type[] = "UpdateExecuted";
    gboolean gate = draft->facts->image_gate;
    gboolean os = mca_standing_changes(draft->standing, MCA_KIND_IMAGE, MCA_KIND_KERNEL_ARGUMENTS);
    const char *part = !gate ? "AppliedFilesAndOS" : os ? "AppliedOSImage" : "AppliedFiles";

    /* During the drain, the controller has more to say than we do. */
    if (step < STEP_DRAINING)
        reset(draft, type);
    else if (step == STEP_DRAINING && !is_present(draft, type, MCA_TRUTH_UNKNOWN))
        set(draft, type, MCA_TRUTH_UNKNOWN, type, "%s waits for the drain", draft->target);
    else if (step == STEP_APPLYING)
        set(draft, type, MCA_TRUTH_UNKNOWN, part, "%s is being applied", draft->target);
    else if (step > STEP_APPLYING)
        set(draft, type, MCA_TRUTH_TRUE, part, "%s is applied", draft->target);

    if (!gate) {
        decide_part(draft, step, "AppliedFilesAndOS", TRUE);
        return;
    }
    decide_part(draft, step, "AppliedFiles",
                mca_standing_changes(draft->standing, MCA_KIND_DIRECTORY, MCA_KIND_USER));
    decide_part(draft, step, "AppliedOSImage", os);
    decide_pull(draft, step);
}

static void
decide_activation(Draft *draft, Step step)
{
    gboolean reboots = mca_actions_have(draft->standing->actions, MCA_ACTION_REBOOT);

    if (step == STEP_ACTIVE && !reboots)
        set(draft, "UpdatePostActionComplete", MCA_TRUTH_TRUE, "UpdatePostActionComplete",
            "%s is in use, with no reboot", draft->target);
    else
        reset(draft, "UpdatePostActionComplete");

    if (step == STEP_ACTIVE && reboots) {
        set(draft, "RebootedNode", MCA_TRUTH_TRUE, "RebootedNode", "The host has booted into %s",
            draft->target);
    } else if (draft->standing->rebooting) {
        g_autofree char *why = mca_standing_explain_reboot(draft->standing);
        set(draft, "RebootedNode", MCA_TRUTH_UNKNOWN, "RebootedNode", "%s", why);
    } else if (step >= STEP_APPLYING && reboots) {
        set(draft, "RebootedNode", MCA_TRUTH_UNKNOWN, "RebootedNode", "%s waits for a reboot", draft->target);
    } else {
        reset(draft, "RebootedNode");
    }
}

/* These are the drain controller's. They are filled in, and cleared once as an update ends. */
static void
decide_drain(Draft *draft, Step step, gboolean ends)
{
    static const char *const types[] = {"Cordoned", "Drained", "UpdateComplete", "Uncordoned"};
    gboolean skipped = step >= STEP_APPLYING && !mca_actions_have(draft->standing->actions, MCA_ACTION_DRAIN);

    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        if (skipped && g_str_equal(types[i], "Drained"))
            set(draft, "Drained", MCA_TRUTH_FALSE, "UpdateExecutedDrained", "%s needs no drain",
                draft->target);
        else if (ends || find(draft->facts->present, types[i]) == NULL)
            reset(draft, types[i]);
    }
}

static void
decide_pinned_sets(Draft *draft)
{
    static const char progressing[] = "PinnedImageSetsProgressing";
    static const char degraded[] = "PinnedImageSetsDegraded";
    const McaPinnedSetStatus *pending = NULL;
    const McaPinnedSetStatus *failed = NULL;

    MCA_FOREACH (const McaPinnedSetStatus, pinned, draft->facts->pinned_sets) {
        if (pinned->current_generation == pinned->desired_generation)
            continue;
        if (pinned->failed_generation == pinned->desired_generation)
            failed = pinned;
        else
            pending = pinned;
    }
    if (pending != NULL)
        set(draft, progressing, MCA_TRUTH_TRUE, "ImagePrefetch", "The images of %s are being pulled",
            pending->name);
    else
        set(draft, progressing, MCA_TRUTH_FALSE, "AsExpected", "No pinned image is being pulled");
    if (failed != NULL)
        set(draft, degraded, MCA_TRUTH_TRUE, "PrefetchFailed", "%s: %s", failed->name,
            failed->error != NULL ? failed->error : "its images could not be pulled");
    else
        set(draft, degraded, MCA_TRUTH_FALSE, "AsExpected", "No pinned image has failed");
}

GPtrArray *
mca_conditions_decide(const McaStanding *standing, const McaConditionFacts *facts)
{
    Draft draft = {standing, facts, mca_standing_name_target(standing), mca_conditions_new()};
    gboolean settled = mca_standing_is_settled(standing);
    /* An agent that restarts has yet to see that the Node says Done, which changes nothing. */
    gboolean was_updated = settled && is_present(&draft, "Updated", MCA_TRUTH_TRUE) &&
                           g_strcmp0(facts->present_config, standing->current_config) == 0;
    gboolean updated = was_updated || (settled && standing->reported);
    Step step = updated ? STEP_NONE : find_step(standing);

    if (!updated)
        set(&draft, "Updated", MCA_TRUTH_FALSE, "Updated", "The node is not done with %s", draft.target);
    else if (!was_updated)
        set(&draft, "Updated", MCA_TRUTH_TRUE, "Updated", "The node is on %s", standing->current_config);

    if (standing->reason != NULL)
        set(&draft, "NodeDegraded", MCA_TRUTH_TRUE, "NodeDegraded", "%s", standing->reason);
    else if (!is_present(&draft, "NodeDegraded", MCA_TRUTH_FALSE))
        set(&draft, "NodeDegraded", MCA_TRUTH_FALSE, "NodeDegraded", "There is no problem");

    decide_preparation(&draft, step);
    decide_execution(&draft, step);
    decide_activation(&draft, step);
    if (settled && !updated)
        set(&draft, "Resumed", MCA_TRUTH_TRUE, "Resumed",
            "The host is on %s, and the node is being given back", standing->current_config);
    else
        reset(&draft, "Resumed");
    decide_drain(&draft, step, updated && !was_updated);
    if (facts->pinned_sets != NULL)
        decide_pinned_sets(&draft);
    return draft.edits;
}
