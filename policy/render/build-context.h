/* The files from which buildah makes the image of a layered pool. */
#pragma once

#include "common/config/machine-config.h"
#include "common/config/manifests.h"

#define MCA_CONTAINERFILE "Containerfile"

/* The text of extend.sh. */
extern const char mca_extend_script[];

/* The names of all the files that a context can have, the Containerfile first. */
extern const char *const mca_build_context_names[];

/* Whether the text @containerfile is from a render that wrote the file @name. */
gboolean mca_build_context_had(const char *containerfile, const char *name);

/* Returns GBytes by name, for the sound @config of @pool; or NULL, with every problem in @findings. */
GHashTable *mca_build_context_new(const McaManifests *manifests, const char *pool, const McaConfig *config,
                                  McaFindings *findings);
