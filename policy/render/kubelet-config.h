/* What a KubeletConfig does. */
#pragma once

#include "policy/render/generation.h"

/* Lays @object over @settings, a KubeletConfiguration, and adds its side files. */
void mca_kubelet_config_apply(McaGeneration *generation, json_t *settings, json_t *object);
