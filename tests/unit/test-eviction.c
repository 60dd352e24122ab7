#include "policy/node/eviction.h"

#include <string.h>

#define NOW 1000
#define CRITICAL 2000000000

static void
test_decides_which_pods_go(void)
{
    static const char letters[] = {
        [MCA_POD_STAYS] = 's', [MCA_POD_DEFERRED] = 'd', [MCA_POD_LEAVING] = 'l', [MCA_POD_GOES] = 'g'};
    static const struct {
        const char *fates;
        McaPod pods[4];
        gboolean kubelet_down;
        gint64 next;
    } cases[] = {
        {""},
        {"gsss", {{0}, {.mirror = TRUE}, {.daemon_set = TRUE}, {.finished = TRUE}}},
        {"ss", {{.daemon_set = TRUE, .grace_ends = NOW + 30}, {.finished = TRUE, .grace_ends = 1}}},
        {"ll", {{.grace_ends = NOW + 30}, {.grace_ends = 1}}},
        {"dg", {{.priority = CRITICAL}, {.priority = CRITICAL - 1}}},
        {"dl", {{.priority = CRITICAL + 1000}, {.grace_ends = NOW + 30}}},
        {"gls", {{.priority = CRITICAL}, {.priority = CRITICAL, .grace_ends = NOW}, {.daemon_set = TRUE}}},
        {"gsl", {{.comebacks = 1}, {.comebacks = 2}, {.comebacks = 2, .grace_ends = NOW}}},
        {"gsll",
         {{0}, {.grace_ends = NOW - 60}, {.grace_ends = NOW}, {.grace_ends = NOW - 59}},
         TRUE,
         NOW + 1},
        {"sg", {{.grace_ends = 1}, {.priority = CRITICAL}}, TRUE},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        guint count = strlen(cases[i].fates);
        McaPodFate fates[4];
        char found[5] = "";

        gint64 next = mca_eviction_decide(cases[i].pods, fates, count, cases[i].kubelet_down, NOW);
        for (guint pod = 0; pod < count; pod++)
            found[pod] = letters[fates[pod]];
        g_assert_cmpstr(found, ==, cases[i].fates);
        g_assert_cmpint(next, ==, cases[i].next);
    }
}

static void
test_lifts_only_its_own_cordon(void)
{
    static const struct {
        McaCordonFacts facts;
        McaCordonStep to_drain;
        McaCordonStep to_give_back;
    } cases[] = {
        {{0}, MCA_CORDON_SET, MCA_CORDON_KEEP},
        {{.marked = TRUE}, MCA_CORDON_SET, MCA_CORDON_DISOWN},
        {{.cordoned = TRUE}, MCA_CORDON_KEEP, MCA_CORDON_KEEP},
        {{.cordoned = TRUE, .claimed = TRUE}, MCA_CORDON_KEEP, MCA_CORDON_KEEP},
        {{.cordoned = TRUE, .marked = TRUE}, MCA_CORDON_KEEP, MCA_CORDON_LIFT},
        {{.cordoned = TRUE, .marked = TRUE, .claimed = TRUE}, MCA_CORDON_KEEP, MCA_CORDON_DISOWN},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_cmpint(mca_eviction_decide_cordon(&cases[i].facts, TRUE), ==, cases[i].to_drain);
        g_assert_cmpint(mca_eviction_decide_cordon(&cases[i].facts, FALSE), ==, cases[i].to_give_back);
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/eviction/decides-which-pods-go", test_decides_which_pods_go);
    g_test_add_func("/eviction/lifts-only-its-own-cordon", test_lifts_only_its_own_cordon);
    return g_test_run();
}
