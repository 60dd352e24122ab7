/* Whether a change of registries.conf needs a drain. */
#pragma once

#include <glib.h>

/* A change is safe if every name that a running pod may pull again still gives the same image, from a place
 * that is no less trusted. NULL stands for a missing file. A text that does not parse is unsafe. */
gboolean mca_registries_change_is_safe(const char *old_text, const char *new_text);
