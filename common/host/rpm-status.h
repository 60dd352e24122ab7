/* The output of `rpm-ostree status --json`, of old releases too. */
#pragma once

#include "common/host/rpm-requests.h"

typedef struct {
    char *manifest_digest; /* of this platform's manifest, never of an index; or NULL */
    McaRpmRequests *requests;
} McaRpmDeployment;

typedef struct {
    GPtrArray *deployments; /* McaRpmDeployment, in boot order; never empty */
    char *driver;           /* the name of the update driver, active or not; or NULL */
} McaRpmStatus;

McaRpmStatus *mca_rpm_status_parse(GBytes *bytes, GError **error);
void mca_rpm_status_free(McaRpmStatus *status);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRpmStatus, mca_rpm_status_free)
