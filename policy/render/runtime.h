/* The container runtime: CRI-O's drop-ins from a ContainerRuntimeConfig. */
#pragma once

#include "policy/render/generation.h"

void mca_runtime_generate(McaGeneration *generation);
