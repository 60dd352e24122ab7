#include "daemon/os/rpm-ostree/preview.h"

#include "common/collections.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/compose.h"
#include "daemon/os/rpm-ostree/layered.h"
#include "daemon/os/rpm-ostree/order.h"
#include "policy/os/bootable.h"
#include "policy/rpm/release.h"

/* What is layered now stands in for what will be. The agent itself may be one of those packages. */
static McaTree *
open_new_image(McaRpmOrder *order, McaStore *store, GError **error)
{
    g_autoptr(McaOsSpec) plain = mca_os_spec_new();
    mca_string_set(&plain->image, order->spec->image);
    mca_string_set(&plain->image_digest, order->spec->image_digest);
    mca_string_set(&plain->stream, order->spec->stream);
    const McaComposer composer = {.store = store,
                                  .booted = order->booted,
                                  .host = order->host,
                                  .for_preview = TRUE,
                                  .findings = order->findings,
                                  .progress = order->os->progress};
    g_autoptr(McaBuild) build = mca_compose(&composer, plain);
    if (build == NULL)
        return NULL;
    mca_string_set(&order->spec->stream, build->spec->stream);
    return mca_layered_carry_over(store, order->booted, build->commit, error);
}

/* Fails either with @error set, or with the problems in @findings. */
static McaTree *
preview(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_look(os, error);
    g_autoptr(McaRpmOrder) order =
        deployments != NULL ? mca_rpm_order_new(os, deployments, spec, host, findings, error) : NULL;
    g_autoptr(McaStore) store =
        order != NULL ? mca_store_new_temporary(ostree_sysroot_repo(deployments->sysroot), error) : NULL;
    if (store == NULL)
        return NULL;

    g_autoptr(McaTree) tree = order->new_image ? open_new_image(order, store, error)
                                               : mca_commit_tree_open(store, order->booted->commit, error);
    g_autoptr(GHashTable) fields = tree != NULL ? mca_bootable_read_os_release(tree, error) : NULL;
    if (fields == NULL || !mca_rpm_order_fetch(order, store, error))
        return NULL;
    g_autofree char *release = mca_rpm_release_of_os(fields);
    g_autoptr(McaRpmLayers) wanted = mca_rpm_order_choose(order, release, error);
    if (wanted == NULL)
        return NULL;

    if (order->packages != NULL || (order->new_image && g_hash_table_size(order->foreign) > 0))
        mca_findings_warn(findings,
                          "the dependencies, accounts and units of layered packages were not checked, "
                          "since rpm-ostree installs them only when it stages");
    return g_steal_pointer(&tree);
}

McaTree *
mca_rpm_preview(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    McaTree *tree = preview(os, spec, host, findings, &error);
    if (error != NULL)
        mca_compose_report(findings, error);
    return tree;
}
