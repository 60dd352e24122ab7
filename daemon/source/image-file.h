/* One file of an image, without the rest. */
#pragma once

#include "daemon/registry/resolve.h"

/* Downloads layers from the top until one has the regular file at @path, or takes it away. Leaves *@contents
 * NULL if the image has none. No link is followed, and nothing is written. */
gboolean mca_image_read_file(const McaImageQuery *query, const char *path, gsize max_bytes, GBytes **contents,
                             GError **error);
