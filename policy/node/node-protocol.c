#include "policy/node/node-protocol.h"

#include "common/text.h"

#include <string.h>

#define DRAIN "drain-"
#define UNCORDON "uncordon-"

const char *
mca_node_key_name(McaNodeKey key)
{
    static const char *const names[] = {
        [MCA_NODE_CURRENT_CONFIG] = "currentConfig",
        [MCA_NODE_DESIRED_CONFIG] = "desiredConfig",
        [MCA_NODE_CURRENT_IMAGE] = "currentImage",
        [MCA_NODE_DESIRED_IMAGE] = "desiredImage",
        [MCA_NODE_STATE] = "state",
        [MCA_NODE_REASON] = "reason",
        [MCA_NODE_DESIRED_DRAIN] = "desiredDrain",
        [MCA_NODE_LAST_APPLIED_DRAIN] = "lastAppliedDrain",
        [MCA_NODE_POST_CONFIG_ACTION] = "post-config-action",
        [MCA_NODE_TOPOLOGY] = "controlPlaneTopology",
        [MCA_NODE_FINALIZE_FAILURE] = "ostree-finalize-staged-failure",
        [MCA_NODE_SYNCED_VERSION] = "lastSyncedControllerConfigResourceVersion",
        [MCA_NODE_OBSERVED_ROTATION] = "lastObservedServerCAAnnotation",
        [MCA_NODE_KEEP_CORDON] = "mcagent/keep-cordon",
        [MCA_NODE_OWN_CORDON] = "mcagent/cordoned",
        [MCA_NODE_WANTS_SLOT] = "mcagent/wants-slot",
        [MCA_NODE_WAITING_FOR] = "mcagent/waiting-for",
    };
    return names[key];
}

void
mca_node_free(McaNode *node)
{
    if (node == NULL)
        return;
    for (McaNodeKey key = 0; key < MCA_NODE_KEY_COUNT; key++)
        g_free(node->annotations[key]);
    g_free(node->version);
    g_free(node->uid);
    g_clear_pointer(&node->labels, g_hash_table_unref);
    g_free(node);
}

const char *
mca_node_get(const McaNode *node, McaNodeKey key)
{
    return mca_text_is_empty(node->annotations[key]) ? NULL : node->annotations[key];
}

gboolean
mca_node_is_control_plane(const McaNode *node)
{
    return g_hash_table_contains(node->labels, "node-role.kubernetes.io/control-plane") ||
           g_hash_table_contains(node->labels, "node-role.kubernetes.io/master");
}

void
mca_node_step_free(McaNodeStep *step)
{
    if (step == NULL)
        return;
    for (guint i = 0; i < step->edit_count; i++)
        g_free(step->edits[i].value);
    g_free(step);
}

static gboolean
says(const McaNode *node, McaNodeKey key, const char *value)
{
    return g_strcmp0(node->annotations[key], value) == 0;
}

static void
edit(McaNodeStep *step, const McaNode *node, McaNodeKey key, const char *value)
{
    if (!says(node, key, value))
        step->edits[step->edit_count++] = (McaNodeEdit){key, g_strdup(value)};
}

static gboolean
last_request_is(const McaNode *node, const char *verb)
{
    const char *request = mca_node_get(node, MCA_NODE_DESIRED_DRAIN);
    return request != NULL && g_str_has_prefix(request, verb);
}

/* Returns whether the controller has answered @request. It acts only while request and answer differ, so
 * repeating the text of its last answer would ask for nothing, and yet look answered. */
static gboolean
ask(McaNodeStep *step, const McaNode *node, const char *request)
{
    gboolean repeats_answer = says(node, MCA_NODE_LAST_APPLIED_DRAIN, request);
    if (says(node, MCA_NODE_DESIRED_DRAIN, request))
        return repeats_answer;

    /* An uncordon is under way. Its answer comes soon, and replaces the one that stands in the way. */
    if (repeats_answer && last_request_is(node, UNCORDON))
        return FALSE;

    /* A drain is under way, has cordoned the node and may never end. The controller reads only the verb. */
    gboolean reword = repeats_answer && g_str_has_prefix(request, UNCORDON);
    g_autofree char *text = g_strconcat(request, reword ? "-again" : "", NULL);
    edit(step, node, MCA_NODE_DESIRED_DRAIN, text);
    return FALSE;
}

static char *
word_uncordon(const McaNode *node, const McaNodeReport *report)
{
    const char *config = report->config;
    if (config == NULL)
        config = mca_node_get(node, MCA_NODE_CURRENT_CONFIG);
    return g_strconcat(UNCORDON, config != NULL ? config : "none", NULL);
}

static gboolean
ask_to_uncordon(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    g_autofree char *request = word_uncordon(node, report);
    return ask(step, node, request);
}

static gboolean
has_no_request(const McaNode *node)
{
    return !last_request_is(node, DRAIN) &&
           says(node, MCA_NODE_LAST_APPLIED_DRAIN, node->annotations[MCA_NODE_DESIRED_DRAIN]);
}

gboolean
mca_node_awaits_uncordon(const McaNode *node)
{
    return last_request_is(node, UNCORDON) && !has_no_request(node);
}

static gboolean
has_admins_cordon(const McaNode *node)
{
    return node->cordoned &&
           (has_no_request(node) || node->cordoned_by_others || says(node, MCA_NODE_KEEP_CORDON, "true"));
}

/* The controller's uncordon lifts anyone's cordon. So on an admin's, the request goes out with its answer,
 * which also ends a drain that is under way. The mark outlasts a late answer to that drain. */
static void
keep_cordon(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    if (has_no_request(node))
        return;

    g_autofree char *request = word_uncordon(node, report);
    edit(step, node, MCA_NODE_KEEP_CORDON, "true");
    edit(step, node, MCA_NODE_DESIRED_DRAIN, request);
    edit(step, node, MCA_NODE_LAST_APPLIED_DRAIN, request);
}

/* Returns whether the request stands, or needs not be made. */
static gboolean
ask_to_drain(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    if (says(node, MCA_NODE_TOPOLOGY, "SingleReplica")) {
        step->drained = TRUE;
        return TRUE;
    }

    g_autofree char *request = g_strconcat(DRAIN, report->drain_for, NULL);
    if (has_admins_cordon(node))
        edit(step, node, MCA_NODE_KEEP_CORDON, "true");
    gboolean answered = ask(step, node, request);
    step->drained = answered && node->cordoned;
    if (answered && !node->cordoned) {
        /* Someone has uncordoned the node since. Only another request in between gets it drained again. */
        ask_to_uncordon(step, node, report);
        return FALSE;
    }
    return says(node, MCA_NODE_DESIRED_DRAIN, request);
}

static char *
cut_reason(const char *reason)
{
    char *text = g_utf8_make_valid(reason != NULL ? reason : "", -1);
    if (g_utf8_strlen(text, -1) > MCA_MAX_REASON_CHARACTERS)
        *g_utf8_offset_to_pointer(text, MCA_MAX_REASON_CHARACTERS) = '\0';
    return text;
}

static char *
format_reason(const McaNode *node, const McaNodeReport *report)
{
    const char *old = report->config != NULL ? report->config : mca_node_get(node, MCA_NODE_CURRENT_CONFIG);
    const char *reason = report->reason != NULL ? report->reason : "";

    /* Admins search for upstream's words. */
    g_autofree char *whole =
        g_str_equal(report->state, "Unreconcilable") && old != NULL && report->desired != NULL
            ? g_strdup_printf("can't reconcile config %s with %s: %s", old, report->desired, reason)
            : g_strdup(reason);
    return cut_reason(whole);
}

static void
edit_reboot(McaNodeStep *step, const McaNode *node, gboolean rebooting)
{
    if (rebooting || mca_node_get(node, MCA_NODE_POST_CONFIG_ACTION) != NULL)
        edit(step, node, MCA_NODE_POST_CONFIG_ACTION, rebooting ? "Rebooting" : "");
}

static gboolean
is_degraded(const McaNode *node)
{
    return says(node, MCA_NODE_STATE, "Degraded") || says(node, MCA_NODE_STATE, "Unreconcilable");
}

static void
edit_state(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    if (strcmp(report->state, "Working") != 0) {
        g_autofree char *reason = format_reason(node, report);
        edit(step, node, MCA_NODE_STATE, report->state);
        edit(step, node, MCA_NODE_REASON, reason);
    } else if (!is_degraded(node)) {
        edit(step, node, MCA_NODE_STATE, report->state);
    }
    edit_reboot(step, node, report->rebooting);
}

static void
step_unfinished(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    gboolean asked = TRUE;

    edit_state(step, node, report);
    /* After `mcagent rollback`, the Node must not go on claiming the config that the host has left. */
    if (report->config != NULL && strcmp(report->state, "Working") != 0 &&
        says(node, MCA_NODE_CURRENT_CONFIG, node->annotations[MCA_NODE_DESIRED_CONFIG])) {
        edit(step, node, MCA_NODE_CURRENT_CONFIG, report->config);
        edit(step, node, MCA_NODE_CURRENT_IMAGE, mca_text_is_empty(report->image) ? NULL : report->image);
    }
    if (report->drain_for != NULL)
        asked = ask_to_drain(step, node, report);
    else if (has_admins_cordon(node))
        keep_cordon(step, node, report);
    else if (last_request_is(node, DRAIN))
        ask_to_uncordon(step, node, report);
    step->reported = asked && step->edit_count == 0;
}

static void
step_done(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    /* To the controller, a node with an empty image annotation is never settled. */
    const char *image = mca_text_is_empty(report->image) ? NULL : report->image;
    gboolean blank_desired_image = says(node, MCA_NODE_DESIRED_IMAGE, "");
    const char *state = report->side_problem != NULL ? "Degraded" : "Done";
    g_autofree char *reason = cut_reason(report->side_problem);
    gboolean said =
        says(node, MCA_NODE_STATE, state) && says(node, MCA_NODE_CURRENT_CONFIG, report->config) &&
        says(node, MCA_NODE_CURRENT_IMAGE, image) && !blank_desired_image && !last_request_is(node, DRAIN) &&
        (report->side_problem == NULL || says(node, MCA_NODE_REASON, reason));

    if (has_admins_cordon(node))
        keep_cordon(step, node, report);
    else if (!said && !ask_to_uncordon(step, node, report))
        return;
    if (said) {
        edit_reboot(step, node, FALSE);
        step->reported = step->edit_count == 0;
        return;
    }

    edit(step, node, MCA_NODE_STATE, state);
    edit(step, node, MCA_NODE_CURRENT_CONFIG, report->config);
    edit(step, node, MCA_NODE_CURRENT_IMAGE, image);
    edit(step, node, MCA_NODE_REASON, reason);
    edit(step, node, MCA_NODE_POST_CONFIG_ACTION, "");
    if (blank_desired_image)
        edit(step, node, MCA_NODE_DESIRED_IMAGE, NULL);
}

/* What does not depend on the state. */
static void
edit_notes(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    g_autofree char *failure = cut_reason(report->finalize_error);

    if (report->finalize_error != NULL || node->annotations[MCA_NODE_FINALIZE_FAILURE] != NULL)
        edit(step, node, MCA_NODE_FINALIZE_FAILURE, failure);
    if (report->synced_version != NULL) {
        edit(step, node, MCA_NODE_SYNCED_VERSION, report->synced_version);
        edit(step, node, MCA_NODE_OBSERVED_ROTATION, report->rotation != NULL ? report->rotation : "");
    }
    if (!node->cordoned)
        edit(step, node, MCA_NODE_KEEP_CORDON, NULL);
}

static void
step_alone(McaNodeStep *step, const McaNode *node, const McaNodeReport *report)
{
    g_autofree char *waiting_for = report->waiting_for != NULL ? cut_reason(report->waiting_for) : NULL;
    gboolean done = g_str_equal(report->state, "Done");

    /* Done comes after the uncordon, as under a controller. */
    if (done && node->annotations[MCA_NODE_OWN_CORDON] != NULL)
        return;
    if (!done || report->config != NULL || report->desired != NULL) {
        edit_notes(step, node, report);
        edit_state(step, node, report);
        /* A problem stays through the retries of its own target alone. */
        if (g_str_equal(report->state, "Working") && is_degraded(node) &&
            !says(node, MCA_NODE_DESIRED_CONFIG, report->desired)) {
            edit(step, node, MCA_NODE_STATE, report->state);
            edit(step, node, MCA_NODE_REASON, "");
        }
        edit(step, node, MCA_NODE_CURRENT_CONFIG, report->config);
        edit(step, node, MCA_NODE_CURRENT_IMAGE, mca_text_is_empty(report->image) ? NULL : report->image);
        edit(step, node, MCA_NODE_DESIRED_CONFIG, report->desired);
        edit(step, node, MCA_NODE_DESIRED_IMAGE, report->desired_image);
        edit(step, node, MCA_NODE_WANTS_SLOT, report->wants_slot ? report->desired : NULL);
        edit(step, node, MCA_NODE_WAITING_FOR, waiting_for);
    }
    step->reported = step->edit_count == 0;
}

McaNodeStep *
mca_node_next_step(const McaNode *node, const McaNodeReport *report)
{
    McaNodeStep *step = g_new0(McaNodeStep, 1);

    if (report->alone) {
        step_alone(step, node, report);
        return step;
    }
    edit_notes(step, node, report);
    if (strcmp(report->state, "Done") != 0)
        step_unfinished(step, node, report);
    else if (report->config != NULL)
        step_done(step, node, report);
    else
        step->reported = step->edit_count == 0;
    return step;
}
