/* The bytes of a file, from Ignition's source, compression and hash. */
#pragma once

#include <glib.h>

/* @compression and @hash may be NULL. The message starts with the field at fault. Takes what it has decoded
 * from *@budget, after a failure too, and fails beyond that or MCA_MAX_FILE_BYTES. */
GBytes *mca_contents_decode(const char *source, const char *compression, const char *hash, gsize *budget,
                            GError **error);

/* A data URL of @contents, for use with the compression gzip. The same bytes give the same URL. */
char *mca_contents_pack(GBytes *contents);
