/* What OpenShift's config server leaves on a host that it installs, beside the config's own files. */
#pragma once

#include "common/config/machine-config.h"
#include "common/host/tree.h"
#include "common/paths.h"

#define MCA_INSTALL_COPY "/etc/mcs-machine-config-content.json"
#define MCA_FIRST_BOOT_FILE "/etc/ignition-machine-config-encapsulated.json"
#define MCA_BOOTSTRAP_KUBECONFIG "/etc/kubernetes/kubeconfig"
#define MCA_SKEW_REPORT MCA_RECORDS_DIR "/bootstrapconfigdiff"
#define MCA_SEED MCA_RECORDS_DIR "/node-annotations.json"
#define MCA_USED_SEED MCA_RECORDS_DIR "/node-annotation.json.bak" /* the singular is upstream's */

/* The config at @path of @tree. NULL if there is no such file; and, with problems in @findings, which may be
 * NULL, if it is no sound config. */
McaConfig *mca_installed_read(McaTree *tree, const char *path, McaFindings *findings);

/* Whether @config has no Ignition part, like the one in MCA_FIRST_BOOT_FILE. */
gboolean mca_installed_is_hollow(const McaConfig *config);

/* The file with the config that was applied last: currentconfig, unless only Ignition has written files yet.
 */
const char *mca_installed_locate_current(McaTree *tree);

/* The annotations that a new Node starts with. NULL if there is no such file, or with @error. */
json_t *mca_installed_read_seed(McaTree *tree, GError **error);

gboolean mca_installed_has(McaTree *tree, const char *path);
