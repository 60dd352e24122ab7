/* The metrics: what is counted, and the page in Prometheus's text format. See docs/monitoring.md. */
#pragma once

#include "common/update/totals.h"
#include "policy/report/standing.h"

/* It starts as zeros. Times are Unix times, in seconds. */
typedef struct {
    /* The caller's to set; the strings are freed with it. */
    char *os; /* os-release's ID, or NULL */
    char *os_version;
    char *node_name; /* or NULL */
    guint unsupported_packages;
    gboolean asks_kubelet;
    McaTotals totals;
    guint64 pulled_bytes;
    guint64 pull_bytes;

    McaPhase phase;
    char *state; /* NULL until the first standing */
    char *reason;
    char *config;
    gint64 state_since;
    gint64 drift_since;
    guint pivot_errors;
    guint failed_reboots;
    gboolean going_down;
    guint kubelet_failures;
    gint64 kubelet_failed_at; /* on the monotonic clock */
} McaMeters;

/* @last is set if a pass ends with @standing. */
void mca_meters_note(McaMeters *meters, const McaStanding *standing, gboolean last, gint64 now);

/* However often the kubelet is asked, failures count about twice a minute, which is what alerts assume. */
void mca_meters_note_kubelet(McaMeters *meters, gboolean healthy, gint64 monotonic_s);

char *mca_meters_print(const McaMeters *meters, gint64 now);
void mca_meters_clear(McaMeters *meters);
