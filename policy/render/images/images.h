/* Image policies, mirrors and the Image, as the files that container tools and the agent itself read. */
#pragma once

#include "policy/render/generation.h"

void mca_images_generate(McaGeneration *generation);
