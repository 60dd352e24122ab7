/* The metadata of the RPM repository in an extensions image, read by libsolv.
 *
 * libsolvext brings librpm, Lua and SQLite with it, so it is loaded only here, when it is needed. */
#pragma once

#include "common/host/tree.h"

#define MCA_RPM_REPOSITORY "/usr/share/rpm-ostree/extensions"

/* Whether the extensions image @tree has an RPM repository at all. */
gboolean mca_repodata_exists(McaTree *tree);

/* Its McaRpmPackage; none if it has no repository. Bad metadata is MCA_ERROR_IMAGE_CORRUPT. */
GPtrArray *mca_repodata_read(McaTree *tree, GError **error);
