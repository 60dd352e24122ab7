/* Whether an extensions image made of trees, /extensions/NAME/usr, serves the OS that it is to be merged
 * into. */
#pragma once

#include "common/config/os-spec.h"
#include "common/findings.h"
#include "common/host/tree.h"

#define MCA_EXTENSIONS_DIRECTORY "/extensions"
#define MCA_EXTENSION_RELEASE_PREFIX "/usr/lib/extension-release.d/extension-release."

typedef struct {
    const char *stream;  /* what to call the OS in messages */
    const char *machine; /* as uname(2) gives it */
    McaTree *os;
    McaTree *extensions; /* NULL if the stream has no extensions image */
} McaExtensionTarget;

/* The name of the tree that holds the kernel of @spec; NULL for the default kernel. */
char *mca_extension_trees_kernel(const McaOsSpec *spec);

/* Whether @spec wants anything from an extensions image. */
gboolean mca_extension_trees_wanted(const McaOsSpec *spec);

/* Refuses each extension of @spec, and its kernel type, that @target cannot give. After success, their names
 * are names of directories in the image. Warns of kernel modules that modprobe would not find. */
gboolean mca_extension_trees_check(const McaExtensionTarget *target, const McaOsSpec *spec,
                                   McaFindings *findings);

/* Why systemd-sysext would not merge an extension with the fields @extension into the OS with the fields @os;
 * NULL if it would. */
char *mca_extension_release_mismatch(GHashTable *extension, GHashTable *os, const char *machine);
