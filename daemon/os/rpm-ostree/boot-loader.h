/* Under Secure Boot, an old shim or GRUB may refuse the kernel of a new OS. */
#pragma once

#include "common/findings.h"
#include "common/host/tree.h"

/* If @host booted securely, has bootupd install the boot loader of the booted OS. A failure is a warning.
 * @root is NULL for the running system; no other is touched. */
void mca_boot_loader_update(const char *root, McaTree *host, McaFindings *findings);
