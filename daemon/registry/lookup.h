/* Questions about an image that need none of its layers. The registries' settings are read from @host, and
 * @machine is the host's, as uname(2) gives it. */
#pragma once

#include "common/host/tree.h"
#include "common/image/oci.h"

/* Sets *@digest to that of the manifest or index that @reference names at this moment. Leaves it NULL, and
 * asks nobody, if @reference has a digest of its own. */
gboolean mca_registry_look_up_tag(const char *reference, McaTree *host, char **digest, GError **error);

/* The image's config. policy.json is not asked: it decides when the image is pulled. */
McaOciConfig *mca_registry_inspect(const char *reference, McaTree *host, const char *machine, GError **error);

/* Whether the image can be reached, is for this host, and satisfies policy.json. @tag_digest is where its tag
 * was found to lead, or NULL. Unless @manifest_digest is NULL, sets it to that of this platform's manifest.
 */
gboolean mca_registry_check_image(const char *reference, const char *tag_digest, McaTree *host,
                                  const char *machine, char **manifest_digest, GError **error);
