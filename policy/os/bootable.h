/* What a tree needs for ostree to deploy and boot it. */
#pragma once

#include "common/findings.h"
#include "common/host/tree.h"

#define MCA_MODULES_DIRECTORY "/usr/lib/modules"

/* The sorted releases that have a vmlinuz in MCA_MODULES_DIRECTORY below @top, which is "" for the root. */
GPtrArray *mca_bootable_list_kernels(McaTree *tree, const char *top, GError **error);

/* Sets *@fault to what keeps the tree below @top from having one complete kernel, or to NULL. */
gboolean mca_bootable_find_kernel_fault(McaTree *tree, const char *top, char **fault, GError **error);

/* The fields of the image's os-release file; none if it has no such file. */
GHashTable *mca_bootable_read_os_release(McaTree *tree, GError **error);

/* Refuses with MCA_ERROR_IMAGE_NOT_BOOTABLE, once for each thing that @image lacks. */
gboolean mca_bootable_check(McaTree *tree, const char *image, McaFindings *findings);
