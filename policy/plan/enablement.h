/* What `systemctl enable` and `systemctl disable` would do, as claims on links. */
#pragma once

#include "policy/plan/draft.h"

/* Claims the links that the [Install] section of @unit asks for, or their absence. */
void mca_enablement_claim(McaDraft *draft, const McaUnit *unit);

/* The paths of the links in /etc that enable the unit @name, or an instance of it, or give it an alias. */
GPtrArray *mca_enablement_find_links(McaDraft *draft, const char *name);
