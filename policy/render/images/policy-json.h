/* policy.json, and CRI-O's copy of it for each namespace. */
#pragma once

#include "policy/render/images/rules.h"

/* Builds on those that the pool's MachineConfigs supply, and admits nothing that they refuse. */
void mca_policy_json_generate(McaGeneration *generation, const McaImageRules *rules);
