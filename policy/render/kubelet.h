/* The kubelet's configuration and its side files, from FeatureGate, Node, APIServer and KubeletConfig. */
#pragma once

#include "policy/render/generation.h"

void mca_kubelet_generate(McaGeneration *generation);
