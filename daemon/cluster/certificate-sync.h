/* Follows the ControllerConfig, if the cluster has one, and has a process of its own write the certificates.
 * It waits for no update and no pause, and holds none up. */
#pragma once

#include "daemon/cluster/reporter.h"
#include "daemon/host/host.h"

typedef struct McaCertificateSync McaCertificateSync;

/* @api and @reporter must outlive it. @root is that of --root, or NULL. */
McaCertificateSync *mca_certificate_sync_new(McaApi *api, McaReporter *reporter, const char *root);
void mca_certificate_sync_free(McaCertificateSync *sync);

/* Looks at the files again, as after an update that may have changed deployments, and for a ControllerConfig
 * if the cluster had no such kind. @sync may be NULL. */
void mca_certificate_sync_check(McaCertificateSync *sync);

/* The writer's side. Returns its exit status. */
int mca_certificate_sync_main(McaHost *host);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaCertificateSync, mca_certificate_sync_free)
