#include "policy/report/meters.h"

#include "common/collections.h"
#include "common/text.h"

#define MAX_LABEL_BYTES 512
#define KUBELET_PERIOD_S 25 /* a little under a scraper's usual 30, so that each of its visits counts */

static gboolean
has_pivot_problem(const McaStanding *standing)
{
    return mca_standing_find_pull_problem(standing) != NULL ||
           mca_findings_have(standing->findings, MCA_ERROR_IMAGE_NOT_BOOTABLE) ||
           mca_findings_have(standing->findings, MCA_ERROR_STAGING_FAILED);
}

static char *
describe_config(const McaStanding *standing)
{
    if (standing->reason != NULL || standing->current_config == NULL)
        return NULL;
    if (standing->current_layered_image == NULL)
        return g_strdup_printf("MachineConfig: %s", standing->current_config);
    return g_strdup_printf("MachineConfig: %s / Image: %s", standing->current_config,
                           standing->current_layered_image);
}

void
mca_meters_note(McaMeters *meters, const McaStanding *standing, gboolean last, gint64 now)
{
    g_autofree char *config = describe_config(standing);

    if (g_strcmp0(meters->state, standing->state) != 0 || g_strcmp0(meters->reason, standing->reason) != 0 ||
        g_strcmp0(meters->config, config) != 0)
        meters->state_since = now;
    mca_string_set(&meters->state, standing->state);
    mca_string_set(&meters->reason, standing->reason);
    mca_string_set(&meters->config, config);
    meters->phase = standing->phase;

    if (!mca_findings_have(standing->findings, MCA_ERROR_CONFIG_DRIFT))
        meters->drift_since = 0;
    else if (meters->drift_since == 0)
        meters->drift_since = now;

    /* That this process lives to see another pass shows that the reboot did not come. */
    if (meters->going_down || (last && mca_findings_have(standing->findings, MCA_ERROR_REBOOT_FAILED)))
        meters->failed_reboots++;
    meters->going_down = standing->going_down;
    if (last)
        meters->pivot_errors = has_pivot_problem(standing) ? meters->pivot_errors + 1 : 0;
}

void
mca_meters_note_kubelet(McaMeters *meters, gboolean healthy, gint64 monotonic_s)
{
    if (healthy) {
        meters->kubelet_failures = 0;
    } else if (meters->kubelet_failures == 0 || monotonic_s - meters->kubelet_failed_at >= KUBELET_PERIOD_S) {
        meters->kubelet_failures++;
        meters->kubelet_failed_at = monotonic_s;
    }
}

static void
begin_family(GString *page, const char *name, const char *type, const char *help)
{
    g_string_append_printf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* @labels are names and values in turn, up to a NULL name. */
static void
add_sample(GString *page, const char *name, const char *const *labels, double value)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];

    g_string_append(page, name);
    for (const char *const *label = labels; label != NULL && label[0] != NULL; label += 2) {
        g_autofree char *text = mca_text_abridge(label[1] != NULL ? label[1] : "", MAX_LABEL_BYTES);
        g_string_append_printf(page, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        for (const char *at = text; *at != '\0'; at++)
            g_string_append_printf(page, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        g_string_append(page, label[2] != NULL ? "\"" : "\"}");
    }
    g_string_append_printf(page, " %s\n", g_ascii_formatd(number, sizeof number, "%.15g", value));
}

static void
add_gauge(GString *page, const char *name, const char *const *labels, double value, const char *help)
{
    begin_family(page, name, "gauge", help);
    add_sample(page, name, labels, value);
}

static void
add_counter(GString *page, const char *name, double value, const char *help)
{
    begin_family(page, name, "counter", help);
    add_sample(page, name, NULL, value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void
add_daemons_metrics(GString *page, const McaMeters *meters)
{
    if (meters->state != NULL) {
        add_gauge(page, "mcd_state", LABELS("state", meters->state, "reason", meters->reason),
                  (double)meters->state_since, "When the node took this state.");
        add_gauge(page, "mcd_update_state", LABELS("config", meters->config, "err", meters->reason),
                  (double)meters->state_since, "The same, by the applied config or the error.");
    }
    if (meters->os != NULL) {
        g_autofree char *os = g_ascii_strup(meters->os, -1);
        add_gauge(page, "mcd_host_os_and_version", LABELS("os", os, "version", meters->os_version), 1,
                  "The booted OS.");
    }
    add_gauge(page, "mcd_config_drift", NULL, (double)meters->drift_since,
              "When the present drift was found; 0 with none.");
    add_gauge(page, "mcd_pivot_errors_total", NULL, meters->pivot_errors,
              "Tries in a row that could not pull or stage the OS.");
    add_counter(page, "mcd_reboots_failed_total", meters->failed_reboots,
                "Reboots that were refused, or did not come.");
    if (meters->asks_kubelet)
        add_gauge(page, "mcd_kubelet_state", NULL, meters->kubelet_failures,
                  "Health requests in a row that the kubelet failed.");
    add_gauge(page, "mcd_local_unsupported_packages", LABELS("node", meters->node_name),
              meters->unsupported_packages, "Packages layered, removed or replaced, but not by a config.");
}

static void
add_own_metrics(GString *page, const McaMeters *meters, gint64 now)
{
    const McaTotals *totals = &meters->totals;
    gint64 outage_s = totals->outage_began_ms > 0 ? MAX(now - totals->outage_began_ms / 1000, 0) : 0;

    begin_family(page, "mcagent_phase", "gauge", "1 for the phase that the host is in.");
    for (McaPhase phase = 0; mca_phase_names[phase] != NULL; phase++)
        add_sample(page, "mcagent_phase", LABELS("phase", mca_phase_names[phase]), phase == meters->phase);
    add_gauge(page, "mcagent_pull_done_bytes", NULL, (double)meters->pulled_bytes,
              "What has arrived of the image that is being pulled.");
    add_gauge(page, "mcagent_pull_size_bytes", NULL, (double)meters->pull_bytes,
              "What must arrive of it in all; 0 with no pull.");
    add_counter(page, "mcagent_updates_total", (double)totals->updates, "Updates that were verified.");
    add_counter(page, "mcagent_rollbacks_total", (double)totals->rollbacks, "Updates that were taken back.");
    add_gauge(page, "mcagent_current_outage_seconds", NULL, (double)outage_s,
              "How long an update has had the node out of service; 0 in service.");
    add_gauge(page, "mcagent_last_outage_seconds", NULL, (double)totals->last_outage_ms / 1000,
              "How long the last outage took, its reboots included.");
    add_counter(page, "mcagent_outage_seconds_total", (double)totals->all_outages_ms / 1000,
                "All outages that have ended.");
}

char *
mca_meters_print(const McaMeters *meters, gint64 now)
{
    GString *page = g_string_new(NULL);
    add_daemons_metrics(page, meters);
    add_own_metrics(page, meters, now);
    return g_string_free(page, FALSE);
}

void
mca_meters_clear(McaMeters *meters)
{
    g_free(meters->os);
    g_free(meters->os_version);
    g_free(meters->node_name);
    g_free(meters->state);
    g_free(meters->reason);
    g_free(meters->config);
}
