/* The file in registries.d that has signatures fetched for the images that policies apply to. */
#pragma once

#include "common/image/registries.h"
#include "policy/render/images/rules.h"

/* The setting goes by the name that is pulled, so it is also made for the mirrors that @tables give. */
void mca_registries_d_generate(McaGeneration *generation, const McaImageRules *rules,
                               const McaRegistries *tables);
