/* Running the calls that stack up to one deployment.
 *
 * rpm-ostree does not say who staged a deployment, and ours gets its record only at the end. Until then, a
 * note in /run says what our last call may have left, so that it can be told from someone else's after a
 * kill. */
#pragma once

#include "daemon/os/libostree.h"
#include "daemon/os/rpm-ostree/site.h"

typedef struct {
    McaOs *os;
    const McaRpmSite *site;
    char *staged; /* the fingerprint of the requests that our calls have staged so far, or NULL */
} McaRpmSequence;

/* Runs @calls, of McaRpmCall. Stops as soon as what is staged is not what they have made, locked. */
gboolean mca_rpm_sequence_run(McaRpmSequence *sequence, const GPtrArray *calls, GError **error);

/* Takes the sysroot's lock, and fails unless what is staged is what the calls have made, locked. */
McaDeployments *mca_rpm_sequence_lock(const McaRpmSequence *sequence, GError **error);

void mca_rpm_sequence_clear(McaRpmSequence *sequence);

/* Removes the note, and the deployment of a sequence that did not reach its end. Takes the sysroot's lock
 * only if there is a note. */
gboolean mca_rpm_sequence_sweep(McaOs *os, const McaRpmSite *site, GError **error);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaRpmSequence, mca_rpm_sequence_clear)
