#include "daemon/os/rpm-ostree/order.h"

#include "daemon/os/commit-tree.h"
#include "daemon/os/compose.h"
#include "daemon/os/rpm-ostree/record.h"
#include "daemon/os/rpm-ostree/repodata.h"
#include "policy/os/extension-trees.h"

McaRpmOrder *
mca_rpm_order_new(McaOs *os, const McaDeployments *deployments, const McaOsSpec *spec, McaTree *host,
                  McaFindings *findings, GError **error)
{
    g_autoptr(McaRpmOrder) order = g_new0(McaRpmOrder, 1);
    *order = (McaRpmOrder){.os = os, .host = host, .findings = findings, .spec = mca_os_spec_copy(spec)};
    uname(&order->system);
    order->booted = mca_rpm_record_read(deployments, deployments->booted, &order->ours, error);
    if (order->booted == NULL ||
        !mca_rpm_record_find_release(deployments, order->booted->commit, &order->booted_release, error))
        return NULL;

    const McaOsSpec *booted = order->booted->spec;
    order->requests = mca_rpm_requests_from_origin(ostree_deployment_get_origin(deployments->booted));
    order->foreign = mca_rpm_layers_foreign(order->ours, order->requests);
    order->new_image = spec->image != NULL && !mca_os_spec_same_image(spec, booted);
    order->new_source = order->new_image || !mca_os_spec_same_extensions_image(spec, booted);
    if (!order->new_image)
        mca_compose_keep_image(order->spec, booted);
    return g_steal_pointer(&order);
}

void
mca_rpm_order_free(McaRpmOrder *order)
{
    mca_os_spec_free(order->spec);
    g_clear_pointer(&order->booted, mca_build_free);
    g_free(order->booted_release);
    g_clear_pointer(&order->requests, mca_rpm_requests_free);
    g_clear_pointer(&order->ours, mca_rpm_layers_free);
    g_clear_pointer(&order->foreign, g_hash_table_unref);
    g_clear_pointer(&order->extensions, mca_image_free);
    g_clear_pointer(&order->packages, g_ptr_array_unref);
    g_free(order);
}

static gboolean
keeps_layers(const McaRpmOrder *order)
{
    return !order->new_source && mca_compose_same_additions(order->spec, order->booted->spec);
}

static gboolean
needs_repository(const McaRpmOrder *order)
{
    if (mca_extension_trees_wanted(order->spec))
        return !keeps_layers(order);

    /* A rebase must find the admin's packages too, and those of the table may exist nowhere else. */
    g_autoptr(McaRpmTable) table = mca_rpm_table_load(order->host, order->booted_release, NULL);
    return order->new_image && table != NULL && mca_rpm_table_mentions(table, order->foreign);
}

/* An extensions image is never booted, so "not bootable" means that it is for another architecture. */
static gboolean
blame_architecture(const McaOsSpec *spec, GError **error)
{
    if (!g_error_matches(*error, MCA_ERROR, MCA_ERROR_IMAGE_NOT_BOOTABLE))
        return FALSE;
    (*error)->code =
        spec->extensions[0] != NULL ? MCA_ERROR_EXTENSION_MISMATCH : MCA_ERROR_KERNEL_TYPE_MISMATCH;
    return mca_prefix_error(error, "stream %s offers no extensions and only the default kernel for this host",
                            mca_os_spec_describe_stream(spec));
}

gboolean
mca_rpm_order_fetch(McaRpmOrder *order, McaStore *store, GError **error)
{
    const McaOsSpec *spec = order->spec;
    if (spec->extensions_image == NULL || !needs_repository(order))
        return TRUE;

    const McaPuller puller = {.store = store,
                              .host = order->host,
                              .machine = order->system.machine,
                              .progress = order->os->progress};
    order->extensions = mca_pull(&puller, spec->extensions_image, spec->extensions_digest, error);
    if (order->extensions == NULL)
        return blame_architecture(spec, error);
    g_autoptr(McaTree) tree = mca_commit_tree_new(store, order->extensions->root);
    order->packages = mca_repodata_read(tree, error);
    return order->packages != NULL || mca_prefix_error(error, "extensions image %s", spec->extensions_image);
}

McaRpmLayers *
mca_rpm_order_choose(const McaRpmOrder *order, const char *release, GError **error)
{
    if (!mca_extension_trees_wanted(order->spec))
        return mca_rpm_layers_new();
    if (keeps_layers(order))
        return mca_rpm_layers_copy(order->ours);

    g_autoptr(McaRpmTable) table = mca_rpm_table_load(order->host, release, error);
    const McaRpmSupply supply = {.stream = mca_os_spec_describe_stream(order->spec),
                                 .machine = order->system.machine,
                                 .release = release,
                                 .table = table,
                                 .packages = order->packages};
    if (table == NULL || !mca_rpm_supply_check(&supply, order->spec, order->findings))
        return NULL;
    return mca_rpm_layers_choose(&supply, order->spec);
}
