/* The programs that a service runs, read from its unit file and drop-ins as systemd would. */
#pragma once

#include "common/host/tree.h"

/* The programs in the setting @key, such as ExecStart, of the service @name, which @tree must have. Fails,
 * and says why, if the service would see other files or libraries than @tree shows. */
GPtrArray *mca_unit_programs_list(McaTree *tree, const char *name, const char *key, GError **error);

/* Whether @name, which @tree must have, is a service that systemd is sure to refuse a reload of. */
gboolean mca_unit_lacks_reload(McaTree *tree, const char *name);
