/* The calls of rpm-ostree that make a deployment, in the order that survives a switch between major releases.
 *
 * Each call rebuilds the deployment that the one before has staged, and solves every request afresh. The old
 * release's packages do not fit the new base, nor the new ones the old, and their names may differ. So ours
 * go before or with the rebase, and come back after it. */
#pragma once

#include "policy/rpm/layers.h"

typedef struct {
    GStrv arguments;
    char *outcome; /* the fingerprint of the requests that it stages */
} McaRpmCall;

/* Each of these returns an array of McaRpmCall, which may be empty, and brings @requests to their outcome. */

/* Takes @unwanted, which is part of @requests, away, and moves to the image @reference unless that is NULL.
 */
GPtrArray *mca_rpm_calls_clear(McaRpmRequests *requests, const McaRpmLayers *unwanted, const char *reference);

/* Adds what @requests lack of @wanted. */
GPtrArray *mca_rpm_calls_fill(McaRpmRequests *requests, const McaRpmLayers *wanted);

/* Turns the kernel arguments @present into @wanted. With @insist, it stages a deployment even if they are
 * equal. Both are split as libostree splits them, and lack ostree=. */
GPtrArray *mca_rpm_calls_set_kargs(const McaRpmRequests *requests, const char *const *present,
                                   const char *const *wanted, gboolean insist);
