/* What a manifest holds. */
#include "common/collections.h"
#include "common/config/contents.h"
#include "common/config/kargs.h"
#include "common/document/document.h"
#include "common/document/yaml-writer.h"
#include "common/host/overlay.h"
#include "common/host/unit-file.h"
#include "common/host/unit-name.h"
#include "common/paths.h"
#include "common/secrets.h"
#include "common/text.h"
#include "daemon/cli/diff.h"
#include "policy/plan/plan.h"
#include "policy/render/render.h"
#include "policy/startup/unit-programs.h"
#include "tests/fuzz/stage.h"
#include "tests/fuzz/targets.h"

static void
check_size(json_t *value)
{
    g_autoptr(GBytes) text = mca_json_dump(value, JSON_COMPACT);
    McaJsonSize size = mca_json_measure(value);
    g_assert_cmpuint(size.bytes + 1, ==, g_bytes_get_size(text));
    g_assert_cmpuint(size.values - 1, ==, mca_json_count_values(g_bytes_get_data(text, NULL), size.bytes));
}

static gboolean
run_document(GBytes *input)
{
    g_autoptr(McaPlaces) places = mca_places_new();
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) documents = mca_document_parse(input, "input", places, &error);
    g_assert_true((documents == NULL) == (error != NULL));
    if (documents == NULL)
        return FALSE;

    check_size(documents);
    g_free(mca_yaml_write(documents));
    return TRUE;
}

static McaRoom
measure_nothing(gpointer data, const char *path)
{
    return (McaRoom){.free_bytes = G_MAXUINT64};
}

static McaTree *
make_host(void)
{
    McaTree *host = mca_overlay_new(NULL);
    mca_fuzz_put_text(host, "/etc/passwd",
                      "root:x:0:0::/root:/bin/sh\ncore:x:1000:1000::/home/core:/bin/sh\n");
    mca_fuzz_put_text(host, "/etc/group", "root:x:0:\ncore:x:1000:\n");
    mca_fuzz_put_text(host, MCA_SHADOW, "root:*:::::::\ncore:*:::::::\n");
    mca_fuzz_put_text(host, "/etc/a", "one\ntwo\n");
    return host;
}

static gboolean
plan_on_small_host(const McaTarget *target)
{
    g_autoptr(McaTree) host = make_host();
    g_autoptr(McaPlan) plan = mca_plan_new(target, &(McaFacts){host, measure_nothing});

    MCA_FOREACH (const McaStep, step, plan->steps->paths) {
        g_assert_true(!mca_findings_ok(plan->findings) ||
                      (mca_path_is_clean(step->path) && mca_text_is_printable(step->path)));
        g_free(mca_diff_step(step));
    }
    return mca_findings_ok(plan->findings);
}

/* What is stored as currentconfig must read back, and mean the same. */
static void
check_stored_form(const McaConfig *config)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(GBytes) stored = mca_config_serialize(config);
    g_autoptr(McaConfig) again = mca_config_parse(stored, "stored", findings);
    MCA_FOREACH (const GError, problem, findings->problems)
        g_assert_no_error(problem);

    g_autofree char *before = mca_config_digest(config);
    g_autofree char *after = mca_config_digest(again);
    g_assert_cmpstr(before, ==, after);
}

static gboolean
run_manifests(GBytes *input)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaManifests) manifests = mca_manifests_new();
    mca_manifests_add(manifests, input, "input.yaml", findings);

    g_autoptr(McaCatalog) catalog = mca_catalog_new(manifests, &(McaReading){manifests->places, findings});
    McaConfig *config = mca_render(manifests, catalog, "worker", findings);
    MCA_FOREACH (const GError, problem, findings->problems)
        g_assert_true(mca_text_is_printable(problem->message));
    if (config == NULL)
        return FALSE;

    g_autoptr(McaTarget) target = mca_target_new(config, NULL);
    if (!config->faulty)
        check_stored_form(config);
    return plan_on_small_host(target) && !config->faulty;
}

static gboolean
decodes(const char *url, const char *compression)
{
    gsize budget = MCA_MIB;
    g_autoptr(GBytes) contents = mca_contents_decode(url, compression, NULL, &budget, NULL);
    g_assert_true(contents == NULL || g_bytes_get_size(contents) + budget == MCA_MIB);
    return contents != NULL;
}

static gboolean
run_data_url(GBytes *input)
{
    g_autofree char *url = mca_text_from_bytes(input);
    return decodes(url, NULL);
}

static gboolean
run_gzip(GBytes *input)
{
    g_autofree char *encoded = g_base64_encode(g_bytes_get_data(input, NULL), g_bytes_get_size(input));
    g_autofree char *url = g_strconcat("data:;base64,", encoded, NULL);
    return decodes(url, "gzip");
}

/* Three lines: the booted arguments, those that were added, and the wanted ones. */
static gboolean
run_kargs(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 3);
    if (g_strv_length(lines) != 3)
        return FALSE;

    g_auto(GStrv) booted = mca_kargs_split(lines[0], NULL);
    g_auto(GStrv) added = mca_kargs_split(lines[1], NULL);
    g_auto(GStrv) wanted = mca_kargs_split(lines[2], NULL);
    if (booted == NULL || added == NULL || wanted == NULL)
        return FALSE;

    g_auto(GStrv) now_added = NULL;
    g_auto(GStrv) result = mca_kargs_replace((const char *const *)booted, (const char *const *)added,
                                             (const char *const *)wanted, &now_added);
    g_assert_true(mca_kargs_contain((const char *const *)result, (const char *const *)wanted));
    return TRUE;
}

static gboolean
run_unit_file(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_auto(GStrv) words = mca_unit_file_get_install(text, "WantedBy");
    for (GStrv word = words; *word != NULL; word++) {
        g_autofree char *name = mca_unit_name_expand("a-b@c.service", *word);
        if (name == NULL || !mca_unit_name_is_valid(name))
            continue;
        g_free(mca_unit_name_get_template(name));
        g_free(mca_unit_name_get_instance(name));
    }

    g_autoptr(McaTree) tree = mca_fuzz_tree_new(MCA_UNITS_DIR "/a.service", input);
    g_autoptr(GPtrArray) programs = mca_unit_programs_list(tree, "a.service", "ExecStart", NULL);
    return mca_unit_file_check(text, NULL) && programs != NULL;
}

static gboolean
run_text(GBytes *input)
{
    g_autofree char *raw = mca_text_from_bytes(input);
    g_autofree char *line = mca_text_abridge(raw, 20);
    g_autofree char *again = mca_text_abridge(line, 20);
    g_assert_true(mca_text_is_printable(line) && strlen(line) <= 20);
    g_assert_cmpstr(line, ==, again);

    g_autofree char *text = mca_text_decode(input, NULL);
    return text != NULL && !mca_text_may_be_secret(text);
}

const McaFuzzTarget mca_fuzz_config_targets[] = {
    {"data-url", run_data_url},   {"document", run_document},
    {"gzip", run_gzip},           {"kargs", run_kargs},
    {"manifests", run_manifests}, {"text", run_text},
    {"unit-file", run_unit_file}, {NULL},
};
