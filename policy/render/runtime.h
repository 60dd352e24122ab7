/* CRI-O's drop-ins from a ContainerRuntimeConfig. */
#pragma once

#include "policy/render/generation.h"

#define MCA_CRIO_DROPIN_DIR "/etc/crio/crio.conf.d/"

void mca_runtime_generate(McaGeneration *generation);
