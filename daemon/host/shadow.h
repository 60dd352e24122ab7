/* Password hashes in /etc/shadow. */
#pragma once

#include "daemon/host/disk.h"

/* Carries out @steps (McaPasswordStep) under the lock that passwd and useradd take. Other fields and lines
 * stay. */
gboolean mca_shadow_apply(McaDisk *disk, GPtrArray *steps, GError **error);
