/* The pull secrets that a host has. */
#pragma once

#include "common/host/tree.h"
#include "common/image/credentials.h"

/* A file that cannot be read is noted as a fault. */
McaCredentials *mca_registry_read_credentials(McaTree *host);

/* The same as one auth.json, for another program; {"auths":{}} if there are none. It is a secret.
 * Fails if a file cannot be read. */
GBytes *mca_registry_merge_credentials(McaTree *host, GError **error);
