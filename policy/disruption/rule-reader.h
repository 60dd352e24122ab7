/* The rules in a MachineConfiguration. */
#pragma once

#include "policy/disruption/node-policy.h"

#define MCA_RULES_IN_SPEC "spec.nodeDisruptionPolicy"
#define MCA_RULES_IN_STATUS "status.nodeDisruptionPolicyStatus.clusterPolicies"

/* The McaRules at @path of @object, which is one of those two. A status is the operator's work, which an
 * admin cannot correct, so what is odd in it but safe to go on with only warns. */
GPtrArray *mca_rules_read(json_t *object, const char *path, const McaReading *reading);
