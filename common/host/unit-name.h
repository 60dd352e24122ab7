/* The names of systemd's units, templates and instances. */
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
