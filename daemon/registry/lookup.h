/* Where a tag leads. */
#pragma once

#include "common/tree.h"

/* Sets *@digest to that of the manifest or index that @reference names at this moment. Leaves it NULL, and
 * asks nobody, if @reference has a digest of its own. The registries' settings are read from @host. */
gboolean mca_registry_look_up_tag(const char *reference, McaTree *host, char **digest, GError **error);
