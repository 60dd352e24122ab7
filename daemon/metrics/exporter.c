#include "daemon/metrics/exporter.h"

#include "common/collections.h"
#include "common/host/os-release.h"
#include "daemon/metrics/kubelet-probe.h"
#include "daemon/metrics/listener.h"
#include "daemon/os/rpm-ostree/record.h"
#include "policy/report/meters.h"

/* Where OpenShift's proxy and its kubelet are. */
#define DEFAULT_ADDRESS "127.0.0.1:8797"
#define DEFAULT_KUBELET_URL "http://127.0.0.1:10248/healthz"

struct McaExporter {
    McaHost *host;
    char *address;
    McaListener *listener;  /* NULL while the address is taken */
    McaKubeletProbe *probe; /* or NULL */
    McaMeters meters;
};

static void
read_os(McaMeters *meters, McaTree *tree)
{
    g_autofree char *text = mca_tree_read_text(tree, "/usr/lib/os-release", NULL);
    g_autoptr(GHashTable) release = mca_os_release_parse(text != NULL ? text : "");
    const char *version = g_hash_table_lookup(release, "OSTREE_VERSION");

    mca_string_set(&meters->os, g_hash_table_lookup(release, "ID"));
    mca_string_set(&meters->os_version,
                   version != NULL ? version : g_hash_table_lookup(release, "VERSION_ID"));
}

static guint
count_origin_list(GKeyFile *origin, const char *group, const char *key)
{
    g_auto(GStrv) list = g_key_file_get_string_list(origin, group, key, NULL, NULL);
    return list != NULL ? g_strv_length(list) : 0;
}

/* Only a reboot changes them, so this is done once, before the main loop runs. */
static guint
count_unsupported_packages(const McaHost *host)
{
    if (host->var == NULL)
        return 0;

    g_autoptr(McaRpmLayers) ours = NULL;
    g_autoptr(McaDeployments) deployments = mca_deployments_read(host->root, NULL);
    g_autoptr(McaBuild) build =
        deployments != NULL ? mca_rpm_record_read(deployments, deployments->booted, &ours, NULL) : NULL;
    GKeyFile *origin = build != NULL ? ostree_deployment_get_origin(deployments->booted) : NULL;
    if (origin == NULL)
        return 0;

    g_autoptr(McaRpmRequests) requests = mca_rpm_requests_from_origin(origin);
    g_autoptr(GHashTable) layered = mca_rpm_layers_foreign(ours, requests);
    mca_names_remove_all(requests->removals, ours->removals);
    return g_hash_table_size(layered) + g_hash_table_size(requests->removals) +
           count_origin_list(origin, "packages", "requested-local") +
           count_origin_list(origin, "overrides", "replace-local");
}

static void
on_kubelet_answer(gboolean healthy, gpointer data)
{
    McaExporter *exporter = data;
    mca_meters_note_kubelet(&exporter->meters, healthy, g_get_monotonic_time() / G_USEC_PER_SEC);
}

/* Each visit asks the kubelet for the next, so that a host which nobody looks at sleeps. */
static char *
make_page(gpointer data)
{
    McaExporter *exporter = data;

    if (exporter->probe != NULL)
        mca_kubelet_probe_start(exporter->probe);
    return mca_meters_print(&exporter->meters, g_get_real_time() / G_USEC_PER_SEC);
}

/* NULL for off. */
static const char *
resolve(const char *setting, const char *usual, gboolean use_usual)
{
    if (setting == NULL)
        return use_usual ? usual : NULL;
    return setting[0] != '\0' ? setting : NULL;
}

McaExporter *
mca_exporter_new(const McaSource *source, const char *node_name, gboolean under_controller)
{
    gboolean usual = under_controller && source->host->root == NULL;
    const char *address = resolve(source->settings->metrics_address, DEFAULT_ADDRESS, usual);
    const char *url = resolve(source->settings->kubelet_health_url, DEFAULT_KUBELET_URL, usual);
    if (address == NULL)
        return NULL;

    g_autoptr(GError) error = NULL;
    McaExporter *exporter = g_new0(McaExporter, 1);
    exporter->address = g_strdup(address);
    exporter->listener = mca_listener_new(address, make_page, exporter, &error);
    if (exporter->listener == NULL)
        g_warning("no metrics are served at %s (%s); free that address and reload, or change metrics-address "
                  "and restart",
                  address, error->message);

    exporter->host = source->host;
    if (url != NULL)
        exporter->probe = mca_kubelet_probe_new(url, on_kubelet_answer, exporter);
    exporter->meters = (McaMeters){.node_name = g_strdup(node_name),
                                   .unsupported_packages = count_unsupported_packages(source->host),
                                   .asks_kubelet = url != NULL};
    return exporter;
}

void
mca_exporter_free(McaExporter *exporter)
{
    g_clear_pointer(&exporter->listener, mca_listener_free);
    g_free(exporter->address);
    g_clear_pointer(&exporter->probe, mca_kubelet_probe_free);
    mca_meters_clear(&exporter->meters);
    g_free(exporter);
}

void
mca_exporter_note(McaExporter *exporter, const McaState *state, const McaStanding *standing, gboolean last)
{
    McaMeters *meters = &exporter->meters;
    gboolean pulling = state->pull.image != NULL;

    /* machine-config-daemon has the address until it hands the node over. */
    if (last && exporter->listener == NULL &&
        (exporter->listener = mca_listener_new(exporter->address, make_page, exporter, NULL)) != NULL)
        g_message("metrics are served at %s now", exporter->address);
    /* Under --root, a pass may have made another deployment the host's. */
    if (meters->state == NULL || (last && exporter->host->root != NULL))
        read_os(meters, &exporter->host->disk->tree);
    meters->totals = state->totals;
    meters->pulled_bytes = pulling ? state->pull.done_bytes : 0;
    meters->pull_bytes = pulling ? state->pull.total_bytes : 0;
    mca_meters_note(meters, standing, last, g_get_real_time() / G_USEC_PER_SEC);
}
