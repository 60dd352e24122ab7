/* What the RPM repository of an extensions image offers. mca_repodata_exists() tells whether it has one. */
#pragma once

#include "daemon/os/rpm-ostree/repodata.h"

/* Sets *@extensions and *@kernel_types to the names whose packages the image @tree has for @machine (as
 * uname(2) gives it), sorted; the kernel types begin with "default". @host may override the table of
 * packages. The OS version is that of @stream ("rhel-9"); if that is NULL or does not tell, it is the one
 * that most packages are built for. */
gboolean mca_rpm_offer_list(McaTree *tree, McaTree *host, const char *stream, const char *machine,
                            GStrv *extensions, GStrv *kernel_types, GError **error);
