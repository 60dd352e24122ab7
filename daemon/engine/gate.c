/* The health gate, which every update that changes something has to pass. */
#include "common/collections.h"
#include "daemon/cluster/node-health.h"
#include "daemon/engine/pass.h"
#include "daemon/host/health.h"
#include "daemon/host/state-dir.h"

#define CHECK_LIMIT_S 60
/* The node is out of service meanwhile, so a pause adds at most a tenth to what has been waited already. */
#define PAUSE_PARTS 10
#define MIN_PAUSE_US (250 * G_TIME_SPAN_MILLISECOND)
#define MAX_PAUSE_US (5 * G_TIME_SPAN_SECOND)
#define API "the API server"
#define NODE "the Node"

static GStrv
list_units(const McaHealthOptions *options, const McaConfig *config)
{
    g_autoptr(GStrvBuilder) units = g_strv_builder_new();

    MCA_FOREACH (const McaUnit, unit, config->units)
        if (unit->enabled == MCA_CHOICE_YES && strstr(unit->name, "@.") == NULL)
            g_strv_builder_add(units, unit->name);
    for (const char *const *name = options->units; name != NULL && *name != NULL; name++)
        g_strv_builder_add(units, *name);
    return g_strv_builder_end(units);
}

/* On the control plane the API server may be down for reasons of its own, and going back could cost the
 * quorum. */
static McaHealth
weigh_lost_api(const McaPass *pass)
{
    McaChoice choice = pass->options.health.rollback_on_lost_api;
    gboolean condemns = choice == MCA_CHOICE_UNSET ? !pass->state->control_plane : choice == MCA_CHOICE_YES;
    return condemns ? MCA_HEALTH_BAD : MCA_HEALTH_UNSURE;
}

static void
check_cluster(McaPass *pass, gboolean baseline, GPtrArray *checks)
{
    const McaHealthOptions *options = &pass->options.health;
    const char *boot_id = pass->host->root == NULL ? pass->host->boot_id : NULL;
    g_autoptr(GError) error = NULL;
    McaNodeHealth node;

    if (!mca_node_health_ask(options->kubeconfig, options->node_name, boot_id, &node, &error)) {
        mca_checks_add(checks, API, weigh_lost_api(pass), "does not answer: %s", error->message);
        if (baseline)
            mca_checks_add(checks, NODE, MCA_HEALTH_UNSURE, "is unknown");
        return;
    }
    if (baseline)
        pass->state->control_plane = node.control_plane;
    mca_checks_add(checks, NODE, node.ready && !node.stale ? MCA_HEALTH_GOOD : MCA_HEALTH_BAD,
                   "%s; see the kubelet's log",
                   node.ready ? "has not been reported on in this boot" : "is not Ready");
}

static GPtrArray *
run_checks(McaPass *pass, const McaConfig *config, gboolean baseline)
{
    const McaHealthOptions *options = &pass->options.health;
    GPtrArray *checks = mca_checks_new();

    if (pass->host->root == NULL) {
        g_auto(GStrv) units = list_units(options, config);
        if (!options->before_kubelet)
            mca_health_check_units((const char *const *)units, checks);
        mca_health_check_network(checks);
    }
    /* Should the service come to verify this update, it must not wait for a Node that has never been. */
    if (options->before_kubelet && baseline)
        mca_checks_add(checks, API, MCA_HEALTH_UNSURE, "is not asked");
    if (options->kubeconfig != NULL && !options->before_kubelet &&
        (baseline || !g_strv_contains((const char *const *)pass->state->excused, API)))
        check_cluster(pass, baseline, checks);
    mca_health_check_programs(
        pass->host, options->timeout_s > 0 ? MIN(options->timeout_s, CHECK_LIMIT_S) : CHECK_LIMIT_S, checks);
    return checks;
}

void
mca_pass_take_baseline(McaPass *pass, const McaConfig *config)
{
    McaState *state = pass->state;

    g_clear_pointer(&state->excused, g_strfreev);
    if (state->changes->len == 0)
        return;

    g_autoptr(GPtrArray) checks = run_checks(pass, config, TRUE);
    state->excused = mca_health_list_unwell(checks);
}

/* It is stored, so that a service which keeps restarting does not put it off. */
static gint64
get_deadline(McaPass *pass)
{
    gint64 from_now = g_get_monotonic_time() + pass->options.health.timeout_s * G_TIME_SPAN_SECOND;
    gint64 *deadline = &pass->state->health_deadline_us;

    return *deadline = *deadline > 0 ? MIN(*deadline, from_now) : from_now;
}

gboolean
mca_pass_await_health(McaPass *pass, const McaConfig *config, McaFindings *findings)
{
    McaState *state = pass->state;

    /* The update changes nothing, or a release with no gate began it, and nobody knows what was well before.
     */
    if (state->excused == NULL)
        return TRUE;

    gint64 deadline = get_deadline(pass);
    for (gint64 start = g_get_monotonic_time();;) {
        g_autoptr(GPtrArray) checks = run_checks(pass, config, FALSE);
        gint64 left_us = deadline - g_get_monotonic_time();

        g_free(state->waiting_for);
        state->waiting_for =
            mca_health_judge(checks, (const char *const *)state->excused, left_us <= 0, findings);
        if (state->waiting_for == NULL)
            break;

        mca_pass_enter(pass, MCA_PHASE_VERIFY);
        gint64 pause_us = (g_get_monotonic_time() - start) / PAUSE_PARTS;
        pause_us = CLAMP(pause_us, MIN_PAUSE_US, MAX_PAUSE_US);
        g_usleep(MIN(pause_us, left_us));
        if (mca_state_dir_has(pass->host->disk, MCA_FILE_ROLLBACK))
            return FALSE;
    }
    return TRUE;
}
