#include "daemon/announce.h"

#include "common/collections.h"

#include <systemd/sd-daemon.h>

struct McaAnnouncer {
    const McaSource *source;
    McaCluster *cluster;
    gboolean once;
    GPtrArray *pinned_sets;
    GPtrArray *storage_differences;
};

static char *
summarize(const McaState *state)
{
    g_autofree char *reason = mca_state_get_reason(state);
    const char *name = mca_state_get_name(state);

    if (reason != NULL)
        return g_strdup_printf("%s: %s", name, reason);
    if (state->waiting_for != NULL)
        return g_strdup_printf("%s on %s: waiting for %s", name, state->desired.config, state->waiting_for);
    if (state->phase != MCA_PHASE_IDLE)
        return g_strdup_printf("%s on %s: %s", name, state->desired.config, mca_phase_names[state->phase]);
    return g_strdup_printf(
        "%s: %s", name, state->current.config != NULL ? state->current.config : "no config has been applied");
}

static void
log_news(const McaState *before, const McaState *state)
{
    g_autofree char *old_summary = before != NULL ? summarize(before) : NULL;
    g_autofree char *summary = summarize(state);

    MCA_FOREACH (const char, warning, state->findings->warnings)
        if (before == NULL ||
            !g_ptr_array_find_with_equal_func(before->findings->warnings, warning, g_str_equal, NULL))
            g_warning("%s", warning);
    if (g_strcmp0(old_summary, summary) == 0)
        return;
    g_log(G_LOG_DOMAIN, mca_findings_ok(state->findings) ? G_LOG_LEVEL_MESSAGE : G_LOG_LEVEL_WARNING, "%s",
          summary);
    sd_notifyf(0, "STATUS=%s", summary);
}

static void
annotate(McaCluster *cluster, const McaState *state, gboolean may_reboot)
{
    g_autofree char *reason = mca_state_get_reason(state);
    gboolean imminent = state->phase == MCA_PHASE_COMMIT || state->phase == MCA_PHASE_ACTIVATE ||
                        (state->phase == MCA_PHASE_DRAIN && mca_cluster_is_drained(cluster));
    const McaClusterReport report = {
        .state = mca_state_get_name(state),
        .reason = reason,
        .config = state->current.config,
        .image = state->current.layered_image,
        .drain_for = state->drain ? state->desired.config : NULL,
        .rebooting = imminent && may_reboot && mca_actions_have(state->actions, MCA_ACTION_REBOOT),
    };

    mca_cluster_report(cluster, &report);
}

McaAnnouncer *
mca_announcer_new(const McaSource *source, McaCluster *cluster, gboolean once)
{
    McaAnnouncer *announcer = g_new(McaAnnouncer, 1);
    *announcer = (McaAnnouncer){source, cluster, once};
    return announcer;
}

void
mca_announcer_free(McaAnnouncer *announcer)
{
    g_clear_pointer(&announcer->pinned_sets, g_ptr_array_unref);
    g_clear_pointer(&announcer->storage_differences, g_ptr_array_unref);
    g_free(announcer);
}

void
mca_announcer_tell(McaAnnouncer *announcer, const McaState *before, const McaState *state, gboolean last)
{
    if (state->storage_differences != NULL && g_str_equal(mca_state_get_name(state), "Done"))
        mca_announcer_set_storage_differences(announcer, state->storage_differences);
    if (!announcer->once)
        log_news(before, state);
    if (announcer->cluster != NULL)
        annotate(announcer->cluster, state, announcer->source->settings->reboot);
}

void
mca_announcer_follow_cluster(McaAnnouncer *announcer, const McaState *state)
{
    /* Once the node is drained, the report says that it is about to reboot. */
    if (state != NULL && state->phase == MCA_PHASE_DRAIN && mca_findings_ok(state->findings))
        annotate(announcer->cluster, state, announcer->source->settings->reboot);
}

static void
replace_array(GPtrArray **field, GPtrArray *array)
{
    g_ptr_array_ref(array);
    g_clear_pointer(field, g_ptr_array_unref);
    *field = array;
}

void
mca_announcer_set_pinned_sets(McaAnnouncer *announcer, GPtrArray *statuses)
{
    replace_array(&announcer->pinned_sets, statuses);
}

void
mca_announcer_set_storage_differences(McaAnnouncer *announcer, GPtrArray *differences)
{
    replace_array(&announcer->storage_differences, differences);
}
