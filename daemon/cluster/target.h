/* Fetches the rendered MachineConfig that the Node names, until it has it, and follows the policy that says
 * what the way there costs. */
#pragma once

#include "daemon/cluster/cluster.h"
#include "daemon/kube/api.h"

typedef struct McaTargetFetch McaTargetFetch;

/* mca_target_fetch_get() has a new answer. */
typedef void (*McaTargetFetchFunc)(gpointer data);

/* @image may be NULL. */
McaTargetFetch *mca_target_fetch_new(McaApi *api, const char *name, const char *image,
                                     McaTargetFetchFunc changed, gpointer data);
void mca_target_fetch_free(McaTargetFetch *fetch);

gboolean mca_target_fetch_is_for(const McaTargetFetch *fetch, const char *name, const char *image);

/* If the last attempt failed, makes the next without waiting. */
void mca_target_fetch_wake(McaTargetFetch *fetch);

/* NULL until the first attempt has ended. */
const McaClusterTarget *mca_target_fetch_get(const McaTargetFetch *fetch);
