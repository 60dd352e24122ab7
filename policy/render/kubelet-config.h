/* What a KubeletConfig does. */
#pragma once

#include "policy/render/generation.h"

/* The pool's KubeletConfig, or NULL. */
json_t *mca_kubelet_config_select(const McaGeneration *generation);

/* Lays @object over @settings, a KubeletConfiguration, and adds its side files. */
void mca_kubelet_config_apply(McaGeneration *generation, json_t *settings, json_t *object);
