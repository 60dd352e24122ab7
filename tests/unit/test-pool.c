#include "common/document/quantity.h"
#include "policy/render/pool.h"

#include <string.h>

#define ROLE "node-role.kubernetes.io/"
#define POOL(name, spec) "{kind: MachineConfigPool, metadata: {name: " name "}, spec: {" spec "}}\n---\n"
#define POOL_FOR(name, label) POOL(name, "nodeSelector: {matchLabels: {" label "}}")

static McaManifests *
parse(const char *text, McaFindings *findings)
{
    McaManifests *manifests = mca_manifests_new();
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    mca_manifests_add(manifests, bytes, "pools.yaml", findings);
    g_assert_true(mca_findings_ok(findings));
    return manifests;
}

/* From "KEY=VALUE KEY". */
static json_t *
make_labels(const char *text)
{
    g_auto(GStrv) pairs = g_strsplit(text, " ", -1);
    json_t *labels = json_object();

    for (GStrv pair = pairs; *pair != NULL; pair++) {
        g_auto(GStrv) halves = g_strsplit(*pair, "=", 2);
        json_object_set_new(labels, halves[0], json_string(halves[1] != NULL ? halves[1] : ""));
    }
    return labels;
}

static void
test_a_node_is_in_one_pool(void)
{
    static const char custom[] = POOL_FOR("edge", ROLE "edge: ") POOL_FOR("gpu", "gpu: a");
    static const struct {
        const char *pools, *labels, *pool;
        gboolean refused;
    } cases[] = {
        {"", "", "worker"},
        {"", ROLE "worker=true", "worker"},
        {"", ROLE "control-plane", "master"},
        {"", ROLE "master " ROLE "worker", "master"},
        {"", ROLE "arbiter", "arbiter"},
        {"", ROLE "other", NULL},
        {"", ROLE "worker kubernetes.io/os=windows", NULL},
        {custom, ROLE "edge", "edge"},
        {custom, ROLE "edge " ROLE "worker", "edge"},
        {custom, ROLE "edge " ROLE "master", "master"},
        {custom, "gpu=a", "gpu"},
        {custom, "gpu=b", "worker"},
        {custom, ROLE "edge gpu=a " ROLE "master", NULL, TRUE},
        {custom, ROLE "edge " ROLE "arbiter", NULL, TRUE},
        {POOL_FOR("master", ROLE "master: ''"), ROLE "control-plane=true", "master"},
        {POOL_FOR("worker", "managed: 'yes'"), ROLE "worker", NULL},
        {POOL("worker", ""), ROLE "worker", NULL},
        {POOL("edge", "nodeSelector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}"), "",
         "edge"},
        {POOL("edge", "nodeSelector: {matchExpressions: [{key: a, operator: Is}]}"), "", "worker", TRUE},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(McaFindings) findings = mca_findings_new();
        g_autoptr(McaManifests) manifests = parse(cases[i].pools, findings);
        g_autoptr(json_t) labels = make_labels(cases[i].labels);
        g_autofree char *pool =
            mca_pool_choose_for_node(manifests, labels, &(McaReading){manifests->places, findings});

        g_test_message("labels: %s", cases[i].labels);
        g_assert_cmpstr(pool, ==, cases[i].pool);
        g_assert_cmpint(!mca_findings_ok(findings), ==, cases[i].refused);
    }
}

static void
test_pace_is_typed_and_errs_towards_caution(void)
{
    static const struct {
        const char *text;
        guint slots_of_ten;
        gboolean paused, refused;
    } cases[] = {
        {POOL("p", ""), 1},
        {POOL("p", "maxUnavailable: 3, paused: false"), 3},
        {POOL("p", "maxUnavailable: 0, paused: true"), 1, TRUE},
        {POOL("p", "maxUnavailable: 39%"), 3},
        {POOL("p", "maxUnavailable: 5%"), 1},
        {POOL("p", "maxUnavailable: 200%"), 10},
        {POOL("arbiter", "maxUnavailable: 3"), 1},
        {POOL("p", "maxUnavailable: -1"), 1, FALSE, TRUE},
        {POOL("p", "maxUnavailable: '3'"), 1, FALSE, TRUE},
        {POOL("p", "maxUnavailable: 2.5%"), 1, FALSE, TRUE},
        {POOL("p", "paused: 'false'"), 1, TRUE, TRUE},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(McaFindings) findings = mca_findings_new();
        g_autoptr(McaManifests) manifests = parse(cases[i].text, findings);
        const char *name = mca_object_get_name(json_array_get(manifests->objects[MCA_OBJECT_POOL], 0));
        g_autoptr(McaPool) pool = mca_pool_new(manifests, name, &(McaReading){manifests->places, findings});

        g_test_message("%s", cases[i].text);
        g_assert_cmpuint(mca_pool_count_slots(pool, 10), ==, cases[i].slots_of_ten);
        g_assert_cmpint(pool->paused, ==, cases[i].paused);
        g_assert_cmpint(!mca_findings_ok(findings), ==, cases[i].refused);
    }
}

static void
test_amounts_read_as_in_kubernetes(void)
{
    static const struct {
        const char *text;
        gint64 number;
    } good[] = {{"-1", -1}, {"8k", 8000}, {"1.5Ki", 1536}, {"2e3", 2000}, {"500m", 1}, {"1Ti", 1LL << 40}};
    static const char *const bad[] = {"", "1K", "1 Mi", "1MB", "0x10", "inf", "1\n", "1e999", "1Ei"};
    gint64 number;

    for (gsize i = 0; i < G_N_ELEMENTS(good); i++) {
        g_assert_true(mca_quantity_parse(good[i].text, &number));
        g_assert_cmpint(number, ==, good[i].number);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(bad); i++)
        g_assert_false(mca_quantity_parse(bad[i], &number));
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pool/a-node-is-in-one-pool", test_a_node_is_in_one_pool);
    g_test_add_func("/pool/pace-is-typed-and-errs-towards-caution",
                    test_pace_is_typed_and_errs_towards_caution);
    g_test_add_func("/quantity/amounts-read-as-in-kubernetes", test_amounts_read_as_in_kubernetes);
    return g_test_run();
}
