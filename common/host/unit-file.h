/* The text of systemd's unit files. */
#pragma once

#include <glib.h>

/* Fails on text that Ignition refuses. The message gives the line's number, and none of its text. */
gboolean mca_unit_file_check(const char *text, GError **error);

/* The words that the [Install] section of @text assigns to @key, in order. It stops just beyond
 * MCA_MAX_ENABLEMENT_STEPS. */
GStrv mca_unit_file_get_install(const char *text, const char *key);

/* The values that the [Service] section of @text assigns to @key, since the last empty one. */
GPtrArray *mca_unit_file_get_service(const char *text, const char *key);
