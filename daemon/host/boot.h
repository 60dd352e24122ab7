/* /boot, which ostree writes only at shutdown, long after the drain. */
#pragma once

#include "daemon/host/host.h"

/* Refuses an @image whose kernel would not fit. */
void mca_boot_check_room(McaHost *host, McaTree *image, McaFindings *findings);

/* Why ostree last failed to finalise a deployment; NULL if it has left no word. The next boot removes that.
 */
char *mca_boot_read_failure(McaHost *host);

/* Has GRUB start its second entry once the first has been tried @tries times; with 0, not at all. Does
 * nothing on a host with no environment block. /boot must be writable. */
gboolean mca_boot_set_tries(McaHost *host, guint tries, GError **error);

/* Warns of what would keep an ostree host from falling back when a new OS does not boot. */
void mca_boot_check_fallback(McaHost *host, McaFindings *findings);
