/* The back end that needs nothing but libostree. */
#pragma once

#include "daemon/os/os.h"

/* @root is an ostree sysroot, or NULL for the running system. Writes nothing. */
McaOs *mca_native_open(const char *root, GError **error);
