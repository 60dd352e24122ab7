/* os-release(5), and the extension-release files that share its form. */
#pragma once

#include <glib.h>

/* Returns the assignments as a table of strings. Other lines, and empty values, are left out. */
GHashTable *mca_os_release_parse(const char *text);
