/* The force file, by which an admin asks for the config to be applied despite drift or a hold. */
#pragma once

#include "daemon/host/disk.h"

gboolean mca_force_is_asked(McaDisk *disk);
void mca_force_clear(McaDisk *disk);
