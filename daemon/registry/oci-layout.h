/* An OCI image layout, as a source. */
#pragma once

#include "common/host/tree.h"
#include "daemon/registry/image-source.h"

/* The directory of @ref is looked for in @host, which must outlive the source. If nothing is there, it is
 * looked for on the machine that this runs on, which under --root is another. That it is in neither shows
 * only at the first request, since a cached image makes none. */
McaImageSource *mca_oci_layout_open(const McaImageRef *ref, McaTree *host, GError **error);
