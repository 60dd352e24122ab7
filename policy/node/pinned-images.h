/* Which images a node keeps pulled, and how CRI-O is told to spare them. */
#pragma once

#include "common/config/manifests.h"

#define MCA_PINS_DROP_IN "/etc/crio/crio.conf.d/50-pinned-images"
#define MCA_PINS_HEADER "# Written by mcagent, from PinnedImageSets.\n"

typedef struct {
    char *name;
    gint64 generation;
    GStrv images; /* by digest */
    char *fault;  /* what is wrong with the rest of it, or NULL */
} McaPinnedSet;

/* The sorted names of the sets that @pools name. */
GStrv mca_pinned_sets_list_names(const McaManifests *manifests, const char *const *pools);

/* Those sets (McaPinnedSet). Pins never hold up an update, so faults, and sets that are missing, only warn.
 */
GPtrArray *mca_pinned_sets_read(const McaManifests *manifests, const char *const *pools,
                                McaFindings *findings);

/* For the way to another process. What does not parse is left out; @bytes may be NULL. */
GBytes *mca_pinned_sets_serialize(const GPtrArray *sets);
GPtrArray *mca_pinned_sets_parse(GBytes *bytes);

/* What MCA_PINS_DROP_IN holds for @sets, or NULL if it is not to exist. */
GBytes *mca_pinned_sets_format_drop_in(const GPtrArray *sets);
