/* What a host's files say about pulling images, gathered into one directory that can stand in for
 * /etc/containers. */
#pragma once

#include "common/host/tree.h"

#define MCA_PULL_DIRECTORY "/etc/containers"

/* What a host keeps elsewhere. */
#define MCA_PULL_EXTRAS MCA_PULL_DIRECTORY "/mcagent"
#define MCA_PULL_AUTHORITIES MCA_PULL_EXTRAS "/authorities.pem" /* the system's roots among them */
#define MCA_PULL_PROXY MCA_PULL_EXTRAS "/proxy.env"

/* Maps MCA_PULL_DIRECTORY and the paths below it to McaInode, each a file or a directory. The two files above
 * are always there. The keys that policy.json names are among the extras, and it names them there. */
GHashTable *mca_pull_settings_gather(McaTree *host, GError **error);

/* Whether @a and @b differ at @path, or anywhere if that is NULL. */
gboolean mca_pull_settings_differ(GHashTable *a, GHashTable *b, const char *path);
