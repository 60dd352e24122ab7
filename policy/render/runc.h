/* Whether the OS has the container runtime that CRI-O is told to use. */
#pragma once

#include "policy/render/inspector.h"
#include "policy/render/streams.h"

/* Refuses runc as the default of the rendered @config on a stream that lacks it. */
void mca_runc_check(const McaConfig *config, const McaCatalog *catalog, const McaOsChoice *choice,
                    const McaInspector *inspector, McaFindings *findings);
