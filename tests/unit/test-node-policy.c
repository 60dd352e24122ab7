/* What changes cost under a policy, and what is wrong with a faulty one. */
#include "common/collections.h"
#include "common/host/overlay.h"
#include "policy/disruption/disruption.h"

#define RELOAD(name) "{type: Reload, reload: {serviceName: " name ".service}}"
#define RESTART(name) "{type: Restart, restart: {serviceName: " name ".service}}"
#define JUST(type) "{type: " type "}"
#define PATH(path, actions) "{path: " path ", actions: [" actions "]},"
#define UNIT(name, actions) "{name: " name ", actions: [" actions "]},"
#define SPEC(text) "spec: {nodeDisruptionPolicy: {" text "}},"
#define STATUS(generation, text)                                                                             \
    "status: {observedGeneration: " generation ", nodeDisruptionPolicyStatus: {clusterPolicies: {" text "}}" \
    "},"
#define FILES(rules) SPEC("files: [" rules "]")
#define POLICY_JSON "/etc/containers/policy.json"

static McaNodePolicy *
parse(const char *members, McaFindings *findings)
{
    g_autofree char *text = g_strdup_printf("{%s metadata: {name: cluster, generation: 2}}", members);
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    return mca_node_policy_parse(bytes, "p.yaml", findings);
}

/* A word of @changes is a path, a unit, "core" or "quiet", which is a kernel argument. */
static McaPlan *
plan_for(McaNodePolicy *policy, const char *changes)
{
    McaPlan *plan = g_new(McaPlan, 1);
    g_auto(GStrv) words = g_strsplit(changes, " ", 0);

    *plan = (McaPlan){mca_findings_new(),
                      mca_changes_new(),
                      mca_actions_new(),
                      .steps = mca_steps_new(),
                      .result = mca_overlay_new(NULL),
                      .policy = mca_node_policy_ref(policy)};
    for (GStrv word = words; *word != NULL; word++) {
        McaKind kind = **word == '/' ? MCA_KIND_FILE : MCA_KIND_UNIT;
        if (strpbrk(*word, "./") == NULL)
            kind = g_str_equal(*word, "core") ? MCA_KIND_USER : MCA_KIND_KERNEL_ARGUMENTS;
        mca_changes_add(plan->changes, kind, MCA_VERB_ADD, *word, NULL);
    }
    mca_disruption_decide(plan);
    return plan;
}

static void
assert_actions(const McaPlan *plan, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    MCA_FOREACH (const McaAction, action, plan->actions) {
        g_string_append_printf(text, "%s%s", text->len > 0 ? " " : "", mca_action_names[action->type]);
        if (action->service != NULL)
            g_string_append_printf(text, ":%.*s", (int)strcspn(action->service, "."), action->service);
    }
    g_assert_cmpstr(text->str, ==, expected);
}

/* clang-format off */
static const char *const prices[][3] = {
    /* The longest path, in whole components. */
    {FILES(PATH("/etc/a/b", RELOAD("b")) PATH("/etc/a", RELOAD("a"))), "/etc/a/b/c", "Reload:b"},
    {FILES(PATH("/etc/a", RELOAD("a")) PATH("/etc/a/b", RELOAD("b"))), "/etc/a/bc", "Reload:a"},
    {FILES(PATH("/etc/a", JUST("None")) PATH("/etc/a/b", JUST("Reboot"))), "/etc/a/a /etc/a/b", "Drain Reboot"},
    {FILES(PATH("//etc/./a/", JUST("None"))), "/etc/a/b", ""},
    {FILES(PATH("/etc/a", JUST("None"))), "/etc/ab", "Drain Reboot"},
    {FILES(PATH("/", JUST("None"))), "/etc/a " POLICY_JSON, "Reload:crio"},
    /* Each kind has its own rules, and the OS has none. */
    {FILES(PATH("/", JUST("None"))), "a.service", "Drain Reboot"},
    {FILES(PATH("/", JUST("None"))), "quiet", "Drain Reboot"},
    {SPEC("units: [" UNIT("a.service", RESTART("a")) "]"), "a.service core", "DaemonReload Restart:a"},
    {SPEC("units: [" UNIT("a.service", RELOAD("b")) "]"), "a.service", "Reload:b"},
    {SPEC("sshkey: {actions: [" RELOAD("sshd") "]}"), "core", "Reload:sshd"},
    {SPEC("sshkey: {actions: null}"), "core", ""},
    /* Once each, and in order. */
    {FILES(PATH("/a", RELOAD("a") "," RESTART("b") "," JUST("DaemonReload") "," JUST("Drain"))), "/a/1 /a/2",
     "Drain DaemonReload Restart:b Reload:a"},
    {FILES(PATH("/a", RELOAD("a")) PATH("/b", RESTART("a") "," RESTART("a"))), "/a /b", "Restart:a"},
    {FILES(PATH("/b", RESTART("b")) PATH("/a", RESTART("a"))), "/a /b", "Restart:b Restart:a"},
    {FILES(PATH("/b", RESTART("b")) PATH("/a", RESTART("a")) PATH("/c", RESTART("a") "," RESTART("b"))),
     "/a /b /c", "Restart:a Restart:b"},
    {FILES(PATH("/a", RESTART("a") "," RESTART("b")) PATH("/b", RESTART("b") "," RESTART("a"))), "/a /b",
     "Restart:a Restart:b"},
    /* A spec goes over the defaults or the status, and a status replaces the defaults. */
    {FILES(PATH(POLICY_JSON, JUST("None"))), POLICY_JSON, ""},
    {STATUS("2", "files: [" PATH("/a", RELOAD("a")) "]"), "/a core", "Reload:a"},
    {STATUS("2", "files: [" PATH("/a", RELOAD("a")) "]"), POLICY_JSON, "Drain Reboot"},
    {STATUS("1", "files: [" PATH("/a", RELOAD("a")) "]"), "/a", "Drain Reboot"},
    {STATUS("2", "files: [" PATH("/a", RELOAD("a")) "]") FILES(PATH("/a", RELOAD("b"))), "/a", "Reload:b"},
    {STATUS("2", "files: [" PATH("/a", JUST("Novel")) PATH("b", JUST("None")) "]"), "/a", "Drain Reboot"},
};

static const char *const faults[][2] = {
    {FILES(PATH("a", JUST("None"))), "files[0].path is not an absolute path"},
    {FILES("{actions: [" JUST("None") "]}"), "files[0].path is not an absolute path"},
    {FILES("{path: /a, action: [" JUST("Drain") "]}"), "files[0].actions is missing"},
    {FILES(PATH("/a", JUST("None")) PATH("/a/", JUST("None"))), "files[1].path has a rule already"},
    {FILES(PATH("/a", JUST("reload"))), "files[0].actions[0].type is unknown"},
    {FILES(PATH("/a", JUST("Special"))), "files[0].actions[0].type is unknown"},
    {FILES(PATH("/a", "{}")), "files[0].actions[0].type is missing"},
    {FILES(PATH("/a", JUST("Drain") "," JUST("Reboot"))), "actions[1].type must stand alone"},
    {FILES(PATH("/a", JUST("None") "," JUST("Drain"))), "actions[0].type must stand alone"},
    {FILES(PATH("/a", JUST("Reload"))), "actions[0].reload.serviceName is missing"},
    {FILES(PATH("/a", "{type: Drain, restart: {serviceName: a.service}}")), "restart goes with type Restart"},
    {FILES(PATH("/a", "{type: Restart, restart: {serviceName: crio}}")), "serviceName is no unit's name"},
    {FILES(PATH("/a", RESTART("a@"))), "serviceName is a template"},
    {FILES(PATH("/a", "&d {type: Drain}, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d")), "more than 10 items"},
    {SPEC("units: [" UNIT("a", JUST("None")) "]"), "units[0].name is no unit's name"},
    {SPEC("files: {path: /a}"), "files is a mapping, but must be a list"},
    {"spec: {nodeDisruptionPolicy: [a]},", "nodeDisruptionPolicy is a list"},
    {"spec: {irreconcilableValidationOverrides: {storage: [Luks]}},", "storage[0] is unknown"},
};
/* clang-format on */

static void
test_prices_changes(void)
{
    for (gsize i = 0; i < G_N_ELEMENTS(prices); i++) {
        g_autoptr(McaFindings) findings = mca_findings_new();
        g_autoptr(McaNodePolicy) policy = parse(prices[i][0], findings);
        g_autoptr(McaPlan) plan = plan_for(policy, prices[i][1]);
        g_test_message("%s", prices[i][0]);
        g_assert_true(mca_findings_ok(findings));
        assert_actions(plan, prices[i][2]);

        g_autoptr(GBytes) stored = mca_json_dump(policy->manifest, 0);
        g_autoptr(McaNodePolicy) recalled = mca_node_policy_parse(stored, "stored", findings);
        g_autoptr(McaPlan) again = plan_for(recalled, prices[i][1]);
        assert_actions(again, prices[i][2]);
    }
}

static void
test_names_the_faulty_field(void)
{
    for (gsize i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autoptr(McaFindings) findings = mca_findings_new();
        g_autoptr(McaNodePolicy) policy = parse(faults[i][0], findings);
        g_test_message("%s", faults[i][0]);
        g_assert_cmpuint(findings->problems->len, ==, 1);

        const char *message = ((GError *)findings->problems->pdata[0])->message;
        g_assert_true(g_str_has_prefix(message, "p.yaml:1: "));
        g_assert_nonnull(strstr(message, faults[i][1]));
    }
}

static void
test_a_doubt_holds_up_only_what_the_policy_prices(void)
{
    g_autoptr(McaNodePolicy) policy = mca_node_policy_new();
    policy->doubt = g_strdup("it is stale");

    for (policy->overdue = FALSE; policy->overdue <= TRUE; policy->overdue++) {
        g_autoptr(McaPlan) priced = plan_for(policy, "/etc/a");
        g_autoptr(McaPlan) certain = plan_for(policy, "quiet /etc/a");
        g_autoptr(McaPlan) empty = plan_for(policy, "");
        g_assert_cmpint(priced->awaits_policy, ==, !policy->overdue);
        g_assert_cmpint(mca_findings_ok(priced->findings), ==, !policy->overdue);
        g_assert_true(!certain->awaits_policy && mca_findings_ok(certain->findings));
        g_assert_true(!empty->awaits_policy && mca_findings_ok(empty->findings));
    }
}

static void
test_a_repair_takes_no_action_that_needs_a_drain(void)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaNodePolicy) policy =
        parse(FILES(PATH("/a", RELOAD("a")) PATH("/b", JUST("Drain") "," RESTART("b"))), findings);
    g_autoptr(McaPlan) plan = plan_for(policy, "/a /b /c");

    mca_disruption_decide_repair(plan);
    assert_actions(plan, "Reload:a");
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/node-policy/prices-changes", test_prices_changes);
    g_test_add_func("/node-policy/names-the-faulty-field", test_names_the_faulty_field);
    g_test_add_func("/node-policy/a-doubt-holds-up-only-what-the-policy-prices",
                    test_a_doubt_holds_up_only_what_the_policy_prices);
    g_test_add_func("/node-policy/a-repair-takes-no-action-that-needs-a-drain",
                    test_a_repair_takes_no_action_that_needs_a_drain);
    return g_test_run();
}
