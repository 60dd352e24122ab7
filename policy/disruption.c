#include "policy/disruption.h"

#include "common/collections.h"
#include "common/paths.h"
#include "common/text.h"
#include "policy/registries-change.h"
#include "policy/unit-search.h"

#define REGISTRIES_CONF "/etc/containers/registries.conf"
#define ANCHORS "/etc/pki/ca-trust/source/anchors/"
#define CA_TRUST "coreos-update-ca-trust.service"
#define MAX_RULE_ACTIONS 2

typedef struct {
    McaActionType type;
    const char *service;
} RuleAction;

typedef struct {
    const char *subject; /* a path, which covers all below it, or a unit's name */
    guint count;
    RuleAction actions[MAX_RULE_ACTIONS];
} Rule;

/* Services restart in the order of this table: trust first, then what relies on it. */
static const Rule rules[] = {
    {"/var/lib/kubelet/config.json"},
    {"/etc/nmstate/openshift"},
    {ANCHORS "iri-root-ca.crt", 1, {{MCA_ACTION_RESTART, CA_TRUST}}},
    {ANCHORS "openshift-config-user-ca-bundle.crt",
     2,
     {{MCA_ACTION_RESTART, CA_TRUST}, {MCA_ACTION_RESTART, "crio.service"}}},
    {MCA_RECORDS_DIR "/no-reboot/containers-gpg.pub", 1, {{MCA_ACTION_RELOAD, "crio.service"}}},
    {"/etc/containers/policy.json", 1, {{MCA_ACTION_RELOAD, "crio.service"}}},
    {"/etc/containers/registries.d", 1, {{MCA_ACTION_RELOAD, "crio.service"}}},
    {"/etc/crio/policies", 1, {{MCA_ACTION_RELOAD, "crio.service"}}},
    {REGISTRIES_CONF, 1, {{MCA_ACTION_RELOAD, "crio.service"}}},
    {"/etc/kubernetes/credential-providers", 1, {{MCA_ACTION_RESTART, "kubelet.service"}}},
    {MCA_UNITS_DIR "/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf",
     2,
     {{MCA_ACTION_DAEMON_RELOAD}, {MCA_ACTION_RESTART, "kubelet.service"}}},
    {"/etc/iri-registry", 1, {{MCA_ACTION_RESTART, "iri-registry.service"}}},
    {"/usr/local/bin/load-registry-image.sh", 1, {{MCA_ACTION_RESTART, "iri-registry.service"}}},
    {"iri-registry.service", 2, {{MCA_ACTION_DAEMON_RELOAD}, {MCA_ACTION_RESTART, "iri-registry.service"}}},
};

/* No subject of the table lies below another, so at most one covers a change. */
static gboolean
covers(const Rule *rule, const McaChange *change)
{
    return change->kind > MCA_KIND_KERNEL_ARGUMENTS && change->kind != MCA_KIND_USER &&
           mca_path_is_within(change->name, rule->subject);
}

static gboolean
needs_reboot(const McaChange *change)
{
    for (gsize i = 0; i < G_N_ELEMENTS(rules); i++)
        if (covers(&rules[i], change))
            return FALSE;
    return change->kind != MCA_KIND_USER;
}

static void
add_once(GPtrArray *actions, RuleAction wanted, const McaChange *change)
{
    MCA_FOREACH (const McaAction, action, actions)
        if (g_strcmp0(action->service, wanted.service) == 0 &&
            (action->type == wanted.type ||
             (action->type == MCA_ACTION_RESTART && wanted.type == MCA_ACTION_RELOAD)))
            return;

    g_autofree char *cause = g_strdup_printf("%s %s", mca_kind_names[change->kind], change->name);
    mca_actions_add(actions, wanted.type, wanted.service, cause);
}

/* Running pods must not lose a registry that they may pull from again. */
static void
drain_unless_registries_are_safe(McaPlan *plan)
{
    MCA_FOREACH (const McaStep, step, plan->steps->paths) {
        if (step->change == NULL || !g_str_equal(step->change->name, REGISTRIES_CONF))
            continue;
        g_autofree char *before = mca_text_from_bytes(step->before->contents);
        g_autofree char *after = mca_text_from_bytes(step->after->contents);
        if (step->before->target != NULL || step->after->target != NULL ||
            !mca_registries_change_is_safe(before, after))
            add_once(plan->actions, (RuleAction){MCA_ACTION_DRAIN}, step->change);
    }
}

static void
add_actions_of_type(McaPlan *plan, McaActionType type)
{
    for (gsize i = 0; i < G_N_ELEMENTS(rules); i++)
        for (guint k = 0; k < rules[i].count; k++)
            MCA_FOREACH (const McaChange, change, plan->changes)
                if (rules[i].actions[k].type == type && covers(&rules[i], change))
                    add_once(plan->actions, rules[i].actions[k], change);
}

void
mca_disruption_decide(McaPlan *plan)
{
    MCA_FOREACH (const McaChange, change, plan->changes) {
        if (needs_reboot(change)) {
            add_once(plan->actions, (RuleAction){MCA_ACTION_DRAIN}, change);
            add_once(plan->actions, (RuleAction){MCA_ACTION_REBOOT}, change);
            return;
        }
    }

    if (plan->boot_cause != NULL) {
        mca_actions_add(plan->actions, MCA_ACTION_DRAIN, NULL, plan->boot_cause);
        mca_actions_add(plan->actions, MCA_ACTION_REBOOT, NULL, plan->boot_cause);
        return;
    }

    drain_unless_registries_are_safe(plan);
    add_actions_of_type(plan, MCA_ACTION_DAEMON_RELOAD);
    add_actions_of_type(plan, MCA_ACTION_RESTART);
    add_actions_of_type(plan, MCA_ACTION_RELOAD);

    MCA_FOREACH (const McaAction, action, plan->actions) {
        g_autofree char *path = action->service != NULL ? mca_unit_find(plan->result, action->service) : NULL;
        if (action->service != NULL && path == NULL)
            mca_findings_warn(plan->findings, "%s: the host has no %s, so its %s is skipped", action->cause,
                              action->service, action->type == MCA_ACTION_RELOAD ? "reload" : "restart");
    }
}

void
mca_disruption_decide_repair(McaPlan *plan)
{
    g_ptr_array_set_size(plan->actions, 0);
    MCA_FOREACH (const McaChange, change, plan->changes)
        if (change->kind == MCA_KIND_UNIT || mca_path_is_within(change->name, MCA_UNITS_DIR))
            add_once(plan->actions, (RuleAction){MCA_ACTION_DAEMON_RELOAD}, change);
    add_actions_of_type(plan, MCA_ACTION_RESTART);
    add_actions_of_type(plan, MCA_ACTION_RELOAD);
}
