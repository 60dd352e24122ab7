/* The records of past updates. The last one is stored with the state, in the very write that ends its update,
 * and copied to the history afterwards. So a kill at no instant loses one, or makes two of it. */
#pragma once

#include "daemon/engine/state.h"

/* Adds @record, or brings the entry with its id up to date. Writes nothing if that is so already. */
gboolean mca_history_add(McaDisk *disk, const McaUpdateRecord *record, GError **error);

/* McaUpdateRecord, oldest first, with the last of @state, which may be NULL. What keeps the file from being
 * read is a warning in @findings. */
GPtrArray *mca_history_load(McaDisk *disk, const McaState *state, McaFindings *findings);
