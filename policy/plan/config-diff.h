/* Where two configs differ in meaning. It names places, never contents. */
#pragma once

#include "common/config/machine-config.h"

/* Sorted lines, such as "/etc/motd (changed)", "unit a.service (added)" and "spec.osImageURL (changed)". */
GStrv mca_config_diff(const McaConfig *before, const McaConfig *after);
