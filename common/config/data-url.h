/* Data URLs, as strictly as Ignition reads them: what we accept must also install a new machine. */
#pragma once

#include <glib.h>

/* The message gives the offset and the character at fault, and no more of @url. */
GBytes *mca_data_url_decode(const char *url, GError **error);
