/* The back end that has rpm-ostree make its deployments. All else is left to libostree. */
#pragma once

#include "daemon/os/os.h"

/* @root is an ostree sysroot, or NULL for the running system. Writes nothing, and runs nothing. */
McaOs *mca_rpm_ostree_open(const char *root, GError **error);
