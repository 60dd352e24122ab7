/* What the manifests of one source use up together. A limit on each file alone would be none. */
#pragma once

#include <glib.h>

typedef enum {
    MCA_TALLY_BYTES,
    MCA_TALLY_DOCUMENTS,
    MCA_TALLY_VALUES,
    MCA_TALLY_CONFIGS,
    MCA_TALLY_KINDS,
} McaTallyKind;

typedef struct {
    gsize used[MCA_TALLY_KINDS];
    gsize inflated_bytes; /* of the files of the configs */
    gboolean exceeded;    /* that has been reported, so whatever follows can be passed over */
} McaTally;

/* Fails with MCA_ERROR_INVALID_MANIFEST beyond the limit. The caller puts the place before the message. */
gboolean mca_tally_add(McaTally *tally, McaTallyKind kind, gsize amount, GError **error);
