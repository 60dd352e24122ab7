/* Writing the boot loader's entries. */
#pragma once

#include <ostree.h>

/* Makes @order, of OstreeDeployment, the deployments of @sysroot. Nothing is pruned. */
gboolean mca_boot_order_write(OstreeSysroot *sysroot, GPtrArray *order, GError **error);

/* Puts @made first, and keeps @booted and what is pinned. */
gboolean mca_boot_order_add(OstreeSysroot *sysroot, OstreeDeployment *made, OstreeDeployment *booted,
                            GError **error);
