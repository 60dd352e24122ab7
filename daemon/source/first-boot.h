/* The source of a host's first boot: what the config server has left on its disk. It needs no API. */
#pragma once

#include "daemon/engine/engine.h"

/* @path names the config and its OS, as MCA_FIRST_BOOT_FILE does. */
McaRequest *mca_first_boot_read(McaTree *tree, const char *path);
