/* machine-config-daemon takes no lock, so only its process shows that it is at work on a host. */
#pragma once

#include "daemon/host/disk.h"

/* Fails with MCA_ERROR_OTHER_DAEMON while it runs. Goes by the /proc of @disk, so a tree with none has no
 * daemon. Takes about 10 microseconds for each process. */
gboolean mca_other_daemon_check(McaDisk *disk, GError **error);
