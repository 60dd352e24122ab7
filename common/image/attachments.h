/* containers-registries.d(5), as far as it says which registries keep signatures beside their images. */
#pragma once

#include "common/host/tree.h"
#include "common/image/image-ref.h"

#define MCA_ATTACHMENTS_DIRECTORY "/etc/containers/registries.d"
#define MCA_ATTACHMENTS_SETTING "use-sigstore-attachments"

/* Fails with MCA_ERROR_IMAGE_NOT_TRUSTED unless @host sets use-sigstore-attachments for @ref, or if a file
 * there is malformed. */
gboolean mca_attachments_check_enabled(McaTree *host, const McaImageRef *ref, GError **error);
