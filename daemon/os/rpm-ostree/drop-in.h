/* Lending the mirrors, CAs, signature policy and proxy of a new config to rpm-ostreed, through a drop-in for
 * its unit. The copy is mounted in that unit's namespace alone, and ostree merges /etc in another unit, at
 * shutdown, so nothing of it reaches a deployment.
 *
 * @root is a sysroot, whose services are left alone, or NULL for the running system. */
#pragma once

#include "common/findings.h"
#include "daemon/os/rpm-ostree/site.h"

/* Lends nothing if @host has the settings of the booted deployment. Settings that cannot be lent are a
 * warning, since the pull may not need them. Waits for a transaction in progress before it restarts
 * rpm-ostreed. */
gboolean mca_drop_in_lend(const McaRpmSite *site, const char *root, McaTree *host, McaFindings *findings,
                          GError **error);

/* Undoes that, however far it came. If rpm-ostreed cannot be restarted now, the next call does it. */
gboolean mca_drop_in_reclaim(const McaRpmSite *site, const char *root, GError **error);
