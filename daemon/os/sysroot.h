/* Finding a host's files in an ostree sysroot, whichever back end is in use. */
#pragma once

#include <glib.h>

/* Whether @root is an ostree sysroot; with NULL, whether the running system was booted by ostree. */
gboolean mca_sysroot_exists(const char *root);

/* The root directory of the default deployment in the sysroot @root, and the /var of its stateroot.
 * Writes nothing. Fails, naming the cure, if there is no deployment. */
gboolean mca_sysroot_locate(const char *root, char **deployment, char **var, GError **error);
