/* Writing the files of an install (policy/plan/installed.h), which no config owns. Each call is atomic and
 * durable. */
#pragma once

#include "daemon/host/disk.h"

/* @used is in the same directory. A missing file is already renamed. */
gboolean mca_install_file_retire(McaDisk *disk, const char *path, const char *used, GError **error);

/* Leaves a file that has these @contents alone. The directory must exist. */
gboolean mca_install_file_write(McaDisk *disk, const char *path, GBytes *contents, GError **error);
