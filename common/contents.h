/* The bytes of a file, from Ignition's source, compression and hash. */
#pragma once

#include <glib.h>

/* @compression and @hash may be NULL. Fails beyond @max_bytes. The message starts with the field at fault. */
GBytes *mca_contents_decode(const char *source, const char *compression, const char *hash, gsize max_bytes,
                            GError **error);
