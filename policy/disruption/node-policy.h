/* What an admin has decided about updates, in the MachineConfiguration called "cluster": what each change
 * costs, and which differences from the install are let be. It is no part of a config. */
#pragma once

#include "common/document/schema.h"
#include "common/update/change.h"

#define MCA_POLICY_NAME "cluster"

typedef enum {
    MCA_RULE_FILE,
    MCA_RULE_UNIT,
    MCA_RULE_SSHKEY,
} McaRuleKind;

typedef struct {
    McaRuleKind kind;
    char *subject;      /* a path, which covers all below it; a unit's name; or NULL */
    GPtrArray *actions; /* McaAction, with no cause */
    gboolean special;   /* also a drain, unless it is a safe change of registries.conf */
    gboolean is_default;
} McaRule;

/* Counted, and shared between targets and plans. */
typedef struct {
    GPtrArray *rules;      /* McaRule, no two for one subject */
    GPtrArray *overridden; /* the install-time parts that may differ, such as "config.storage.disks" */
    json_t *manifest;      /* enough to read this again; NULL for the defaults */
    char *doubt;           /* why these may not be the rules that the admin wants, or NULL */
    gboolean overdue;      /* that has lasted too long to wait for its end */
} McaNodePolicy;

/* The defaults. */
McaNodePolicy *mca_node_policy_new(void);
McaNodePolicy *mca_node_policy_ref(McaNodePolicy *policy);
void mca_node_policy_unref(McaNodePolicy *policy);

/* Reads @object, which may be NULL. Its status replaces the defaults, unless that is
 * for an older generation, and its spec goes on top. With a problem in the findings it is not to be used. */
McaNodePolicy *mca_node_policy_read(json_t *object, const McaReading *reading);

/* The same for one that was stored or fetched. @file names it in messages. */
McaNodePolicy *mca_node_policy_parse(GBytes *bytes, const char *file, McaFindings *findings);

/* What a node under a controller goes by, of a cluster's @object: the rules that the operator last accepted.
 * *@behind is set to whether it has yet to see the latest edit. */
json_t *mca_node_policy_get_accepted(const json_t *object, gboolean *behind);

/* The rule for @change, or NULL. */
const McaRule *mca_node_policy_find(const McaNodePolicy *policy, const McaChange *change);

/* Such as "files /etc/chrony.conf", "units crio.service" or "sshkey". */
char *mca_rule_describe(const McaRule *rule);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaNodePolicy, mca_node_policy_unref)
