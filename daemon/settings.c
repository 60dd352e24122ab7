#include "daemon/settings.h"

#include "common/collections.h"
#include "common/document/template.h"
#include "common/paths.h"
#include "common/text.h"
#include "daemon/host/time-zone.h"
#include "daemon/metrics/listener.h"

#include <string.h>

#define DEFAULT_SOURCE MCA_SETTINGS_DIR "/manifests.d"
#define DEFAULT_QUIET_PERIOD_MS 1000
#define DEFAULT_ELECTION_TIMEOUT_S 30
#define DEFAULT_DRAIN_TIMEOUT_S 3600
#define DEFAULT_PIN_RESERVE_MIB 16384
#define DEFAULT_TAG_INTERVAL_S 3600
#define DEFAULT_REBOOT_TIMEOUT_S 600
#define DEFAULT_BOOT_TIMEOUT_S 900
#define MIN_PULL_KIB_PER_S 64 /* well above the speed at which a pull counts as stalled */
#define MAX_NUMBER 1000000

void
mca_settings_free(McaSettings *settings)
{
    g_strfreev(settings->from);
    g_strfreev(settings->health_units);
    g_free(settings->pool);
    g_free(settings->kubelet_config);
    g_free(settings->kubeconfig);
    g_free(settings->kubelet_kubeconfig);
    g_free(settings->node_name);
    g_free(settings->metrics_address);
    g_free(settings->kubelet_health_url);
    g_clear_pointer(&settings->zone, g_time_zone_unref);
    g_free(settings);
}

/* The index of @value in @names, or -1. */
static int
choose(const char *value, const char *const *names, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(value, -1);
    int index = mca_names_find(names, lower);
    if (index < 0) {
        g_autofree char *choices = g_strjoinv(", ", (GStrv)names);
        mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "\"%s\" is unknown; choose one of %s", value, choices);
    }
    return index;
}

static gboolean
set_from(McaSettings *settings, const char *value, GError **error)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    g_auto(GStrv) parts = g_strsplit(value, ";", -1);

    for (GStrv part = parts; *part != NULL; part++) {
        if (g_strstrip(*part)[0] == '\0')
            continue;
        if (**part != '/')
            return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s is relative; start it with /", *part);
        g_strv_builder_add(paths, *part);
    }
    g_strfreev(settings->from);
    settings->from = g_strv_builder_end(paths);
    return TRUE;
}

static gboolean
set_name(char **field, const char *value, GError **error)
{
    if (!g_ascii_isalnum(value[0]) || !g_ascii_isalnum(value[strlen(value) - 1]) ||
        value[strspn(value, G_CSET_a_2_z G_CSET_DIGITS "-.")] != '\0')
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "\"%s\" is not a name; use lower-case letters and digits, with - or . between them",
                        value);
    mca_string_set(field, value);
    return TRUE;
}

static gboolean
set_pool(McaSettings *settings, const char *value, GError **error)
{
    return set_name(&settings->pool, value, error);
}

static gboolean
set_kubelet_config(McaSettings *settings, const char *value, GError **error)
{
    if (!mca_path_is_clean(value))
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "not a file's whole path; write one such as /var/lib/kubelet/config.yaml");
    mca_string_set(&settings->kubelet_config, value);
    return TRUE;
}

static gboolean
set_node_name(McaSettings *settings, const char *value, GError **error)
{
    if (value[0] != '\0')
        return set_name(&settings->node_name, value, error);
    g_clear_pointer(&settings->node_name, g_free);
    return TRUE;
}

static gboolean
set_path(char **field, const char *value, GError **error)
{
    if (value[0] != '\0' && value[0] != '/')
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s is relative; start it with /", value);
    mca_string_set(field, value[0] != '\0' ? value : NULL);
    return TRUE;
}

static gboolean
set_kubeconfig(McaSettings *settings, const char *value, GError **error)
{
    return set_path(&settings->kubeconfig, value, error);
}

static gboolean
set_kubelet_kubeconfig(McaSettings *settings, const char *value, GError **error)
{
    return set_path(&settings->kubelet_kubeconfig, value, error);
}

static gboolean
set_rollout(McaSettings *settings, const char *value, GError **error)
{
    int index = choose(value, (const char *const[]){"controller", "self", NULL}, error);
    if (index >= 0)
        settings->self_rollout = index;
    return index >= 0;
}

static gboolean
set_backend(McaSettings *settings, const char *value, GError **error)
{
    int index = choose(value, (const char *const[]){"auto", "rpm-ostree", "ostree", "none", NULL}, error);
    if (index >= 0)
        settings->backend = index;
    return index >= 0;
}

static gboolean
set_reboot(McaSettings *settings, const char *value, GError **error)
{
    int index = choose(value, (const char *const[]){"no", "yes", "false", "true", "off", "on", NULL}, error);
    if (index >= 0)
        settings->reboot = index % 2;
    return index >= 0;
}

static gboolean
set_windows(McaSettings *settings, const char *value, GError **error)
{
    return mca_windows_parse(&settings->windows, value, error);
}

static gboolean
set_zone(McaSettings *settings, const char *value, GError **error)
{
    g_clear_pointer(&settings->zone, g_time_zone_unref);
    settings->zone = mca_time_zone_load(value, error);
    return settings->zone != NULL;
}

static gboolean
set_drift(McaSettings *settings, const char *value, GError **error)
{
    int index = choose(value, (const char *const[]){"report", "repair", NULL}, error);
    if (index >= 0)
        settings->repair_drift = index;
    return index >= 0;
}

static gboolean
set_number(guint *field, const char *value, GError **error)
{
    guint64 number;
    if (!g_ascii_string_to_unsigned(value, 10, 1, MAX_NUMBER, &number, NULL))
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "\"%s\" is not a whole number from 1 to %d; write one, in digits alone", value,
                        MAX_NUMBER);
    *field = number;
    return TRUE;
}

static gboolean
set_quiet_period(McaSettings *settings, const char *value, GError **error)
{
    return set_number(&settings->quiet_period_ms, value, error);
}

static gboolean
set_election_timeout(McaSettings *settings, const char *value, GError **error)
{
    return set_number(&settings->election_timeout_s, value, error);
}

static gboolean
set_drain_timeout(McaSettings *settings, const char *value, GError **error)
{
    return set_number(&settings->drain_timeout_s, value, error);
}

static gboolean
set_pin_reserve(McaSettings *settings, const char *value, GError **error)
{
    return set_number(&settings->pin_reserve_mib, value, error);
}

static gboolean
set_tag_interval(McaSettings *settings, const char *value, GError **error)
{
    if (!g_str_equal(value, "0"))
        return set_number(&settings->tag_interval_s, value, error);
    settings->tag_interval_s = 0;
    return TRUE;
}

static gboolean
set_idle_staging(McaSettings *settings, const char *value, GError **error)
{
    guint seconds = 0;
    if (!g_str_equal(value, "0") && !set_number(&seconds, value, error))
        return FALSE;
    settings->idle_staging_s = (int)seconds;
    return TRUE;
}

static gboolean
set_pull_limit(McaSettings *settings, const char *value, GError **error)
{
    guint64 limit = 0;
    if (!g_str_equal(value, "0") &&
        !g_ascii_string_to_unsigned(value, 10, MIN_PULL_KIB_PER_S, MAX_NUMBER, &limit, NULL))
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "\"%s\" is not a whole number from %d to %d; write one, or 0 for no limit", value,
                        MIN_PULL_KIB_PER_S, MAX_NUMBER);
    settings->pull_kib_per_s = limit;
    return TRUE;
}

static gboolean
set_reboot_timeout(McaSettings *settings, const char *value, GError **error)
{
    return set_number(&settings->reboot_timeout_s, value, error);
}

static gboolean
set_boot_timeout(McaSettings *settings, const char *value, GError **error)
{
    return set_number(&settings->boot_timeout_s, value, error);
}

static gboolean
set_health_timeout(McaSettings *settings, const char *value, GError **error)
{
    return set_number(&settings->health_timeout_s, value, error);
}

static gboolean
set_health_units(McaSettings *settings, const char *value, GError **error)
{
    g_autoptr(GStrvBuilder) units = g_strv_builder_new();
    g_auto(GStrv) parts = g_strsplit_set(value, "; \t", -1);

    for (GStrv part = parts; *part != NULL; part++) {
        if (**part == '\0')
            continue;
        if (!g_regex_match_simple("\\A[\\w:.\\\\-]+(@[\\w:.@\\\\-]+)?\\.[a-z]+\\z", *part, G_REGEX_RAW, 0))
            return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                            "\"%s\" is not a unit; write its whole name, such as crio.service", *part);
        g_strv_builder_add(units, *part);
    }
    g_strfreev(settings->health_units);
    settings->health_units = g_strv_builder_end(units);
    return TRUE;
}

static gboolean
set_rollback_on_lost_api(McaSettings *settings, const char *value, GError **error)
{
    int index = choose(value, (const char *const[]){"auto", "no", "yes", NULL}, error);
    if (index >= 0)
        settings->rollback_on_lost_api = index;
    return index >= 0;
}

/* Returns whether @value is auto or off, and then sets @field to NULL or to "". */
static gboolean
set_auto_or_off(char **field, const char *value)
{
    if (!g_str_equal(value, "auto") && !g_str_equal(value, "off"))
        return FALSE;
    mca_string_set(field, g_str_equal(value, "off") ? "" : NULL);
    return TRUE;
}

static gboolean
set_metrics_address(McaSettings *settings, const char *value, GError **error)
{
    if (set_auto_or_off(&settings->metrics_address, value))
        return TRUE;
    g_autoptr(GSocketAddress) address = mca_listener_parse_address(value, error);
    if (address != NULL)
        mca_string_set(&settings->metrics_address, value);
    return address != NULL;
}

static gboolean
set_kubelet_health_url(McaSettings *settings, const char *value, GError **error)
{
    if (set_auto_or_off(&settings->kubelet_health_url, value))
        return TRUE;
    if (!g_regex_match_simple("\\Ahttps?://[^/@\\s]+(/\\S*)?\\z", value, G_REGEX_RAW, 0))
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "not an HTTP URL without a user; write one like http://127.0.0.1:10248/healthz, or "
                        "auto, or off");
    mca_string_set(&settings->kubelet_health_url, value);
    return TRUE;
}

static const struct {
    const char *key;
    gboolean (*set)(McaSettings *settings, const char *value, GError **error);
} keys[] = {
    {"from", set_from},
    {"pool", set_pool},
    {"kubelet-config", set_kubelet_config},
    {"kubeconfig", set_kubeconfig},
    {"kubelet-kubeconfig", set_kubelet_kubeconfig},
    {"node-name", set_node_name},
    {"rollout", set_rollout},
    {"election-timeout-s", set_election_timeout},
    {"os-backend", set_backend},
    {"reboot", set_reboot},
    {"reboot-windows", set_windows},
    {"time-zone", set_zone},
    {"drift", set_drift},
    {"quiet-period-ms", set_quiet_period},
    {"drain-timeout-s", set_drain_timeout},
    {"tag-interval-s", set_tag_interval},
    {"idle-staging-s", set_idle_staging},
    {"pull-limit-kib-per-s", set_pull_limit},
    {"pin-reserve-mib", set_pin_reserve},
    {"reboot-timeout-s", set_reboot_timeout},
    {"boot-timeout-s", set_boot_timeout},
    {"health-timeout-s", set_health_timeout},
    {"health-units", set_health_units},
    {"metrics-address", set_metrics_address},
    {"kubelet-health-url", set_kubelet_health_url},
    {"rollback-on-lost-api", set_rollback_on_lost_api},
};

static int
find_key(const char *key)
{
    for (int i = 0; i < (int)G_N_ELEMENTS(keys); i++)
        if (g_str_equal(keys[i].key, key))
            return i;
    return -1;
}

gboolean
mca_settings_set(McaSettings *settings, const char *key, const char *value, GError **error)
{
    return keys[find_key(key)].set(settings, value, error) || mca_prefix_error(error, "%s", key);
}

static char *
strip_comment(char *line)
{
    for (char *mark = line; (mark = strchr(mark, '#')) != NULL; mark++)
        if (mark == line || g_ascii_isspace(mark[-1])) {
            *mark = '\0';
            break;
        }
    return g_strstrip(line);
}

static char *
strip_quotes(char *value)
{
    gsize length = strlen(g_strstrip(value));
    if (length < 2 || (value[0] != '"' && value[0] != '\'') || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

/* GKeyFile keeps no line numbers, and a message without one is half a message. @seen has the file's keys so
 * far. */
static void
read_line(McaSettings *settings, char *line, const char *place, GHashTable *seen, McaFindings *findings)
{
    if (line[0] == '\0' || line[0] == ';' || g_str_equal(line, "[mcagent]"))
        return;
    if (mca_template_is_unfilled(line) || g_str_has_prefix(line, "{%")) {
        mca_findings_refuse(findings, MCA_ERROR_INVALID_SETTINGS, "%s: this line " MCA_TEMPLATE_FAULT, place);
        return;
    }

    char *equals = strchr(line, '=');
    if (equals == NULL) {
        mca_findings_refuse(findings, MCA_ERROR_INVALID_SETTINGS,
                            "%s: not a setting; write key=value, under [mcagent]", place);
        return;
    }

    g_autoptr(GError) error = NULL;
    *equals = '\0';
    /* A newer release's key must not stop the older agent that a rollback brings back. */
    if (find_key(g_strstrip(line)) < 0)
        mca_findings_warn(findings, "%s: unknown setting %s is ignored; check its spelling", place, line);
    else if (!mca_settings_set(settings, line, strip_quotes(equals + 1), &error))
        mca_findings_refuse(findings, MCA_ERROR_INVALID_SETTINGS, "%s: %s", place, error->message);
    else if (!g_hash_table_add(seen, line))
        mca_findings_warn(findings, "%s: %s is repeated, and only the last counts; keep one", place, line);
}

/* Settings that are only out of reach must not give way to the defaults, which may reboot. */
static void
check_link(McaTree *host, const char *path, McaFindings *findings)
{
    g_autofree char *place = mca_tree_resolve(host, path, MCA_RESOLVE_PARENTS, NULL);
    g_autoptr(McaInode) link = place != NULL ? mca_tree_lookup(host, place, MCA_LOOKUP_METADATA, NULL) : NULL;
    if (link == NULL || link->type != MCA_INODE_SYMLINK)
        return;

    g_autoptr(GError) error = NULL;
    g_autofree char *resolved = mca_tree_resolve(host, path, MCA_RESOLVE_ALL, &error);
    if (g_error_matches(error, MCA_ERROR, MCA_ERROR_PATH_CONFLICT))
        mca_findings_refuse(findings, MCA_ERROR_INVALID_SETTINGS, "%s: %s", path, error->message);
    if (resolved == NULL || g_str_equal(resolved, "/dev/null"))
        return;

    g_autoptr(McaInode) target = mca_tree_lookup(host, resolved, MCA_LOOKUP_METADATA, NULL);
    if (target != NULL && target->type == MCA_INODE_ABSENT)
        mca_findings_refuse(findings, MCA_ERROR_INVALID_SETTINGS,
                            "%s: this link leads to %s, which is missing; repair or remove it", path,
                            resolved);
}

static void
read_file(McaSettings *settings, McaTree *host, const char *path, McaFindings *findings)
{
    check_link(host, path, findings);

    g_autoptr(GError) error = NULL;
    g_autoptr(McaInode) file = mca_tree_follow(host, path, MCA_LOOKUP_CONTENTS, &error);
    if (file == NULL)
        mca_findings_add_error(findings, error);
    if (file == NULL || file->contents == NULL)
        return;

    g_autofree char *text = mca_text_decode(file->contents, &error);
    if (text == NULL) {
        mca_findings_refuse(findings, MCA_ERROR_INVALID_SETTINGS, "%s:%s", path, error->message);
        return;
    }

    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; lines[i] != NULL; i++) {
        g_autofree char *place = g_strdup_printf("%s:%u", path, i + 1);
        read_line(settings, strip_comment(lines[i]), place, seen, findings);
    }
}

McaSettings *
mca_settings_load(McaTree *host, McaFindings *findings)
{
    McaSettings *settings = g_new(McaSettings, 1);
    *settings = (McaSettings){
        g_strsplit(DEFAULT_SOURCE, ";", -1),
        g_strdup("worker"),
        .reboot = TRUE,
        .zone = g_time_zone_new_utc(),
        .quiet_period_ms = DEFAULT_QUIET_PERIOD_MS,
        .election_timeout_s = DEFAULT_ELECTION_TIMEOUT_S,
        .drain_timeout_s = DEFAULT_DRAIN_TIMEOUT_S,
        .tag_interval_s = DEFAULT_TAG_INTERVAL_S,
        .idle_staging_s = -1,
        .pin_reserve_mib = DEFAULT_PIN_RESERVE_MIB,
        .reboot_timeout_s = DEFAULT_REBOOT_TIMEOUT_S,
        .boot_timeout_s = DEFAULT_BOOT_TIMEOUT_S,
        .health_units = g_new0(char *, 1),
    };

    read_file(settings, host, MCA_DEFAULTS_DIR "/mcagent.conf", findings);
    check_link(host, MCA_SETTINGS_DIR, findings);
    read_file(settings, host, MCA_SETTINGS_FILE, findings);
    check_link(host, MCA_SETTINGS_FILE ".d", findings);

    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) names = mca_tree_list_following(host, MCA_SETTINGS_FILE ".d", &error);
    if (names == NULL) {
        mca_findings_add_error(findings, error);
        return settings;
    }
    MCA_FOREACH (const char, name, names) {
        g_autofree char *path = g_strconcat(MCA_SETTINGS_FILE ".d/", name, NULL);
        g_autofree char *lower = g_ascii_strdown(name, -1);
        if (name[0] != '.' && g_str_has_suffix(lower, ".conf"))
            read_file(settings, host, path, findings);
    }
    return settings;
}
