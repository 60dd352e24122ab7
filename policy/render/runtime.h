/* The container runtime: CRI-O's drop-ins from a ContainerRuntimeConfig, and whether the OS has the one
 * that they choose. */
#pragma once

#include "policy/render/generation.h"
#include "policy/render/inspector.h"
#include "policy/render/streams.h"

void mca_runtime_generate(McaGeneration *generation);

/* Refuses runc as the default of the rendered @config on a stream that lacks it. */
void mca_runtime_check(const McaConfig *config, const McaCatalog *catalog, const McaOsChoice *choice,
                       const McaInspector *inspector, McaFindings *findings);
