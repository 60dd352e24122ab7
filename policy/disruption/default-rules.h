/* The rules of a node disruption policy, and those that it starts with. */
#pragma once

#include "policy/disruption/node-policy.h"

#define MCA_CRIO_UNIT "crio.service"

/* With no actions. */
McaRule *mca_rule_new(McaRuleKind kind, const char *subject);
void mca_rule_free(McaRule *rule);

/* An array that owns them. */
GPtrArray *mca_default_rules_new(void);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRule, mca_rule_free)
