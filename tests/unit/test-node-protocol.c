#include "policy/node/node-protocol.h"

#include <string.h>

typedef struct {
    const char *name;
    const char *node; /* words: KEY=VALUE, "cordoned", or "by-others" */
    McaNodeReport report;
    const char *expected; /* words: KEY=VALUE, -KEY for a deletion, "drained", "reported" */
} Case;

#define ON_A "currentConfig=a desiredConfig=a state=Done "
#define TO_B "currentConfig=a desiredConfig=b state=Working "
#define PAIR(request, answer) "desiredDrain=" request " lastAppliedDrain=" answer " "
#define MARK "mcagent/keep-cordon=true "
#define BLANKS "reason= post-config-action="

/* clang-format off */
#define DRAIN_FOR_B {"Working", .config = "a", .drain_for = "b"}
#define DONE(name) {"Done", .config = (name)}

static const Case cases[] = {
    {"working-is-written", ON_A, {"Working"}, "state=Working"},
    {"working-keeps-degraded", "state=Degraded reason=x", {"Working"}, "reported"},
    {"working-keeps-unreconcilable", "state=Unreconcilable", {"Working"}, "reported"},
    {"degraded-comes-with-its-reason", TO_B, {"Degraded", "x"}, "state=Degraded reason=x"},
    {"a-new-reason-replaces-the-old", "state=Degraded reason=x", {"Degraded", "y"}, "reason=y"},
    {"unreconcilable-replaces-degraded", "state=Degraded reason=x", {"Unreconcilable", "x"},
     "state=Unreconcilable"},
    {"unreconcilable-names-the-config-that-is", ON_A, {"Unreconcilable", "x", "a", .desired = "b"},
     "state=Unreconcilable reason=can't reconcile config a with b: x"},
    {"a-reason-is-made-valid", "state=Degraded", {"Degraded", "\xff"}, "reason=\xef\xbf\xbd"},
    {"a-reboot-is-announced", TO_B, {"Working", .rebooting = TRUE}, "post-config-action=Rebooting"},
    {"a-past-reboot-is-blanked", TO_B "post-config-action=Rebooting", {"Working"}, "post-config-action="},

    {"drain/is-requested", ON_A, DRAIN_FOR_B, "state=Working desiredDrain=drain-b"},
    {"drain/is-requested-while-degraded", "state=Degraded", DRAIN_FOR_B, "desiredDrain=drain-b"},
    {"drain/a-cordon-is-no-answer", TO_B "desiredDrain=drain-b cordoned", DRAIN_FOR_B, "reported"},
    {"drain/is-complete-once-answered", TO_B PAIR("drain-b", "drain-b") "cordoned", DRAIN_FOR_B,
     "drained reported"},
    {"drain/for-another-config-does-not-count", TO_B PAIR("drain-c", "drain-c") "cordoned", DRAIN_FOR_B,
     "desiredDrain=drain-b"},
    {"drain/a-stale-answer-is-cleared", TO_B PAIR("drain-b", "drain-b"), DRAIN_FOR_B,
     "desiredDrain=uncordon-a"},
    {"drain/does-not-overtake-an-uncordon", TO_B PAIR("uncordon-a", "drain-b") "cordoned", DRAIN_FOR_B, ""},
    {"drain/follows-the-uncordon", TO_B PAIR("uncordon-a", "uncordon-a"), DRAIN_FOR_B,
     "desiredDrain=drain-b"},
    {"drain/is-skipped-on-a-single-node", TO_B "controlPlaneTopology=SingleReplica", DRAIN_FOR_B,
     "drained reported"},

    {"withdraw/names-the-verified-config", TO_B "desiredDrain=drain-b", {"Working", .config = "z"},
     "desiredDrain=uncordon-z"},
    {"withdraw/falls-back-on-the-annotation", TO_B PAIR("drain-b", "drain-b"), {"Working"},
     "desiredDrain=uncordon-a"},
    {"withdraw/needs-no-config", "state=Working desiredDrain=drain-b", {"Working"},
     "desiredDrain=uncordon-none"},
    {"withdraw/does-not-delay-degraded", TO_B "desiredDrain=drain-b", {"Degraded", "x", "a"},
     "state=Degraded reason=x desiredDrain=uncordon-a"},
    {"withdraw/differs-from-the-last-answer", TO_B PAIR("drain-b", "uncordon-a") "cordoned", {"Working"},
     "desiredDrain=uncordon-a-again"},
    {"withdraw/happens-once", TO_B PAIR("uncordon-a-again", "uncordon-a"), {"Working"}, "reported"},
    {"withdraw/also-when-settled", ON_A PAIR("drain-b", "drain-b"), DONE("a"), "desiredDrain=uncordon-a"},

    {"done/asks-to-uncordon-first", TO_B PAIR("drain-b", "drain-b"), DONE("b"), "desiredDrain=uncordon-b"},
    {"done/asks-without-a-drain-too", TO_B, DONE("b"), "desiredDrain=uncordon-b"},
    {"done/asks-on-a-single-node-too", TO_B "controlPlaneTopology=SingleReplica", DONE("b"),
     "desiredDrain=uncordon-b"},
    {"done/waits-for-the-answer", TO_B PAIR("uncordon-b", "drain-b"), DONE("b"), ""},
    {"done/waits-for-a-withdrawal", TO_B PAIR("uncordon-a-again", "uncordon-a"), DONE("a"), ""},
    {"done/is-one-patch", TO_B PAIR("uncordon-b", "uncordon-b") "reason=x post-config-action=Rebooting",
     {"Done", .config = "b", .image = "i"}, "state=Done currentConfig=b currentImage=i " BLANKS},
    {"done/may-lag-behind-desired", TO_B PAIR("uncordon-z", "uncordon-z"), DONE("z"),
     "state=Done currentConfig=z " BLANKS},
    {"done/deletes-the-image", ON_A PAIR("uncordon-a", "uncordon-a") "currentImage=i " BLANKS, DONE("a"),
     "-currentImage"},
    {"done/deletes-empty-images", ON_A PAIR("uncordon-a", "uncordon-a") "currentImage= desiredImage= " BLANKS,
     {"Done", .config = "a", .image = ""}, "-currentImage -desiredImage"},
    {"done/leaves-a-settled-node-alone", ON_A, DONE("a"), "reported"},
    {"done/without-a-drain-leaves-an-admins-cordon", TO_B PAIR("uncordon-a", "uncordon-a") "cordoned " BLANKS,
     DONE("b"), "state=Done currentConfig=b"},
    {"done/leaves-an-admins-cordon", ON_A PAIR("uncordon-z", "uncordon-z") "cordoned", DONE("a"), "reported"},
    {"done/with-nothing-applied-is-silent", TO_B, DONE(NULL), "reported"},

    {"cordon/is-marked-with-the-request", TO_B "cordoned", DRAIN_FOR_B, MARK "desiredDrain=drain-b"},
    {"cordon/is-marked-during-the-drain", TO_B "desiredDrain=drain-b cordoned by-others", DRAIN_FOR_B,
     "mcagent/keep-cordon=true"},
    {"cordon/is-no-drain", TO_B PAIR("drain-b", "uncordon-a") MARK "cordoned", DRAIN_FOR_B, "reported"},
    {"cordon/outlasts-the-update", TO_B PAIR("drain-b", "drain-b") MARK "cordoned " BLANKS, DONE("b"),
     PAIR("uncordon-b", "uncordon-b") "state=Done currentConfig=b"},
    {"cordon/outlasts-a-withdrawal", TO_B PAIR("drain-b", "uncordon-a") MARK "cordoned",
     {"Working", .config = "a"}, "desiredDrain=uncordon-a"},
    {"cordon/outlasts-a-late-answer", ON_A PAIR("uncordon-a", "drain-b") MARK "cordoned", DONE("a"),
     "lastAppliedDrain=uncordon-a"},
    {"cordon/overtakes-an-uncordon", ON_A PAIR("uncordon-a", "drain-b") "cordoned by-others", DONE("a"),
     MARK "lastAppliedDrain=uncordon-a"},
    {"cordon/takes-its-mark-along", ON_A MARK, DONE("a"), "-mcagent/keep-cordon"},

    {"finalize/is-told", TO_B, {"Working", .finalize_error = "x"}, "ostree-finalize-staged-failure=x"},
    {"finalize/is-blanked", ON_A "ostree-finalize-staged-failure=x", DONE("a"),
     "ostree-finalize-staged-failure="},

    {"side-problem/lets-the-update-end", TO_B PAIR("uncordon-b", "uncordon-b") BLANKS,
     {"Done", .config = "b", .side_problem = "x"}, "state=Degraded currentConfig=b reason=x"},
    {"side-problem/is-told-once", "currentConfig=a state=Degraded reason=x",
     {"Done", .config = "a", .side_problem = "x"}, "reported"},
    {"side-problem/hides-no-past-reboot", "currentConfig=a state=Degraded reason=x post-config-action=Rebooting",
     {"Done", .config = "a", .side_problem = "x"}, "post-config-action="},
    {"side-problem/yields-to-an-update", TO_B, {"Working", .side_problem = "x"}, "reported"},
};
/* clang-format on */

static McaNode *
parse_node(const char *text)
{
    McaNode *node = g_new0(McaNode, 1);
    g_auto(GStrv) words = g_strsplit(text, " ", -1);

    node->cordoned = g_strv_contains((const char *const *)words, "cordoned");
    node->cordoned_by_others = g_strv_contains((const char *const *)words, "by-others");
    for (McaNodeKey key = 0; key < MCA_NODE_KEY_COUNT; key++) {
        g_autofree char *prefix = g_strconcat(mca_node_key_name(key), "=", NULL);
        for (char **word = words; *word != NULL; word++)
            if (g_str_has_prefix(*word, prefix))
                node->annotations[key] = g_strdup(*word + strlen(prefix));
    }
    return node;
}

static char *
describe_step(const McaNodeStep *step)
{
    GString *text = g_string_new(NULL);

    for (const McaNodeEdit *edit = step->edits; edit < step->edits + step->edit_count; edit++) {
        if (edit->value != NULL)
            g_string_append_printf(text, "%s=%s ", mca_node_key_name(edit->key), edit->value);
        else
            g_string_append_printf(text, "-%s ", mca_node_key_name(edit->key));
    }
    g_string_append(text, step->drained ? "drained " : "");
    g_string_append(text, step->reported ? "reported" : "");
    return g_strchomp(g_string_free(text, FALSE));
}

static void
test_case(gconstpointer data)
{
    const Case *test = data;
    g_autoptr(McaNode) node = parse_node(test->node);
    g_autoptr(McaNodeStep) step = mca_node_next_step(node, &test->report);
    g_autofree char *outcome = describe_step(step);
    g_assert_cmpstr(outcome, ==, test->expected);
}

static void
test_reason_is_cut_between_characters(void)
{
    g_autoptr(GString) reason = g_string_new("x");
    for (guint i = 0; i < MCA_MAX_REASON_CHARACTERS; i++)
        g_string_append(reason, "€");

    g_autoptr(McaNode) node = parse_node("state=Degraded");
    g_autoptr(McaNodeStep) step = mca_node_next_step(node, &(McaNodeReport){"Degraded", reason->str});
    g_assert_cmpuint(step->edit_count, ==, 1);
    g_assert_cmpstr(step->edits[0].value, ==, g_string_truncate(reason, reason->len - strlen("€"))->str);
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/node-protocol/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/node-protocol/reason-is-cut-between-characters", test_reason_is_cut_between_characters);
    return g_test_run();
}
