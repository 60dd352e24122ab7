#include "daemon/service/announce.h"

#include "common/collections.h"
#include "daemon/cluster/config-node.h"
#include "daemon/cluster/events.h"
#include "daemon/host/state-dir.h"
#include "daemon/metrics/exporter.h"
#include "daemon/service/narrator.h"

#define UNCORDON_PATIENCE_S 600
#define FLUSH_TIMEOUT_MS 1000

struct McaAnnouncer {
    const McaSource *source;
    gboolean once;

    /* Each may be NULL. */
    McaCluster *cluster;
    McaEvents *events;
    McaConfigNode *config_node;
    McaExporter *exporter;

    McaState *state; /* our own copy of the latest, to which the standing points */
    char *reason;
    McaStanding standing;
    McaStory story;
    McaNarrator narrator;
    McaConfigNodeReport report; /* its standing is NULL while the state is only what the disk had */
    GPtrArray *pinned_sets;
    GPtrArray *storage_differences;
    guint uncordon_timer;
};

static void
annotate(McaCluster *cluster, const McaState *state, const McaSource *source)
{
    g_autofree char *reason = mca_state_get_reason(state);
    gboolean imminent = state->phase == MCA_PHASE_COMMIT || state->phase == MCA_PHASE_ACTIVATE ||
                        (state->phase == MCA_PHASE_DRAIN && mca_cluster_is_drained(cluster));
    gboolean reboots = imminent && mca_actions_have(state->actions, MCA_ACTION_REBOOT);
    gboolean left_to_admin = reboots && !source->settings->reboot && state->phase != MCA_PHASE_DRAIN;
    const McaNodeReport report = {
        .state = mca_state_get_name(state),
        .reason = reason,
        .config = state->current.config,
        .image = state->current.layered_image,
        .desired = state->desired.config,
        .drain_for = state->drain ? state->desired.config : NULL,
        .finalize_error = state->finalize_error,
        .rebooting = reboots && source->settings->reboot,
        .waiting_for = left_to_admin ? "an admin's reboot" : NULL,
    };

    /* Taking a host over writes only the agent's records, which must not make the node unavailable.
     * But even an update that changes no more than those must ask for its slot. */
    if (state->phase == MCA_PHASE_IDLE || reason != NULL || state->changes->len > 0 ||
        (state->phase == MCA_PHASE_WAIT && mca_source_is_self_rollout(source)) ||
        g_strcmp0(state->current.config, state->desired.config) != 0)
        mca_cluster_report(cluster, &report);
}

static gboolean
is_rebooting(const McaSource *source, const McaState *state)
{
    gboolean over = source->host->root == NULL && mca_engine_is_trial_boot(source->host, state);

    return state->going_down ||
           ((state->phase == MCA_PHASE_COMMIT || state->phase == MCA_PHASE_ACTIVATE) && !over &&
            source->settings->reboot && mca_actions_have(state->actions, MCA_ACTION_REBOOT));
}

/* As on the Node, a problem with the certificates turns Done into Degraded. The pool names only those
 * problems that a MachineConfigNode has. */
static void
name_state(McaAnnouncer *announcer)
{
    const char *name = mca_state_get_name(announcer->state);
    const char *side_problem =
        announcer->cluster != NULL && g_str_equal(name, "Done")
            ? mca_reporter_get_side_problem(mca_cluster_get_reporter(announcer->cluster))
            : NULL;

    g_free(announcer->reason);
    announcer->reason =
        side_problem != NULL ? g_strdup(side_problem) : mca_state_get_reason(announcer->state);
    announcer->standing.reason = announcer->reason;
    announcer->standing.state = side_problem != NULL ? "Degraded" : name;
}

/* Takes @state. */
static void
take_state(McaAnnouncer *announcer, McaState *state)
{
    g_autoptr(McaState) before = announcer->state;
    McaStanding *standing = &announcer->standing;
    gboolean ok = mca_findings_ok(state->findings);
    /* A pass that died knows no more than its problem. */
    gboolean blind = before != NULL && state->target_key == NULL && !ok;
    gboolean verified = before != NULL && state->phase == MCA_PHASE_IDLE && ok &&
                        (before->phase == MCA_PHASE_VERIFY || standing->verified) &&
                        g_strcmp0(before->desired.config, state->current.config) == 0;

    if (blind) {
        state->phase = before->phase;
        state->totals = before->totals;
    }
    if (blind || verified)
        mca_state_set_work(state, before->changes, before->actions);

    announcer->state = state;
    *standing = (McaStanding){
        .phase = state->phase,
        .findings = state->findings,
        .current_config = state->current.config,
        .desired_config = state->desired.config,
        .current_layered_image = state->current.layered_image,
        .desired_layered_image = state->desired.layered_image,
        .desired_image = state->desired.image,
        .finalize_error = state->finalize_error,
        .changes = state->changes,
        .actions = state->actions,
        .verified = verified,
        .staged = state->deployment != NULL,
        .drain = state->drain,
        .rebooting = is_rebooting(announcer->source, state),
        .going_down = state->going_down,
        .pretended = announcer->source->host->root != NULL,
        .uncordon_overdue = standing->uncordon_overdue,
    };
    name_state(announcer);
}

static void
follow_certificates(McaAnnouncer *announcer)
{
    g_autofree char *before = g_strdup(announcer->reason);

    name_state(announcer);
    if (announcer->exporter != NULL && g_strcmp0(before, announcer->reason) != 0)
        mca_exporter_note(announcer->exporter, announcer->state, &announcer->standing, FALSE);
}

static void tell_cluster(McaAnnouncer *announcer);

static gboolean
on_uncordon_overdue(gpointer data)
{
    McaAnnouncer *announcer = data;
    announcer->uncordon_timer = 0;
    announcer->standing.uncordon_overdue = TRUE;
    tell_cluster(announcer);
    return G_SOURCE_REMOVE;
}

static void
time_uncordon(McaAnnouncer *announcer, gboolean awaited)
{
    McaStanding *standing = &announcer->standing;

    if (!awaited) {
        g_clear_handle_id(&announcer->uncordon_timer, g_source_remove);
        standing->uncordon_overdue = FALSE;
    } else if (announcer->uncordon_timer == 0 && !standing->uncordon_overdue) {
        announcer->uncordon_timer =
            g_timeout_add_seconds(UNCORDON_PATIENCE_S, on_uncordon_overdue, announcer);
    }
}

static void
tell_cluster(McaAnnouncer *announcer)
{
    const McaNode *node = mca_cluster_get_node(announcer->cluster);
    McaStanding *standing = &announcer->standing;

    announcer->report.standing = standing;
    standing->cordoned = node != NULL && node->cordoned;
    standing->reported = mca_cluster_is_reported(announcer->cluster);
    time_uncordon(announcer, node != NULL && mca_node_awaits_uncordon(node));
    follow_certificates(announcer);
    if (node != NULL && node->uid != NULL)
        mca_events_set_node_uid(announcer->events, node->uid);

    g_autoptr(GPtrArray) news = mca_story_continue(&announcer->story, standing);
    MCA_FOREACH (const McaEvent, event, news)
        mca_events_add(announcer->events, event);
    if (announcer->config_node != NULL)
        mca_config_node_wake(announcer->config_node);
}

/* No pass runs while the cluster fails, so the state cannot say it. */
static void
note_trouble(McaAnnouncer *announcer)
{
    const GError *trouble = mca_cluster_get_error(announcer->cluster);
    const char *text =
        g_error_matches(trouble, MCA_ERROR, MCA_ERROR_CLUSTER_UNAVAILABLE) ? trouble->message : NULL;
    g_autoptr(GError) error = NULL;

    if (announcer->once || !mca_narrator_tell_trouble(&announcer->narrator, text))
        return;
    if (!mca_state_dir_write_note(announcer->source->host->disk, MCA_FILE_TROUBLE, text, &error))
        g_warning("`mcagent status` cannot say whether the cluster fails: %s", error->message);
}

McaAnnouncer *
mca_announcer_new(const McaSource *source, McaCluster *cluster, gboolean once)
{
    g_auto(McaEngineOptions) options = mca_source_get_options(source);
    const char *node_name = options.health.node_name;
    gboolean under_controller = cluster != NULL && !mca_source_is_self_rollout(source);
    McaAnnouncer *announcer = g_new(McaAnnouncer, 1);

    *announcer = (McaAnnouncer){source, once, cluster};
    if (cluster != NULL) {
        mca_cluster_speak_for(cluster, source->host, node_name);
        announcer->events = mca_events_new(mca_cluster_get_api(cluster), node_name);
    }
    if (under_controller)
        announcer->config_node = mca_config_node_new(cluster, node_name, &announcer->report);
    if (!once)
        announcer->exporter = mca_exporter_new(source, node_name, under_controller);
    mca_state_dir_remove(source->host->disk, MCA_FILE_TROUBLE, NULL);

    /* After a reboot the update goes on where the disk has it, and the first pass may tell only of its end.
     */
    McaState *stored = mca_state_load(source->host->disk, NULL);
    if (stored == NULL)
        return announcer;
    mca_narrator_begin(&announcer->narrator, stored);
    take_state(announcer, stored);
    if (announcer->exporter != NULL)
        mca_exporter_note(announcer->exporter, stored, &announcer->standing, FALSE);
    if (cluster != NULL && stored->phase >= MCA_PHASE_VERIFY)
        tell_cluster(announcer);
    return announcer;
}

void
mca_announcer_free(McaAnnouncer *announcer)
{
    if (announcer->narrator.trouble != NULL)
        mca_state_dir_remove(announcer->source->host->disk, MCA_FILE_TROUBLE, NULL);
    g_clear_handle_id(&announcer->uncordon_timer, g_source_remove);
    g_clear_pointer(&announcer->events, mca_events_free);
    g_clear_pointer(&announcer->config_node, mca_config_node_free);
    g_clear_pointer(&announcer->exporter, mca_exporter_free);
    g_clear_pointer(&announcer->state, mca_state_free);
    g_clear_pointer(&announcer->pinned_sets, g_ptr_array_unref);
    g_clear_pointer(&announcer->storage_differences, g_ptr_array_unref);
    mca_story_clear(&announcer->story);
    mca_narrator_clear(&announcer->narrator);
    g_free(announcer->reason);
    g_free(announcer);
}

static void
set_side_work(McaAnnouncer *announcer, GPtrArray **field, GPtrArray *array)
{
    g_ptr_array_ref(array);
    g_clear_pointer(field, g_ptr_array_unref);
    *field = array;
    announcer->report.pinned_sets = announcer->pinned_sets;
    announcer->report.storage_differences = announcer->storage_differences;
    if (announcer->config_node != NULL)
        mca_config_node_wake(announcer->config_node);
}

void
mca_announcer_tell(McaAnnouncer *announcer, const McaState *before, const McaState *state, gboolean last)
{
    gboolean was_rebooting = before != NULL && announcer->standing.rebooting;
    g_autoptr(GBytes) bytes = mca_state_serialize(state);
    McaState *copy = mca_state_parse(bytes, NULL);

    if (state->storage_differences != NULL && g_str_equal(mca_state_get_name(state), "Done"))
        set_side_work(announcer, &announcer->storage_differences, state->storage_differences);
    if (!announcer->once)
        mca_narrator_tell(&announcer->narrator, before, state);
    /* What is said beside another daemon would go out when that has gone, and be untrue by then. */
    gboolean speaks =
        announcer->cluster != NULL && !mca_findings_have(state->findings, MCA_ERROR_OTHER_DAEMON);
    if (speaks) {
        annotate(announcer->cluster, state, announcer->source);
    } else if (announcer->cluster != NULL) {
        mca_cluster_report(announcer->cluster, &(McaNodeReport){0});
        announcer->report.standing = NULL;
        time_uncordon(announcer, FALSE);
    }
    if (copy == NULL)
        return;

    take_state(announcer, copy);
    /* The Event that says the same may never arrive. */
    if (announcer->standing.rebooting && !was_rebooting && !announcer->once) {
        g_autofree char *why = mca_standing_explain_reboot(&announcer->standing);
        mca_narrator_tell_reboot(copy, why);
    }
    if (announcer->exporter != NULL)
        mca_exporter_note(announcer->exporter, copy, &announcer->standing, last);
    if (speaks)
        tell_cluster(announcer);
}

void
mca_announcer_follow_cluster(McaAnnouncer *announcer, const McaState *state)
{
    /* Once the node is drained, the report says that it is about to reboot. Under rollout=self, a report
     * also depends on what the cluster has said. */
    if (state != NULL && ((state->phase == MCA_PHASE_DRAIN && mca_findings_ok(state->findings)) ||
                          mca_source_is_self_rollout(announcer->source)))
        annotate(announcer->cluster, state, announcer->source);
    if (announcer->report.standing != NULL)
        tell_cluster(announcer);
    note_trouble(announcer);
}

static gboolean
on_flush_timeout(gpointer timer)
{
    *(guint *)timer = 0;
    return G_SOURCE_REMOVE;
}

void
mca_announcer_flush(McaAnnouncer *announcer)
{
    guint timer = 0;

    if (announcer->cluster == NULL)
        return;
    announcer->standing.stopping = !announcer->once;
    if (announcer->report.standing != NULL)
        tell_cluster(announcer);
    timer = g_timeout_add(FLUSH_TIMEOUT_MS, on_flush_timeout, &timer);
    while (timer != 0 && mca_cluster_get_error(announcer->cluster) == NULL &&
           (mca_events_are_leaving(announcer->events) ||
            (announcer->config_node != NULL && mca_config_node_is_busy(announcer->config_node))))
        g_main_context_iteration(NULL, TRUE);
    g_clear_handle_id(&timer, g_source_remove);
}

void
mca_announcer_set_pinned_sets(McaAnnouncer *announcer, GPtrArray *statuses)
{
    set_side_work(announcer, &announcer->pinned_sets, statuses);
}
