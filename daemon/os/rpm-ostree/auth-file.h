/* Lending pull secrets to rpm-ostreed, which reads /run/ostree/auth.json before any other and merges nothing.
 */
#pragma once

#include "daemon/os/rpm-ostree/site.h"

/* Puts all the credentials of @host there, and what was there aside. */
gboolean mca_auth_file_lend(const McaRpmSite *site, McaTree *host, GError **error);

/* Undoes that, however far it came. */
gboolean mca_auth_file_reclaim(const McaRpmSite *site, GError **error);
