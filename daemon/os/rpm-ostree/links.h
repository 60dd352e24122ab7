/* The files that keep the names of network interfaces. They belong in the new deployment alone, whose /etc
 * does not exist until it is finalised, so they wait in its origin. */
#pragma once

#include <glib.h>

/* @pins are McaNicPin. */
void mca_links_save(GKeyFile *origin, const GPtrArray *pins);

/* Writes those that the deployment at @root lacks. */
gboolean mca_links_write(GKeyFile *origin, const char *root, GError **error);
