/* Lending the RPM repository of an extensions image to rpm-ostreed, which knows only those that the booted
 * /etc/yum.repos.d names. ostree merges /etc at shutdown, by when the file is gone again. */
#pragma once

#include "daemon/os/rpm-ostree/site.h"
#include "daemon/os/store.h"

/* @image is the root of the extensions image, in @store. */
gboolean mca_repo_file_lend(const McaRpmSite *site, McaStore *store, OstreeMutableTree *image,
                            GError **error);

/* Undoes that, however far it came. */
gboolean mca_repo_file_reclaim(const McaRpmSite *site, GError **error);
