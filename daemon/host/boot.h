/* /boot, which ostree writes only at shutdown, long after the drain. */
#pragma once

#include "daemon/host/host.h"

/* Refuses an @image whose kernel would not fit. */
void mca_boot_check_room(McaHost *host, McaTree *image, McaFindings *findings);

/* Why ostree last failed to finalise a deployment; NULL if it has left no word. The next boot removes that.
 */
char *mca_boot_read_failure(McaHost *host);
