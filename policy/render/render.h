/* From manifests to the one config that a pool's hosts should have. */
#pragma once

#include "common/machine-config.h"
#include "common/manifests.h"

/* The same manifests give the same config and name, whatever their order and their files' names.
 * The result is faulty, or NULL, if @findings has any problem, one from reading the manifests included. */
McaConfig *mca_render(const McaManifests *manifests, const char *pool, McaFindings *findings);
