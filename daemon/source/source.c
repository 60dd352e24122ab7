#include "daemon/source/source.h"
#include "daemon/host/locate.h"

#include "common/limits.h"
#include "common/paths.h"
#include "daemon/kube/streams.h"
#include "daemon/source/additions.h"
#include "daemon/source/cluster-objects.h"
#include "daemon/source/policy.h"
#include "daemon/source/rendering.h"
#include "daemon/source/scan.h"
#include "daemon/source/skew.h"
#include "daemon/source/steady.h"
#include "policy/installed.h"
#include "policy/pinned-images.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_IDLE_STAGING_S 600
#define DEFAULT_HEALTH_TIMEOUT_S 600

gboolean
mca_source_is_cluster(const McaSource *source)
{
    return source->from == NULL && (source->kubeconfig != NULL || source->settings->kubeconfig != NULL);
}

gboolean
mca_source_is_self_rollout(const McaSource *source)
{
    return mca_source_is_cluster(source) && source->settings->self_rollout;
}

typedef struct {
    McaManifests *manifests;
    McaFindings *findings;
    guint files;
} Reading;

static gboolean
read_from_tree(McaTree *tree, const char *shown, const char *resolved, gpointer data, GError **error)
{
    Reading *reading = data;
    /* No refusal, since its translation may lie in another directory. */
    if (g_str_has_suffix(shown, MCA_BUTANE_SUFFIX)) {
        mca_findings_warn(
            reading->findings,
            "%s:1: skipped; this is a Butane file; run it through butane, and put the result beside it",
            shown);
        return TRUE;
    }

    g_autoptr(McaInode) file = mca_tree_lookup(tree, resolved, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return FALSE;
    if (file->contents == NULL)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "%s went away while it was read; try again",
                        shown);

    mca_manifests_add(reading->manifests, file->contents, shown, reading->findings);
    reading->files++;
    return TRUE;
}

static char *
make_absolute(const char *path)
{
    g_autofree char *here = g_get_current_dir();
    return g_build_filename(g_path_is_absolute(path) ? "/" : here, path, NULL);
}

/* An option may also name a pipe, which no tree can read. */
static gboolean
read_option(Reading *reading, const char *option, const char *path, GError **error)
{
    gboolean standard_input = g_str_equal(path, "-");

    if (!standard_input && g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_autofree char *absolute = make_absolute(path);
        g_autoptr(McaDisk) here = mca_disk_open("/", NULL, error);
        return here != NULL && mca_scan(&here->tree, absolute, path, read_from_tree, reading, error);
    }

    g_auto(McaFd) fd = standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                      : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    g_autoptr(GBytes) bytes = fd >= 0 ? mca_fd_read_all(fd, MCA_MAX_MANIFEST_BYTES) : NULL;
    if (bytes == NULL && errno == EFBIG)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "%s is larger than %zu MiB; split it", path,
                        MCA_MAX_MANIFEST_BYTES / MCA_MIB);
    if (bytes == NULL)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE,
                        "%s %s: %s; name a manifest file or a directory of them", option, path,
                        g_strerror(errno));

    mca_manifests_add(reading->manifests, bytes, standard_input ? "stdin" : path, reading->findings);
    reading->files++;
    return TRUE;
}

void
mca_source_read_option(const char *option, const char *path, McaManifests *manifests, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    Reading reading = {manifests, findings};

    if (!read_option(&reading, option, path, &error))
        mca_findings_add_error(findings, error);
    else if (reading.files == 0)
        mca_findings_refuse(findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "%s %s has no manifest (.yaml, .yml, .json or .ign); name another place", option,
                            path);
}

static const char *const *
get_paths(const McaSource *source)
{
    return source->from != NULL ? source->from : (const char *const *)source->settings->from;
}

static gboolean
read_path(const McaSource *source, Reading *reading, const char *path, gboolean may_be_missing,
          GError **error)
{
    if (source->from == NULL)
        return mca_scan(&source->host->disk->tree, path, path, read_from_tree, reading, error);
    return (may_be_missing && !g_file_test(path, G_FILE_TEST_EXISTS)) ||
           read_option(reading, "--from", path, error);
}

McaManifests *
mca_source_load_manifests(const McaSource *source, gboolean may_be_empty, McaFindings *findings)
{
    g_autoptr(McaManifests) manifests = mca_manifests_new();
    Reading reading = {manifests, findings};
    const char *empty = NULL;

    for (const char *const *path = get_paths(source); *path != NULL; path++) {
        g_autoptr(GError) error = NULL;
        guint before = reading.files;
        if (!read_path(source, &reading, *path, may_be_empty, &error))
            mca_findings_add_error(findings, error);
        else if (reading.files == before)
            empty = *path;
    }

    /* One empty directory among several is likely an unmounted one, and must not remove what it wrote either.
     */
    if (empty != NULL && (reading.files > 0 || !may_be_empty))
        mca_findings_refuse(
            findings, MCA_ERROR_SOURCE_UNAVAILABLE,
            "there is no manifest (.yaml, .yml, .json or .ign) in %s, so nothing is changed; put one there, "
            "or name another place with --from",
            empty);
    return reading.files > 0 ? g_steal_pointer(&manifests) : NULL;
}

McaRequest *
mca_source_read_manifests(const McaSource *source, gboolean may_be_empty)
{
    McaRequest *request = mca_request_new();
    g_autoptr(McaManifests) manifests =
        mca_steady_load(source, may_be_empty || (source->with != NULL && source->from == NULL), request);
    if (manifests == NULL && source->with != NULL)
        manifests = mca_manifests_new();
    if (manifests == NULL)
        return request;

    mca_additions_add(source, manifests, request->findings);
    mca_rendering_fill(request, source, manifests);
    if (!mca_source_is_cluster(source))
        request->pins = mca_pinned_sets_read(manifests, (const char *const[]){source->settings->pool, NULL},
                                             request->findings);
    return request;
}

gboolean
mca_source_watch_manifests(const McaSource *source, McaWatch *watch, GError **error)
{
    g_autoptr(McaDisk) here = mca_disk_open("/", NULL, error);
    if (here == NULL)
        return FALSE;

    for (const char *const *path = get_paths(source); *path != NULL; path++) {
        g_autofree char *absolute = make_absolute(*path);
        if (!mca_watch_add(watch, source->from != NULL ? here : source->host->disk, absolute, error))
            return FALSE;
    }
    return TRUE;
}

char *
mca_source_locate_kubeconfig(const McaSource *source, GError **error)
{
    return source->kubeconfig != NULL ? g_strdup(source->kubeconfig)
                                      : mca_host_locate(source->host, source->settings->kubeconfig, error);
}

McaManifests *
mca_source_load_cluster_streams(const McaSource *source, McaFindings *findings)
{
    McaManifests *manifests = mca_manifests_new();
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) object = NULL;
    g_autofree char *kubeconfig = mca_source_locate_kubeconfig(source, &error);

    if (kubeconfig != NULL)
        mca_kube_fetch_streams(kubeconfig, &object, &error);
    if (error != NULL)
        mca_findings_warn(findings, "the cluster's OSImageStream was not read: %s", error->message);
    else if (object != NULL)
        mca_manifests_add(manifests, object, "the cluster", findings);
    return manifests;
}

/* The default is the kubelet's own. */
static char *
get_node_name(const McaSource *source)
{
    if (source->settings->node_name != NULL || source->host->root != NULL)
        return g_strdup(source->settings->node_name);
    return g_ascii_strdown(g_get_host_name(), -1);
}

McaEngineOptions
mca_source_get_options(const McaSource *source)
{
    const McaSettings *settings = source->settings;
    McaHealthOptions health = {.timeout_s = settings->health_timeout_s,
                               .units = (const char *const *)settings->health_units,
                               .rollback_on_lost_api = settings->rollback_on_lost_api};

    /* Under --root nothing is starting up, so there is nothing to wait for. */
    if (health.timeout_s == 0 && source->host->root == NULL)
        health.timeout_s = DEFAULT_HEALTH_TIMEOUT_S;
    if (mca_source_is_cluster(source) && (health.node_name = get_node_name(source)) != NULL)
        health.kubeconfig = mca_source_locate_kubeconfig(source, NULL);

    /* Nor are there workloads to spare. */
    guint usual_idle_s = source->host->root == NULL ? DEFAULT_IDLE_STAGING_S : 0;
    McaRestraint restraint = {settings->idle_staging_s >= 0 ? (guint)settings->idle_staging_s : usual_idle_s,
                              settings->pull_kib_per_s};
    return (McaEngineOptions){.health = health,
                              .restraint = restraint,
                              .reboot = settings->reboot,
                              .windows = &settings->windows,
                              .zone = settings->zone};
}

McaCluster *
mca_source_connect(const McaSource *source, McaClusterFunc func, gpointer data, GError **error)
{
    g_autofree char *kubeconfig = mca_source_locate_kubeconfig(source, error);
    if (kubeconfig == NULL)
        return NULL;

    g_autofree char *node_name = get_node_name(source);
    if (node_name == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                                 "under --root this machine's name is not the Node's; pass --node-name"));

    const char *second = source->settings->kubelet_kubeconfig;
    g_autofree char *kubelets = second != NULL ? mca_host_locate(source->host, second, error) : NULL;
    if (second != NULL && kubelets == NULL)
        return NULL;

    const McaSettings *settings = source->settings;
    const McaSelfRollout self = {source->host, settings->quiet_period_ms, settings->election_timeout_s};
    McaCluster *cluster =
        mca_cluster_new(kubeconfig, node_name, settings->self_rollout ? &self : NULL, func, data, error);
    if (cluster != NULL && kubelets != NULL)
        mca_api_set_kubelet_kubeconfig(mca_cluster_get_api(cluster), kubelets);
    return cluster;
}

/* The config that the host has needs no copy in the cluster. */
static McaConfig *
read_from_disk(const McaSource *source, const char *name)
{
    McaTree *tree = &source->host->disk->tree;
    g_autoptr(McaConfig) config = mca_installed_read(tree, mca_installed_locate_current(tree), NULL);

    return config != NULL && g_strcmp0(config->name, name) == 0 ? g_steal_pointer(&config) : NULL;
}

McaRequest *
mca_source_read_cluster_target(const McaSource *source, const McaClusterTarget *target)
{
    if (target->revision != NULL)
        return mca_cluster_objects_take(source, target);

    McaRequest *request = mca_request_new();
    request->name = g_strdup(target->name);

    McaConfig *kept = g_error_matches(target->error, MCA_ERROR, MCA_ERROR_CONFIG_NOT_FOUND)
                          ? read_from_disk(source, target->name)
                          : NULL;
    if (kept != NULL) {
        mca_findings_warn(request->findings,
                          "the cluster has no MachineConfig %s, so the host's own copy is used",
                          target->name);
        mca_request_take_config(request, kept, target->image);
        mca_request_read_cluster_policy(request, target->policy);
        return request;
    }
    if (target->error != NULL) {
        mca_findings_add_error(request->findings, target->error);
        return request;
    }

    g_autofree char *file = g_strconcat("MachineConfig ", target->name, NULL);
    mca_request_take_config(request, mca_config_parse(target->manifest, file, request->findings),
                            target->image);
    mca_request_read_cluster_policy(request, target->policy);
    return request;
}

static void
ignore_event(McaClusterEvent event, gpointer data)
{
}

static McaRequest *
ask_cluster(const McaSource *source)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaCluster) cluster = mca_source_connect(source, ignore_event, NULL, &error);

    while (cluster != NULL && !mca_cluster_is_synced(cluster) && mca_cluster_get_error(cluster) == NULL)
        g_main_context_iteration(NULL, TRUE);
    if (cluster != NULL && mca_cluster_get_target(cluster) != NULL) {
        McaRequest *answer = mca_source_read_cluster_target(source, mca_cluster_get_target(cluster));
        if (source->current == NULL)
            mca_skew_report(source, answer, FALSE);
        mca_additions_merge(source, answer);
        return answer;
    }

    McaRequest *request = mca_request_new();
    const GError *cause = cluster != NULL ? mca_cluster_get_error(cluster) : error;
    if (cause != NULL)
        mca_findings_add_error(request->findings, cause);
    else
        mca_findings_refuse(
            request->findings, MCA_ERROR_SOURCE_UNAVAILABLE,
            "the Node has no desiredConfig annotation, so nothing is changed; put it in a pool");
    return request;
}

McaRequest *
mca_source_read(const McaSource *source)
{
    if (mca_source_is_self_rollout(source))
        return mca_cluster_objects_read(source);
    return mca_source_is_cluster(source) ? ask_cluster(source) : mca_source_read_manifests(source, FALSE);
}

static gboolean
count_file(McaTree *tree, const char *shown, const char *resolved, gpointer count, GError **error)
{
    (*(guint *)count)++;
    return TRUE;
}

static gboolean
is_same_file(McaHost *host, const char *on_host, const char *option)
{
    g_autofree char *own = mca_host_locate(host, on_host, NULL);
    struct stat a, b;
    return own != NULL && stat(own, &a) == 0 && stat(option, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

gboolean
mca_source_check_is_own(const McaSource *source, GError **error)
{
    const McaSettings *settings = source->settings;
    gboolean same = source->from == NULL && source->kubeconfig == NULL;
    guint files = 0;

    if (settings->kubeconfig != NULL) {
        same |= source->kubeconfig != NULL &&
                is_same_file(source->host, settings->kubeconfig, source->kubeconfig);
    } else {
        gboolean matches =
            source->from != NULL && g_strv_length((GStrv)source->from) == g_strv_length(settings->from);
        for (guint i = 0; settings->from[i] != NULL; i++) {
            mca_scan(&source->host->disk->tree, settings->from[i], settings->from[i], count_file, &files,
                     NULL);
            matches = matches && is_same_file(source->host, settings->from[i], source->from[i]);
        }
        same |= matches || files == 0;
    }
    return same || mca_fail(error, MCA_ERROR_SOURCE_CONFLICT,
                            "this host follows %s, and all that the other source lacks would be removed; "
                            "make the change there, or pass --force",
                            settings->kubeconfig != NULL ? "a cluster" : settings->from[0]);
}
