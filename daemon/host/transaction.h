/* Carrying out steps on a disk. */
#pragma once

#include "daemon/host/disk.h"

/* On success everything is durable. On failure any part may be done, so the caller keeps a journal.
 * No path ever shows half a file: all data is flushed under temporary names before the first rename, and
 * has its SELinux label by then. */
gboolean mca_transaction_run(McaDisk *disk, const McaSteps *steps, GError **error);

/* The same for steps that put back what was. Files keep the labels that they had, and nothing that a user has
 * done to their home meanwhile stops it. */
gboolean mca_transaction_undo(McaDisk *disk, const McaSteps *steps, GError **error);

/* Removes the temporary file that an interrupted run may have left for @path. */
gboolean mca_transaction_sweep(McaDisk *disk, const char *path, GError **error);
