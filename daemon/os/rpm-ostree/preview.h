/* The dry run. It pulls the images itself, and never wakes rpm-ostreed. */
#pragma once

#include "daemon/os/os.h"

/* A member of McaOsClass. */
McaTree *mca_rpm_preview(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings);
