/* What `systemctl enable` and `systemctl disable` would do, as claims on links. */
#pragma once

#include "policy/plan/draft.h"

/* Claims the links that the [Install] sections of the config's units ask for, or their absence. */
void mca_enablement_claim(McaDraft *draft);

/* From the name of a unit to a GPtrArray with the paths of the links in /etc that enable it, or an instance
 * of it, or give it an alias. */
GHashTable *mca_enablement_index_links(McaDraft *draft);
