/* Reading manifests that git, or the swap of a symlink, may be replacing. */
#pragma once

#include "daemon/source/source.h"

/* Like mca_manifest_files_load(), but all from one revision, which it puts in @request with the findings.
 * Unless the source is only previewed, it waits for a git that is at work, and refuses if that lasts. */
McaManifests *mca_steady_load(const McaSource *source, gboolean may_be_empty, McaRequest *request);
