#include "daemon/service/service.h"

#include "common/backoff.h"
#include "common/paths.h"
#include "daemon/cluster/certificate-sync.h"
#include "daemon/host/state-dir.h"
#include "daemon/pins/pinner.h"
#include "daemon/service/alarm.h"
#include "daemon/service/announce.h"
#include "daemon/service/drift.h"
#include "daemon/service/worker.h"
#include "daemon/source/manifest-files.h"

#include <glib-unix.h>
#include <malloc.h>
#include <systemd/sd-daemon.h>

#define QUICK_TRIES 5
#define MAX_REST_S 900
#define JITTER_PARTS 10
#define DRIFT_PATIENCE 10 /* quiet periods, after which a file that keeps changing is looked at anyway */
#define LAST_REPORT_TIMEOUT_S 600 /* that --once waits for the controller to answer */

typedef struct {
    const McaSource *source;
    const char *const *arguments;
    gboolean once;
    GMainLoop *loop;
    McaWatch *watch;
    McaWatch *drift_watch;
    McaAnnouncer *announcer;
    McaPinner *pinner; /* or NULL */
    McaAlarm *alarm;
    McaCluster *cluster;              /* or NULL */
    McaCertificateSync *certificates; /* or NULL */
    McaWorker *worker;                /* or NULL */
    McaState *state;                  /* the latest, or NULL before the first */
    gboolean due;                     /* something has changed since the last pass began */
    gboolean drifted;                 /* the same for the managed files, which counts only between updates */
    gboolean answered;                /* the last pass had a request */
    gboolean costly;                  /* the last pass got past its plan */
    gboolean tags_due;                /* the next pass looks up the tags of images again */
    gboolean stopping;
    guint failures;
    guint timer; /* to the next try, or the end of the wait for a drain or a reboot */
    guint tag_timer;
    gint64 drain_began_us; /* or 0 */
    GError *drain_error;
} Service;

static void advance(Service *service);

static gboolean
awaits_drain(const Service *service)
{
    return service->state != NULL && service->state->phase == MCA_PHASE_DRAIN &&
           mca_findings_ok(service->state->findings);
}

static gboolean
awaits_cluster(const Service *service)
{
    McaWaitReason reason = service->state->wait.reason;
    return (reason == MCA_WAIT_POLICY || reason == MCA_WAIT_SLOT) &&
           mca_findings_ok(service->state->findings);
}

static gboolean
is_at_rest(const Service *service)
{
    return service->state != NULL && service->state->phase == MCA_PHASE_IDLE &&
           mca_findings_ok(service->state->findings);
}

static gboolean
on_timer(gpointer data)
{
    Service *service = data;
    service->timer = 0;
    service->drain_began_us = 0;

    if (awaits_drain(service) && service->cluster != NULL && !mca_cluster_is_drained(service->cluster)) {
        g_autofree char *cause = mca_cluster_explain_drain(service->cluster);
        mca_fail(&service->drain_error, MCA_ERROR_DRAIN_FAILED,
                 "the node was not drained within %u s, and is given back until the next try; %s",
                 service->source->settings->drain_timeout_s, cause);
    }
    if (service->state != NULL)
        service->state->going_down = FALSE;
    service->due = TRUE;
    advance(service);
    return G_SOURCE_REMOVE;
}

static guint
add_jitter(guint delay_ms)
{
    return delay_ms + g_random_int_range(0, (int)(delay_ms / JITTER_PARTS) + 1);
}

/* A try that stages an OS or drains the node is not repeated each minute for ever, and a node that could not
 * be drained is really given back for a while. */
static guint
choose_retry_delay_ms(Service *service)
{
    guint delay_ms = mca_backoff_delay_ms(++service->failures);

    if (mca_findings_have(service->state->findings, MCA_ERROR_DRAIN_FAILED))
        return MAX(delay_ms, add_jitter(MIN(service->source->settings->drain_timeout_s, MAX_REST_S) * 1000));
    if (service->costly && service->failures > QUICK_TRIES &&
        !mca_findings_have(service->state->findings, MCA_ERROR_IMAGE_PULL_FAILED))
        return add_jitter(MAX_REST_S * 1000);
    return delay_ms;
}

static gboolean
on_tag_timer(gpointer data)
{
    Service *service = data;
    service->tag_timer = 0;
    service->due = service->tags_due = TRUE;
    advance(service);
    return G_SOURCE_REMOVE;
}

/* Not under a controller, which could not keep all of a pool's nodes from following a tag at once. */
static void
plan_tag_look_up(Service *service)
{
    guint interval_s = service->source->settings->tag_interval_s;

    if (service->cluster == NULL && service->tag_timer == 0 && interval_s > 0 &&
        g_hash_table_size(service->state->tags) > 0)
        service->tag_timer = g_timeout_add(add_jitter(interval_s * 1000), on_tag_timer, service);
}

/* A pass in the middle of a drain does not put its deadline off. */
static guint
limit_drain_ms(Service *service)
{
    gint64 now = g_get_monotonic_time();
    if (service->drain_began_us == 0)
        service->drain_began_us = now;

    gint64 spent_ms = (now - service->drain_began_us) / G_TIME_SPAN_MILLISECOND;
    return MAX((gint64)service->source->settings->drain_timeout_s * 1000 - spent_ms, 1);
}

static void
plan_next_pass(Service *service)
{
    const McaState *state = service->state;
    guint delay_ms = 0;

    if (!awaits_drain(service))
        service->drain_began_us = 0;
    if (state->going_down)
        delay_ms = service->source->settings->reboot_timeout_s * 1000;
    else if (!mca_findings_ok(state->findings))
        delay_ms = choose_retry_delay_ms(service);
    else if (awaits_drain(service))
        delay_ms = limit_drain_ms(service);
    else
        service->failures = 0;

    if (delay_ms > 0 && service->timer == 0)
        service->timer = g_timeout_add(delay_ms, on_timer, service);
}

/* A pass that died, or could not begin, knows no more than its problem. The update stands where it stood. */
static void
carry_over(McaState *state, McaDisk *disk)
{
    if (state->target_key != NULL || state->desired.config != NULL || mca_findings_ok(state->findings))
        return;

    g_autoptr(McaState) before = mca_state_load(disk, NULL);
    if (before == NULL)
        return;
    mca_identity_set(&state->current, &before->current);
    mca_identity_set(&state->desired, &before->desired);
    state->drain = before->drain;
}

/* A commit is left to finish. It is short, and undoing it would take as long. */
static void
stop_worker_if_safe(Service *service)
{
    const McaState *state = service->state;

    if (service->stopping && service->worker != NULL &&
        (state == NULL || state->phase < MCA_PHASE_DRAIN || state->waiting_for != NULL))
        mca_worker_kill(service->worker);
}

static void
on_state(McaState *state, gboolean last, gpointer data)
{
    Service *service = data;
    g_autoptr(McaState) before = service->state;

    if (last)
        service->worker = NULL;
    else if (state->phase >= MCA_PHASE_PREPARE)
        service->costly = TRUE;
    /* That we killed it is no news. */
    gboolean killed = last && service->stopping && !mca_findings_ok(state->findings);
    if (killed && before != NULL) {
        mca_state_free(state);
        service->state = g_steal_pointer(&before);
    } else {
        carry_over(state, service->source->host->disk);
        service->state = state;
        if (service->cluster != NULL)
            mca_cluster_take_state(service->cluster, state, last);
        if (!killed)
            mca_announcer_tell(service->announcer, before, state, last);
    }
    if (!last) {
        stop_worker_if_safe(service);
        return;
    }
    /* What an update wrote and took back is no drift, and must not cut the wait for its next try short. */
    if (service->costly && !mca_findings_ok(service->state->findings)) {
        mca_watch_dismiss(service->drift_watch);
        service->drifted = FALSE;
    } else if (service->costly && service->source->host->root != NULL) {
        /* The pass may have made another deployment the host's, where nothing was watching. */
        service->drifted = TRUE;
    }
    if (service->costly)
        mca_certificate_sync_check(service->certificates);
    plan_next_pass(service);
    mca_alarm_set(service->alarm, &service->state->wait);
    plan_tag_look_up(service);
    mca_pinner_follow(service->pinner);
    /* The next pass may be days away, and the allocator would keep what this one's configs and reports took.
     */
    malloc_trim(0);
    advance(service);
}

/* Under --root, a pass may have made another deployment the host's. */
static void
renew_watches(Service *service)
{
    McaHost *host = service->source->host;
    g_autoptr(GError) error = NULL;

    mca_watch_clear(service->watch);
    mca_watch_clear(service->drift_watch);
    if ((host->root != NULL && !mca_host_pretend_boot(host, &error)) ||
        !mca_watch_add(service->watch, host->disk, MCA_STATE_DIR "/" MCA_FILE_PAUSED, &error) ||
        !mca_watch_add(service->watch, host->disk, MCA_STATE_DIR "/" MCA_FILE_RETRY, &error) ||
        !mca_watch_add(service->watch, host->disk, MCA_STATE_DIR "/" MCA_FILE_ROLLBACK, &error) ||
        (service->cluster == NULL && !mca_manifest_files_watch(service->source, service->watch, &error)) ||
        !mca_drift_watch(service->drift_watch, host->disk, &error))
        g_warning("%s; changes may go unnoticed until `systemctl reload mcagent`", error->message);
}

/* With no cluster there is nobody to drain, and the stop before the commit only lets the source be read
 * again. */
static gboolean
is_drained(const Service *service)
{
    return awaits_drain(service) && (service->cluster == NULL || (mca_cluster_is_drained(service->cluster) &&
                                                                  mca_cluster_is_reported(service->cluster)));
}

static void
start_pass(Service *service)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GError) drain_error = g_steal_pointer(&service->drain_error);
    const McaClusterTarget *target =
        service->cluster != NULL ? mca_cluster_get_target(service->cluster) : NULL;
    char *under_way = service->state != NULL ? service->state->desired.config : NULL;
    const McaClusterTarget given_up = {under_way, .error = drain_error};
    const McaOrder order = {
        .finish_only = service->cluster != NULL && target == NULL && drain_error == NULL,
        .target = drain_error != NULL ? &given_up : target,
        .drained_for = is_drained(service) ? under_way : NULL,
        .needs_slot = mca_source_is_self_rollout(service->source),
        .slot_for = service->cluster != NULL ? mca_cluster_begin_pass(service->cluster) : NULL,
        .drift = service->once                             ? MCA_DRIFT_REPAIR
                 : service->source->settings->repair_drift ? MCA_DRIFT_REPAIR_IN_PLACE
                                                           : MCA_DRIFT_REPORT,
        .look_up_tags = service->tags_due,
    };

    service->tags_due &= order.finish_only;
    service->due = service->drifted = service->costly = FALSE;
    service->answered = !order.finish_only;
    g_clear_handle_id(&service->timer, g_source_remove);
    renew_watches(service);
    service->worker = mca_worker_start(service->arguments, &order, on_state, service, &error);
    if (service->worker == NULL)
        on_state(mca_state_new_failed(error), TRUE, service);
}

static gboolean
on_last_report_timeout(gpointer data)
{
    Service *service = data;
    service->timer = 0;
    mca_findings_refuse(
        service->state->findings, MCA_ERROR_CLUSTER_UNAVAILABLE,
        "the result could not be reported, or the controller did not uncordon the node; run this again");
    g_main_loop_quit(service->loop);
    return G_SOURCE_REMOVE;
}

static void
end_when_reported(Service *service)
{
    if (service->cluster == NULL || service->state->going_down || mca_cluster_is_reported(service->cluster)) {
        g_main_loop_quit(service->loop);
    } else if (!service->stopping) {
        service->stopping = TRUE;
        g_clear_handle_id(&service->timer, g_source_remove);
        service->timer = g_timeout_add_seconds(LAST_REPORT_TIMEOUT_S, on_last_report_timeout, service);
    }
}

static void
advance(Service *service)
{
    if (service->worker != NULL)
        return;
    if (service->once && service->answered && !awaits_drain(service) && !awaits_cluster(service)) {
        end_when_reported(service);
        return;
    }
    if (service->stopping) {
        g_main_loop_quit(service->loop);
        return;
    }
    if (service->state != NULL && service->state->going_down)
        return;

    /* Manifests are not read while they are being written. The end of the quiet period leads here again. */
    gboolean known = service->cluster != NULL ? mca_cluster_get_target(service->cluster) != NULL
                                              : !mca_watch_is_settling(service->watch);
    gboolean may_start = known || service->cluster != NULL;
    gboolean due = service->due ||
                   (service->drifted && (service->state == NULL || service->state->phase == MCA_PHASE_IDLE));
    if ((due && may_start) || (known && is_drained(service)))
        start_pass(service);
    else if (service->source->host->root != NULL)
        renew_watches(service);
}

static void
on_change(gpointer data)
{
    Service *service = data;
    service->due = TRUE;
    advance(service);
}

static void
on_drift(gpointer data)
{
    Service *service = data;
    service->drifted = TRUE;
    advance(service);
}

static void
on_cluster_event(McaClusterEvent event, gpointer data)
{
    Service *service = data;

    if (event == MCA_CLUSTER_TARGET_CHANGED) {
        /* While the new target is being fetched, a pass with nothing to finish would only be in its way. */
        service->due |= mca_cluster_get_target(service->cluster) != NULL || !is_at_rest(service);
        service->failures = 0;
    }
    mca_announcer_follow_cluster(service->announcer, service->state);
    mca_pinner_follow(service->pinner);
    advance(service);
}

static gboolean
on_reload(gpointer data)
{
    Service *service = data;
    service->tags_due = TRUE;
    mca_certificate_sync_check(service->certificates);
    on_change(service);
    return G_SOURCE_CONTINUE;
}

static gboolean
on_stop(gpointer data)
{
    Service *service = data;

    sd_notify(0, "STOPPING=1");
    service->stopping = TRUE;
    service->once = FALSE;
    stop_worker_if_safe(service);
    advance(service);
    return G_SOURCE_CONTINUE;
}

static gboolean
feed_watchdog(gpointer unused)
{
    sd_notify(0, "WATCHDOG=1");
    return G_SOURCE_CONTINUE;
}

static void
run_loop(Service *service)
{
    uint64_t watchdog_us;
    guint sources[] = {
        g_unix_signal_add(SIGTERM, on_stop, service),
        g_unix_signal_add(SIGINT, on_stop, service),
        g_unix_signal_add(SIGHUP, on_reload, service),
        sd_watchdog_enabled(FALSE, &watchdog_us) > 0 ? g_timeout_add(watchdog_us / 2000, feed_watchdog, NULL)
                                                     : 0,
    };

    /* The first pass does not wait for the cluster: an update is verified, or taken back, with the API down.
     */
    sd_notify(0, "READY=1");
    on_change(service);
    g_main_loop_run(service->loop);
    mca_announcer_flush(service->announcer);

    g_clear_handle_id(&service->timer, g_source_remove);
    g_clear_handle_id(&service->tag_timer, g_source_remove);
    for (gsize i = 0; i < G_N_ELEMENTS(sources); i++)
        g_clear_handle_id(&sources[i], g_source_remove);
}

McaState *
mca_service_run(const McaSource *source, const char *const *arguments, gboolean once, GError **error)
{
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    Service service = {source, arguments, once, loop};

    g_autoptr(McaCluster) cluster = NULL;
    if (mca_source_is_cluster(source) &&
        (cluster = mca_source_connect(source, on_cluster_event, &service, error)) == NULL)
        return NULL;
    g_auto(McaFd) lock = mca_state_dir_lock(source->host->disk, MCA_FILE_SERVICE_LOCK, error);
    guint quiet_ms = source->settings->quiet_period_ms;
    g_autoptr(McaWatch) watch = lock >= 0 ? mca_watch_new(quiet_ms, 0, on_change, &service, error) : NULL;
    g_autoptr(McaWatch) drift_watch =
        watch != NULL ? mca_watch_new(quiet_ms, DRIFT_PATIENCE * quiet_ms, on_drift, &service, error) : NULL;
    g_autoptr(McaAlarm) alarm = drift_watch != NULL ? mca_alarm_new(on_change, &service, error) : NULL;
    if (alarm == NULL)
        return NULL;

    g_autoptr(McaAnnouncer) announcer = mca_announcer_new(source, cluster, once);
    g_autoptr(McaCertificateSync) certificates =
        cluster != NULL && !once && !mca_source_is_self_rollout(source)
            ? mca_certificate_sync_new(mca_cluster_get_api(cluster), mca_cluster_get_reporter(cluster),
                                       source->host->root)
            : NULL;
    g_autoptr(McaPinner) pinner = once ? NULL : mca_pinner_new(source, arguments, cluster, announcer);
    service.pinner = pinner;
    service.announcer = announcer;
    service.cluster = cluster;
    service.certificates = certificates;
    service.watch = watch;
    service.drift_watch = drift_watch;
    service.alarm = alarm;
    service.tags_due = once || cluster == NULL;
    run_loop(&service);
    g_clear_error(&service.drain_error);
    return service.state;
}
