#include "policy/report/story.h"

#include "common/collections.h"
#include "common/text.h"

#define MAX_MESSAGE_BYTES 1024 /* the most that events.k8s.io takes */

static void
free_event(gpointer data)
{
    McaEvent *event = data;
    g_free(event->reason);
    g_free(event->message);
    g_free(event);
}

static void
add(GPtrArray *events, gboolean warning, const char *reason, const char *message)
{
    McaEvent *event = g_new(McaEvent, 1);
    *event = (McaEvent){warning, g_strdup(reason), mca_text_abridge(message, MAX_MESSAGE_BYTES)};
    g_ptr_array_add(events, event);
}

G_GNUC_PRINTF(3, 4)
static void
say(GPtrArray *events, const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    add(events, FALSE, reason, message);
}

/* A try that follows a failure keeps its problems while it prepares, and is no news until it gets further. */
static void
tell_of_os(GPtrArray *events, const McaStanding *standing)
{
    const char *target = mca_standing_name_target(standing);
    const char *image = standing->desired_image != NULL ? standing->desired_image : "the earlier OS";
    gboolean new_image = mca_standing_changes(standing, MCA_KIND_IMAGE, MCA_KIND_IMAGE);

    if (!mca_standing_changes(standing, MCA_KIND_IMAGE, MCA_KIND_KERNEL_ARGUMENTS))
        return;
    if (standing->phase == MCA_PHASE_PREPARE && mca_findings_ok(standing->findings)) {
        say(events, "OSUpdateStarted", "Preparing the OS of %s", target);
        if (new_image)
            say(events, "InClusterUpgrade", "Updating to %s", image);
        else
            say(events, "OSUpgradeSkipped", "%s keeps the booted image", target);
    }
    if (standing->staged && standing->phase >= MCA_PHASE_WAIT && standing->phase <= MCA_PHASE_COMMIT)
        say(events, "OSUpdateStaged", "The OS of %s is staged", target);
    if (standing->verified && new_image)
        say(events, "OSUpgradeApplied", "The host is on %s", image);
}

static void
tell_of_activation(GPtrArray *events, const McaStanding *standing)
{
    const char *target = mca_standing_name_target(standing);

    if (standing->rebooting) {
        g_autofree char *why = mca_standing_explain_reboot(standing);
        add(events, FALSE, "Reboot", why);
    }
    if (standing->phase == MCA_PHASE_REVERT) {
        g_autofree char *message = g_strdup_printf("Taking %s back", target);
        add(events, TRUE, "RollingBack", message);
    }
    if (standing->phase != MCA_PHASE_VERIFY)
        return;
    if (mca_actions_have(standing->actions, MCA_ACTION_REBOOT)) {
        say(events, "BootResync", "The host has booted, and %s is being verified", target);
        return;
    }

    say(events, "SkipReboot", "%s needs no reboot", target);
    MCA_FOREACH (const McaAction, action, standing->actions) {
        if (action->type == MCA_ACTION_RELOAD && !standing->pretended)
            say(events, "ServiceReload", "Reloaded %s for %s", action->service, target);
        if (action->type == MCA_ACTION_RESTART && !standing->pretended)
            say(events, "ServiceRestart", "Restarted %s for %s", action->service, target);
    }
}

/* Where machine-config-daemon has no reason for a problem, its code is the reason. */
static const char *
name_problem(const GError *problem)
{
    if (mca_error_is_irreconcilable(problem))
        return "FailedToReconcile";

    switch (problem->code) {
    case MCA_ERROR_DRAIN_FAILED:
        return "FailedToDrain";
    case MCA_ERROR_CONFIG_DRIFT:
        return "ConfigDriftDetected";
    case MCA_ERROR_VERIFICATION_FAILED:
        return "OnDiskStateValidationFailed";
    case MCA_ERROR_SERVICE_ACTION_FAILED:
        return g_str_has_prefix(problem->message, mca_action_names[MCA_ACTION_RESTART])
                   ? "FailedServiceRestart"
                   : "FailedServiceReload";
    default:
        return mca_error_name(problem);
    }
}

static gboolean
has_reason(gconstpointer event, gconstpointer reason)
{
    return g_str_equal(((const McaEvent *)event)->reason, reason);
}

/* Of a thousand problems of one kind, the first speaks for all. */
static void
tell_of_problems(GPtrArray *events, const McaStanding *standing)
{
    MCA_FOREACH (const GError, problem, standing->findings->problems)
        if (!g_ptr_array_find_with_equal_func(events, name_problem(problem), has_reason, NULL))
            add(events, TRUE, name_problem(problem), problem->message);
    if (standing->reason != NULL && mca_findings_ok(standing->findings))
        add(events, TRUE, "FailedCertificateSync", standing->reason);
    if (standing->finalize_error != NULL)
        add(events, TRUE, "FailedFinalization", standing->finalize_error);
}

static void
tell_of_cordon(GPtrArray *events, McaStory *story, const McaStanding *standing)
{
    /* After a reboot, the Node may first be seen when the update is over. */
    gboolean owed =
        standing->verified && !standing->reported && mca_actions_have(standing->actions, MCA_ACTION_DRAIN);

    if (standing->cordoned && standing->drain && standing->phase == MCA_PHASE_DRAIN) {
        say(events, "Cordon", "The node is cordoned for %s", mca_standing_name_target(standing));
        say(events, "Drain", "The node is being drained for %s", mca_standing_name_target(standing));
    }
    if (story->cordoned && !standing->cordoned && !standing->drain)
        say(events, "Uncordon", "The node is schedulable again");
    if (standing->uncordon_overdue)
        add(events, TRUE, "FailedToUncordon",
            "The controller does not answer the request to uncordon the node; see its log");
    story->cordoned = standing->drain ? story->cordoned || standing->cordoned
                                      : standing->cordoned && (story->cordoned || owed);
}

static void
tell_of_start_and_end(GPtrArray *events, McaStory *story, const McaStanding *standing)
{
    gboolean done = mca_standing_is_settled(standing) && standing->reported && standing->reason == NULL;

    if (standing->phase == MCA_PHASE_COMMIT && !story->unwatched)
        say(events, "ConfigDriftMonitorStopped", "Drift is not reported during the update");
    if (standing->phase == MCA_PHASE_IDLE && story->unwatched)
        say(events, "ConfigDriftMonitorStarted", "Drift is reported again");
    if (done && story->unsettled)
        say(events, "NodeDone", "The node is done, on %s", standing->current_config);
    if (standing->stopping && standing->phase != MCA_PHASE_IDLE && standing->phase != MCA_PHASE_WAIT &&
        !standing->rebooting) {
        g_autofree char *message =
            g_strdup_printf("The agent was stopped in the %s phase of %s, and goes on at its next start",
                            mca_phase_names[standing->phase], mca_standing_name_target(standing));
        add(events, TRUE, "GotSigtermDuringUpdate", message);
    }

    story->unwatched =
        standing->phase >= MCA_PHASE_COMMIT || (story->unwatched && standing->phase != MCA_PHASE_IDLE);
    story->unsettled =
        !done && (story->unsettled || standing->phase != MCA_PHASE_IDLE || standing->reason != NULL);
}

static gboolean
events_equal(gconstpointer a, gconstpointer b)
{
    const McaEvent *other = b;
    return has_reason(a, other->reason) && g_str_equal(((const McaEvent *)a)->message, other->message);
}

GPtrArray *
mca_story_continue(McaStory *story, const McaStanding *standing)
{
    g_autoptr(GPtrArray) before = story->told;
    GPtrArray *news = g_ptr_array_new();

    story->told = g_ptr_array_new_with_free_func(free_event);
    tell_of_problems(story->told, standing);
    tell_of_os(story->told, standing);
    tell_of_cordon(story->told, story, standing);
    tell_of_start_and_end(story->told, story, standing);
    tell_of_activation(story->told, standing);

    MCA_FOREACH (McaEvent, event, story->told)
        if (before == NULL || !g_ptr_array_find_with_equal_func(before, event, events_equal, NULL))
            g_ptr_array_add(news, event);
    return news;
}

void
mca_story_clear(McaStory *story)
{
    g_clear_pointer(&story->told, g_ptr_array_unref);
}
