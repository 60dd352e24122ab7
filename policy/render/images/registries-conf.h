/* registries.conf, and its drop-in for the registries to search. */
#pragma once

#include "common/image/registries.h"
#include "policy/render/images/rules.h"

/* Adds tables to the file that the pool's MachineConfigs supply, if any, and refuses those that would change
 * what its tables mean. Returns the tables that the host then has, drop-ins included. */
McaRegistries *mca_registries_conf_generate(McaGeneration *generation, const McaImageRules *rules);
