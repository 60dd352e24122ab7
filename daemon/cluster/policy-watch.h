/* Follows the cluster's MachineConfiguration, and whether its operator has caught up with the last edit. */
#pragma once

#include "daemon/kube/api.h"

typedef struct McaPolicyWatch McaPolicyWatch;

/* mca_policy_watch_get() has a new answer. Called from the main loop. */
typedef void (*McaPolicyWatchFunc)(gpointer data);

McaPolicyWatch *mca_policy_watch_new(McaApi *api, McaPolicyWatchFunc changed, gpointer data);
void mca_policy_watch_free(McaPolicyWatch *watch);

/* NULL until the first attempt has ended. Then an object with up to four members: "accepted", which is what
 * mca_node_policy_get_accepted() gives; the "doubt" and "overdue" of a McaNodePolicy; and "forbidden". */
json_t *mca_policy_watch_get(const McaPolicyWatch *watch);
