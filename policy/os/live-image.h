/* Whether a host can have all that a new OS image brings without booting it. */
#pragma once

#include "common/host/tree.h"

/* If the trees of two images differ in nothing but their defaults for /etc and what builds leave behind,
 * returns the paths in /etc whose defaults differ, parents first. Otherwise, or if they cannot be read,
 * returns NULL. */
GPtrArray *mca_live_image_compare(McaTree *booted, McaTree *next);
