/* The manifests on disk: at the paths of the settings, which are the managed host's, or of an option. */
#pragma once

#include "daemon/source/source.h"
#include "daemon/source/watch.h"

/* NULL if there is no file at all, which is a problem unless @may_be_empty is set. */
McaManifests *mca_manifest_files_load(const McaSource *source, gboolean may_be_empty, McaFindings *findings);

/* Adds the manifests at @path, which @option names, and refuses if there are none. */
void mca_manifest_files_add(const char *option, const char *path, McaManifests *manifests,
                            McaFindings *findings);

/* Has @watch follow those of @source. */
gboolean mca_manifest_files_watch(const McaSource *source, McaWatch *watch, GError **error);

/* For an option's @path. Its ".." stay, since a symlink may come before one. */
char *mca_manifest_files_make_absolute(const char *path);
