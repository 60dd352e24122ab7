/* Settings: the defaults in /usr, then /etc/mcagent/mcagent.conf, then mcagent.conf.d, then options. */
#pragma once

#include "daemon/host/host.h"
#include "policy/disruption/windows.h"

#define MCA_SETTINGS_DIR "/etc/mcagent"
#define MCA_SETTINGS_FILE MCA_SETTINGS_DIR "/mcagent.conf"

typedef struct {
    GStrv from; /* paths on the managed host */
    char *pool;
    char *kubelet_config;     /* a path on the managed host, or NULL for the usual one */
    char *kubeconfig;         /* a path on the managed host, or NULL */
    char *kubelet_kubeconfig; /* the same, for writes to the Node and Events */
    char *node_name;          /* or NULL */
    gboolean self_rollout;
    guint election_timeout_s;
    McaBackend backend;
    gboolean reboot;
    McaWindows windows;
    GTimeZone *zone; /* NULL if it is unknown */
    gboolean repair_drift;
    guint quiet_period_ms;
    guint drain_timeout_s;
    guint reboot_timeout_s;
    guint boot_timeout_s;
    guint health_timeout_s; /* or 0, if it is not set */
    GStrv health_units;
    char *metrics_address; /* this and the next: NULL for auto, and empty for off */
    char *kubelet_health_url;
    McaChoice rollback_on_lost_api; /* unset: except on the control plane */
    guint pin_reserve_mib;
    int idle_staging_s;   /* or -1, if it is not set */
    guint pull_kib_per_s; /* or 0 for no limit */
    guint tag_interval_s; /* or 0 for never */
} McaSettings;

/* Adds to @findings each fault, with its file and line. */
McaSettings *mca_settings_load(McaTree *host, McaFindings *findings);
void mca_settings_free(McaSettings *settings);

/* Sets one setting by its name in the files, which is also that of its option. */
gboolean mca_settings_set(McaSettings *settings, const char *key, const char *value, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaSettings, mca_settings_free)
