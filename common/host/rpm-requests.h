/* What the origin of an rpm-ostree deployment asks for. */
#pragma once

#include "common/names.h"

typedef struct {
    char *reference;      /* of the container image, with its transport; NULL for an ostree ref */
    GHashTable *packages; /* layered */
    GHashTable *removals; /* taken out of the base */
} McaRpmRequests;

/* Each argument may be NULL. */
McaRpmRequests *mca_rpm_requests_new(const char *reference, const char *const *packages,
                                     const char *const *removals);
McaRpmRequests *mca_rpm_requests_from_origin(GKeyFile *origin);
void mca_rpm_requests_free(McaRpmRequests *requests);

/* A hash, which is equal for equal requests. */
char *mca_rpm_requests_fingerprint(const McaRpmRequests *requests);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRpmRequests, mca_rpm_requests_free)
