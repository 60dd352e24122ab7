#include "daemon/os/rpm-ostree/offer.h"

#include "policy/rpm/release.h"
#include "policy/rpm/supply.h"

gboolean
mca_rpm_offer_list(McaTree *tree, McaTree *host, const char *stream, const char *machine, GStrv *extensions,
                   GStrv *kernel_types, GError **error)
{
    g_autoptr(GPtrArray) packages = mca_repodata_read(tree, error);
    if (packages == NULL)
        return FALSE;
    g_autofree char *release = mca_rpm_release_of_stream(stream);
    if (release == NULL)
        release = mca_rpm_supply_guess_release(packages);
    g_autoptr(McaRpmTable) table = mca_rpm_table_load(host, release, error);
    if (table == NULL)
        return FALSE;

    const McaRpmSupply supply = {
        .machine = machine, .release = release, .table = table, .packages = packages};
    *extensions = mca_rpm_supply_list_extensions(&supply);
    *kernel_types = mca_rpm_supply_list_kernel_types(&supply);
    return TRUE;
}
