/* A host that has nothing but a config's files and links, for reading the agent's own files before they are
 * written. */
#pragma once

#include "common/config/machine-config.h"
#include "common/host/tree.h"

/* @config must outlive the tree. All in it is root's. */
McaTree *mca_imagined_host_new(const McaConfig *config);
