#include "daemon/os/rpm-ostree/boot-loader.h"

#include "daemon/host/program.h"
#include "daemon/host/systemd.h"
#include "policy/startup/unit-search.h"

#define VARIABLE "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define ATTRIBUTE_BYTES 4 /* before the value */
#define UNIT "bootloader-update.service"
#define LIMIT_MS (5 * 60 * 1000)

static gboolean
booted_securely(McaTree *host)
{
    g_autoptr(McaInode) variable = mca_tree_follow(host, VARIABLE, MCA_LOOKUP_CONTENTS, NULL);
    if (variable == NULL || variable->contents == NULL)
        return FALSE;
    gsize size;
    const guint8 *data = g_bytes_get_data(variable->contents, &size);
    return size > ATTRIBUTE_BYTES && data[ATTRIBUTE_BYTES] == 1;
}

static gboolean
update(const char *root, McaTree *host, GError **error)
{
    if (root != NULL)
        return mca_fail(error, MCA_ERROR_HOST, "--root leaves the boot loader alone");

    g_autofree char *unit = mca_unit_find(host, UNIT);
    if (unit != NULL)
        return mca_systemd_start(UNIT, error);
    g_autoptr(GBytes) output = mca_program_run((const char *const[]){"bootupctl", "update", NULL},
                                               (const char *const[]){NULL}, LIMIT_MS, error);
    return output != NULL || mca_prefix_error(error, "bootupctl update");
}

void
mca_boot_loader_update(const char *root, McaTree *host, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    if (booted_securely(host) && !update(root, host, &error))
        mca_findings_warn(
            findings,
            "Secure Boot is on, and the boot loader was not updated for the new OS: %s; if that "
            "does not boot, run `bootupctl update` on the old one",
            error->message);
}
