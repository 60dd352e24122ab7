/* The undo journal: all that a transaction replaces, on disk before the transaction starts. */
#pragma once

#include "daemon/host/disk.h"

typedef enum {
    MCA_UNDO_ALL,
    MCA_UNDO_VAR, /* for a transaction on a deployment that is being abandoned, /etc and all */
} McaUndoScope;

/* Journals @steps and carries them out. The journal stays, after a failure too, until it is undone or
 * dropped. */
gboolean mca_journal_commit(McaDisk *disk, const McaSteps *steps, GError **error);

/* Puts back what the journal holds, if there is one, and drops it. May be interrupted and called again. */
gboolean mca_journal_undo(McaDisk *disk, McaUndoScope scope, GError **error);

gboolean mca_journal_drop(McaDisk *disk, GError **error);
