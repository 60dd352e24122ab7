/* For programs and libraries that take a path, and know nothing of --root. */
#pragma once

#include "daemon/host/host.h"

/* Where this process finds @path of the managed host. */
char *mca_host_locate(McaHost *host, const char *path, GError **error);
