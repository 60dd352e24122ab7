#include "policy/disruption/disruption.h"

#include "common/collections.h"
#include "common/image/registries.h"
#include "common/paths.h"
#include "common/text.h"
#include "policy/disruption/default-rules.h"
#include "policy/disruption/registries-change.h"
#include "policy/startup/unit-programs.h"
#include "policy/startup/unit-search.h"

/* A rule that applies, and how far its actions have been taken over. */
typedef struct {
    const McaRule *rule;
    const McaChange *change; /* the first that it covers */
    guint next;
} Match;

/* @rule may be NULL. */
static void
add_once(McaPlan *plan, McaActionType type, const char *service, const McaChange *change, const McaRule *rule)
{
    MCA_FOREACH (const McaAction, action, plan->actions)
        if (g_strcmp0(action->service, service) == 0 &&
            (action->type == type || (action->type == MCA_ACTION_RESTART && type == MCA_ACTION_RELOAD)))
            return;

    g_autofree char *cause = g_strdup_printf("%s %s", mca_kind_names[change->kind], change->name);
    McaAction *action = mca_actions_add(plan->actions, type, service, cause);
    action->rule = rule != NULL ? mca_rule_describe(rule) : NULL;
    action->by_default = rule == NULL || rule->is_default;
}

/* In the order of the policy. */
static GPtrArray *
match_rules(const McaPlan *plan)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);
    GPtrArray *matches = g_ptr_array_new_with_free_func(g_free);

    for (guint i = plan->changes->len; i > 0; i--) {
        McaChange *change = plan->changes->pdata[i - 1];
        g_hash_table_insert(firsts, (gpointer)mca_node_policy_find(plan->policy, change), change);
    }
    MCA_FOREACH (const McaRule, rule, plan->policy->rules) {
        const Match match = {rule, g_hash_table_lookup(firsts, rule)};
        if (match.change != NULL)
            g_ptr_array_add(matches, g_memdup2(&match, sizeof match));
    }
    return matches;
}

/* The next action of @type that @match asks for and @plan lacks, or NULL. */
static const McaAction *
peek(const McaPlan *plan, Match *match, McaActionType type)
{
    for (; match->next < match->rule->actions->len; match->next++) {
        const McaAction *action = match->rule->actions->pdata[match->next];
        if (action->type == type &&
            !g_ptr_array_find_with_equal_func(plan->actions, action, mca_action_equal, NULL))
            return action;
    }
    return NULL;
}

static gboolean
is_wanted_later(const GPtrArray *matches, const McaAction *action)
{
    MCA_FOREACH (const Match, match, matches)
        for (guint i = match->next + 1; i < match->rule->actions->len; i++)
            if (mca_action_equal(match->rule->actions->pdata[i], action))
                return TRUE;
    return FALSE;
}

/* The first whose next action no rule wants after another. If the rules contradict each other, the first. */
static Match *
choose_next(const McaPlan *plan, const GPtrArray *matches, McaActionType type)
{
    Match *first = NULL;

    MCA_FOREACH (Match, match, matches)
        if (peek(plan, match, type) != NULL && first == NULL)
            first = match;
    MCA_FOREACH (Match, match, matches) {
        const McaAction *action = peek(plan, match, type);
        if (action != NULL && !is_wanted_later(matches, action))
            return match;
    }
    return first;
}

static void
add_actions_of_type(McaPlan *plan, const GPtrArray *matches, McaActionType type)
{
    MCA_FOREACH (Match, match, matches)
        match->next = 0;
    for (Match *match; (match = choose_next(plan, matches, type)) != NULL; match->next++)
        add_once(plan, type, peek(plan, match, type)->service, match->change, match->rule);
}

static gboolean
is_acted_on(const GPtrArray *matches, const char *unit)
{
    MCA_FOREACH (const Match, match, matches)
        MCA_FOREACH (const McaAction, action, match->rule->actions)
            if (g_strcmp0(action->service, unit) == 0)
                return TRUE;
    return FALSE;
}

static void
add_service_actions(McaPlan *plan, const GPtrArray *matches)
{
    add_actions_of_type(plan, matches, MCA_ACTION_DAEMON_RELOAD);
    /* A rule that forgets it must not have a unit run as it was defined before the update. */
    MCA_FOREACH (const McaChange, change, plan->changes)
        if (change->kind == MCA_KIND_UNIT && is_acted_on(matches, change->name))
            add_once(plan, MCA_ACTION_DAEMON_RELOAD, NULL, change, NULL);
    add_actions_of_type(plan, matches, MCA_ACTION_RESTART);
    add_actions_of_type(plan, matches, MCA_ACTION_RELOAD);
}

/* Running pods must not lose a registry that they may pull from again. */
static gboolean
is_safe_for_pods(const McaStep *step)
{
    if (!g_str_equal(step->change->name, MCA_REGISTRIES_CONF) || step->before->target != NULL ||
        step->after->target != NULL)
        return FALSE;

    g_autofree char *before = mca_text_from_bytes(step->before->contents);
    g_autofree char *after = mca_text_from_bytes(step->after->contents);
    return mca_registries_change_is_safe(before, after);
}

static void
drain_for_special_rules(McaPlan *plan)
{
    MCA_FOREACH (const McaStep, step, plan->steps->paths) {
        const McaRule *rule = step->change != NULL ? mca_node_policy_find(plan->policy, step->change) : NULL;
        if (rule != NULL && rule->special && !is_safe_for_pods(step))
            add_once(plan, MCA_ACTION_DRAIN, NULL, step->change, rule);
    }
}

static void
reboot_for(McaPlan *plan, const McaChange *change, const McaRule *rule)
{
    g_ptr_array_set_size(plan->actions, 0);
    add_once(plan, MCA_ACTION_DRAIN, NULL, change, rule);
    add_once(plan, MCA_ACTION_REBOOT, NULL, change, rule);
}

/* An agent that its new unit keeps from starting could take nothing back. Only a boot has a deadline for
 * that. */
static void
reboot_rather_than_risk_the_agent(McaPlan *plan)
{
    const McaAction restart = {MCA_ACTION_RESTART, MCA_AGENT_UNIT};
    if (!g_ptr_array_find_with_equal_func(plan->actions, &restart, mca_action_equal, NULL))
        return;

    MCA_FOREACH (const McaStep, step, plan->steps->paths) {
        if (step->change == NULL || !g_str_has_prefix(step->path, MCA_UNITS_DIR "/" MCA_AGENT_UNIT))
            continue;
        mca_findings_warn(plan->findings,
                          "the agent's own unit changes, so a reboot stands in for its restart");
        reboot_for(plan, step->change, NULL);
        return;
    }
}

static gboolean
can_run(const McaPlan *plan, const McaAction *action)
{
    g_autofree char *path = mca_unit_find(plan->result, action->service);
    if (path != NULL || action->type != MCA_ACTION_RESTART ||
        !g_str_equal(action->service, MCA_CA_TRUST_UNIT))
        return path != NULL;

    g_autoptr(McaInode) program =
        mca_tree_follow(plan->result, MCA_CA_TRUST_PROGRAM, MCA_LOOKUP_METADATA, NULL);
    return program != NULL && program->type == MCA_INODE_FILE;
}

/* These only warn, since /run may hold more of a unit, and one that is not running is not reloaded. */
static void
check_action(McaPlan *plan, const McaAction *action)
{
    gboolean reload = action->type == MCA_ACTION_RELOAD;

    if (!can_run(plan, action))
        mca_findings_warn(plan->findings,
                          "%s: the host has no %s, so its %s is skipped, unless the unit is made at run time",
                          action->cause, action->service, reload ? "reload" : "restart");
    else if (reload && !action->by_default && mca_unit_lacks_reload(plan->result, action->service))
        mca_findings_warn(plan->findings,
                          "%s: %s has no ExecReload=, so if it is running, its reload takes the update back; "
                          "write Restart in the rule for %s",
                          action->cause, action->service, action->rule);
}

static void
weigh_doubt(McaPlan *plan)
{
    const McaNodePolicy *policy = plan->policy;
    if (policy->doubt == NULL || plan->changes->len == 0 || mca_plan_changes_os(plan) ||
        plan->boot_cause != NULL)
        return;

    plan->awaits_policy = !policy->overdue;
    if (policy->overdue)
        mca_findings_refuse(plan->findings, MCA_ERROR_CLUSTER_UNAVAILABLE,
                            "what the update costs is not known, since %s", policy->doubt);
    else
        mca_findings_warn(plan->findings, "the disruption may yet change, since %s", policy->doubt);
}

void
mca_disruption_decide(McaPlan *plan)
{
    weigh_doubt(plan);
    MCA_FOREACH (const McaChange, change, plan->changes) {
        const McaRule *rule = mca_node_policy_find(plan->policy, change);
        if (rule == NULL || mca_actions_have(rule->actions, MCA_ACTION_REBOOT)) {
            reboot_for(plan, change, rule);
            return;
        }
    }
    if (plan->boot_cause != NULL) {
        mca_actions_add(plan->actions, MCA_ACTION_DRAIN, NULL, plan->boot_cause)->by_default = TRUE;
        mca_actions_add(plan->actions, MCA_ACTION_REBOOT, NULL, plan->boot_cause)->by_default = TRUE;
        return;
    }

    g_autoptr(GPtrArray) matches = match_rules(plan);
    add_actions_of_type(plan, matches, MCA_ACTION_DRAIN);
    drain_for_special_rules(plan);
    add_service_actions(plan, matches);
    reboot_rather_than_risk_the_agent(plan);

    MCA_FOREACH (const McaAction, action, plan->actions)
        if (action->service != NULL)
            check_action(plan, action);
}

void
mca_disruption_decide_repair(McaPlan *plan)
{
    g_autoptr(GPtrArray) matches = match_rules(plan);

    /* A repair never drains, so it leaves out what a rule allows only on a drained node. */
    for (guint i = matches->len; i > 0; i--)
        if (mca_actions_have(((const Match *)matches->pdata[i - 1])->rule->actions, MCA_ACTION_DRAIN))
            g_ptr_array_remove_index(matches, i - 1);

    g_ptr_array_set_size(plan->actions, 0);
    MCA_FOREACH (const McaChange, change, plan->changes)
        if (change->kind == MCA_KIND_UNIT || mca_path_is_within(change->name, MCA_UNITS_DIR))
            add_once(plan, MCA_ACTION_DAEMON_RELOAD, NULL, change, NULL);
    add_service_actions(plan, matches);
}
