#include "daemon/os/boot-order.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libostree freezes the file system of `boot` to flush it. A sysroot that is not running may share that with
 * the machine that we run on, which must not stall. Without the capability, libostree uses syncfs. */
static void
allow_freezing(OstreeSysroot *sysroot, gboolean allowed)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    const guint32 admin = CAP_TO_MASK(CAP_SYS_ADMIN);

    if (ostree_sysroot_is_booted(sysroot) || syscall(SYS_capget, &header, sets) < 0)
        return;
    sets[0].effective = (sets[0].effective & ~admin) | (allowed ? sets[0].permitted & admin : 0);
    (void)syscall(SYS_capset, &header, sets);
}

gboolean
mca_boot_order_write(OstreeSysroot *sysroot, GPtrArray *order, GError **error)
{
    allow_freezing(sysroot, FALSE);
    gboolean written = ostree_sysroot_write_deployments_with_options(
        sysroot, order, &(OstreeSysrootWriteDeploymentsOpts){0}, NULL, error);
    allow_freezing(sysroot, TRUE);
    return written;
}

gboolean
mca_boot_order_add(OstreeSysroot *sysroot, OstreeDeployment *made, OstreeDeployment *booted, GError **error)
{
    allow_freezing(sysroot, FALSE);
    gboolean written = ostree_sysroot_simple_write_deployment(
        sysroot, ostree_deployment_get_osname(made), made, booted,
        OSTREE_SYSROOT_SIMPLE_WRITE_DEPLOYMENT_FLAGS_NO_CLEAN, NULL, error);
    allow_freezing(sysroot, TRUE);
    return written;
}
