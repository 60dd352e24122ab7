/* From manifests, wherever they were read, to a request to the engine. */
#pragma once

#include "daemon/source/source.h"

/* Fills in @request, whose findings are those of reading @manifests. May ask registries, and so blocks. */
void mca_rendering_fill(McaRequest *request, const McaSource *source, const McaManifests *manifests);
