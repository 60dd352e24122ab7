/* Whether a lock is held, for those who may not open its file, and must not take it even for a moment. */
#pragma once

#include "daemon/host/disk.h"

/* @name is a file in the state directory. Holders outside the caller's PID namespace are not seen. */
gboolean mca_lock_list_has(McaDisk *disk, const char *name);
