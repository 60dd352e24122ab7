/* systemd's unit names and unit files, as far as enabling a unit needs them. */
#pragma once

#include <glib.h>

gboolean mca_unit_name_is_valid(const char *name);

/* "getty@.service" for "getty@tty1.service"; NULL unless @name is an instance. */
char *mca_unit_name_get_template(const char *name);

gboolean mca_unit_name_is_template(const char *name);

/* "getty@tty1.service" for "getty@.service" and "tty1". */
char *mca_unit_name_instantiate(const char *template, const char *instance);

/* "tty1" for "getty@tty1.service"; "" unless @name is an instance. */
char *mca_unit_name_get_instance(const char *name);

/* Replaces in @text the specifiers that derive from the unit's @name. NULL if it has any other, or
 * grows far too long for a name. */
char *mca_unit_name_expand(const char *name, const char *text);

/* Fails on text that Ignition refuses. The message gives the line's number, and none of its text. */
gboolean mca_unit_file_check(const char *text, GError **error);

/* The words that the [Install] section of @text assigns to @key, in order. It stops just beyond
 * MCA_MAX_ENABLEMENT_STEPS. */
GStrv mca_unit_file_get_install(const char *text, const char *key);
