/* What is said of each standing: conditions, Events and metrics. */
#include "common/collections.h"
#include "daemon/cluster/config-node-json.h"
#include "daemon/metrics/listener.h"
#include "policy/report/meters.h"
#include "policy/report/story.h"

#include <string.h>

#define DIGEST "@sha256:0123456789012345678901234567890123456789012345678901234567890123"

/* A standing, with what it borrows. */
typedef struct {
    McaStanding standing;
    McaFindings *findings;
    GPtrArray *changes;
    GPtrArray *actions;
} Scene;

static void
scene_clear(Scene *scene)
{
    mca_findings_free(scene->findings);
    g_ptr_array_unref(scene->changes);
    g_ptr_array_unref(scene->actions);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scene, scene_clear)

/* @text has words: a phase, kinds of change, actions, problem codes after a "!", and flags. The host goes
 * from the config "a" to "b". */
static Scene
scene_parse(const char *text)
{
    Scene scene = {{0}, mca_findings_new(), mca_changes_new(), mca_actions_new()};
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    const char *const *all = (const char *const *)words;

    for (GStrv word = words; *word != NULL; word++) {
        int kind = mca_names_find(mca_kind_names, *word);
        int action = mca_names_find(mca_action_names, *word);
        if (kind >= 0)
            mca_changes_add(scene.changes, kind, MCA_VERB_CHANGE, "x", NULL);
        if (action >= 0)
            mca_actions_add(scene.actions, action, "crio.service", "file x");
        if (**word == '!')
            mca_findings_refuse(scene.findings, mca_error_from_name(*word + 1), "%s, word %td", text,
                                word - words);
    }

    gboolean ok = mca_findings_ok(scene.findings);
    McaPhase phase = MAX(mca_names_find(mca_phase_names, words[0]), 0);
    scene.standing = (McaStanding){
        .phase = phase,
        .state = ok ? "Done" : "Degraded",
        .reason = ok && !g_strv_contains(all, "certificates") ? NULL : "a reason",
        .findings = scene.findings,
        .current_config = phase == MCA_PHASE_IDLE && ok ? "b" : "a",
        .desired_config = "b",
        .finalize_error = g_strv_contains(all, "unfinalised") ? "no room" : NULL,
        .changes = scene.changes,
        .actions = scene.actions,
        .verified = g_strv_contains(all, "verified"),
        .staged = g_strv_contains(all, "staged"),
        .drain = g_strv_contains(all, "wants-drain"),
        .rebooting = g_strv_contains(all, "rebooting"),
        .going_down = g_strv_contains(all, "going-down"),
        .stopping = g_strv_contains(all, "stopping"),
        .pretended = g_strv_contains(all, "pretended"),
        .cordoned = g_strv_contains(all, "cordoned"),
        .reported = g_strv_contains(all, "reported"),
        .uncordon_overdue = g_strv_contains(all, "overdue"),
    };
    return scene;
}

static void
add_word(GString *text, const char *word, const char *suffix)
{
    g_string_append_printf(text, "%s%s%s", text->len > 0 ? " " : "", word, suffix);
}

typedef struct {
    const char *name;
    const char *scene;   /* "gate" in it turns the image gate on */
    const char *present; /* the conditions that are True, or with a "?" Unknown, for the config "b" */
    const char *expected;
} ConditionCase;

#define APPLIED "UpdatePrepared UpdateExecuted AppliedFilesAndOS"
#define APPLYING "UpdatePrepared UpdateExecuted? AppliedFilesAndOS?"

static const ConditionCase condition_cases[] = {
    {"done-is-updated", "idle reported", "", "Updated"},
    {"updated-clears-every-step", "idle reported verified file Reboot",
     "Resumed Cordoned Uncordoned RebootedNode", "Updated"},
    {"updated-keeps-what-is-not-ours", "idle reported", "Other PinnedImageSetsDegraded",
     "Other PinnedImageSetsDegraded Updated"},
    {"the-controller-is-cleared-only-once", "idle reported", "Updated Uncordoned", "Updated Uncordoned"},
    {"a-restart-stays-updated", "idle", "Updated", "Updated"},
    {"not-updated-before-the-uncordon", "idle", "NodeDegraded", "Resumed"},
    {"preparing", "prepare file", "Updated", "UpdatePrepared?"},
    {"waiting", "wait file", "", "UpdatePrepared"},
    {"draining", "drain file Drain", "Cordoned", "Cordoned UpdatePrepared UpdateExecuted?"},
    {"committing", "commit file Drain", "Drained", "Drained " APPLYING},
    {"no-drain-is-needed", "commit file", "Drained", APPLYING},
    {"about-to-reboot", "commit file Reboot rebooting", "", APPLYING " RebootedNode?"},
    {"waiting-for-the-admins-reboot", "activate file Reboot", "", APPLIED " RebootedNode?"},
    {"rebooted", "verify file Reboot", "", APPLIED " RebootedNode"},
    {"a-restart-is-a-post-action-too", "verify file Restart", "", APPLIED " UpdatePostActionComplete"},
    {"resumed", "idle verified file Reboot", "", APPLIED " RebootedNode Resumed"},
    {"refused", "idle !InvalidConfig reported", "Updated", "NodeDegraded UpdatePrepared?"},
    {"drift-is-no-update", "idle !ConfigDrift reported", "Updated", "NodeDegraded"},
    {"certificates-are-no-update", "idle certificates reported", "Updated", "Updated NodeDegraded"},
    {"going-back", "revert file Reboot !HealthCheckFailed", APPLIED " RebootedNode", "NodeDegraded"},
    {"rebooting-back", "revert !HealthCheckFailed rebooting", "", "NodeDegraded RebootedNode?"},
    {"gate/pulling", "prepare gate image", "", "UpdatePrepared? ImagePulledFromRegistry?"},
    {"gate/pull-failed", "prepare gate image !ImagePullFailed", "", "NodeDegraded UpdatePrepared?"},
    {"gate/image-alone", "activate gate image", "",
     "UpdatePrepared UpdateExecuted AppliedOSImage ImagePulledFromRegistry"},
    {"gate/files-alone", "commit gate unit", "", "UpdatePrepared UpdateExecuted? AppliedFiles?"},
};

static json_t *
make_object(const char *conditions)
{
    g_auto(GStrv) words = g_strsplit(conditions, " ", -1);
    json_t *list = json_array();

    for (GStrv word = words; *word != NULL; word++)
        json_array_append_new(list, json_pack("{s:s, s:s}", "type", *word, "status", "True"));
    return json_pack("{s:{s:o, s:{s:s}}}", "status", "conditions", list, "configVersion", "desired", "b");
}

/* As the server would, at the depth that matters here. Returns whether there was anything to write. */
static gboolean
write_status(const McaConfigNodeReport *report, json_t *object, const char *now)
{
    g_autoptr(json_t) patch = mca_config_node_to_status_patch(report, object, now);
    if (patch != NULL)
        json_object_update(json_object_get(object, "status"), json_object_get(patch, "status"));
    return patch != NULL;
}

static char *
describe_conditions(const json_t *object)
{
    GString *text = g_string_new(NULL);
    size_t i;
    json_t *item;

    json_array_foreach (mca_json_get(object, "status.conditions"), i, item) {
        const char *status = mca_json_get_string(item, "status");
        if (!g_str_equal(status, "False"))
            add_word(text, mca_json_get_string(item, "type"), g_str_equal(status, "True") ? "" : "?");
    }
    return g_string_free(text, FALSE);
}

static void
test_conditions(gconstpointer data)
{
    const ConditionCase *c = data;
    g_auto(Scene) scene = scene_parse(c->scene);
    const McaConfigNodeReport report = {&scene.standing, .image_gate = strstr(c->scene, "gate") != NULL};
    g_autoptr(json_t) object = make_object(c->present);

    g_assert_true(write_status(&report, object, "then"));
    g_autofree char *result = describe_conditions(object);
    g_assert_cmpstr(result, ==, c->expected);
    g_assert_false(write_status(&report, object, "later"));
}

static void
test_pinned_sets(void)
{
    static const struct {
        McaPinnedSetStatus status;
        const char *expected;
    } cases[] = {
        {{"s", 2, 2, 1}, "Updated"},
        {{"s", 2, 1, 1}, "Updated PinnedImageSetsProgressing"},
        {{"s", 2, 1, 2}, "Updated PinnedImageSetsDegraded"},
        {{"s", 2, 2, 2}, "Updated"},
    };
    g_auto(Scene) scene = scene_parse("idle reported");

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) sets = mca_pinned_set_statuses_new();
        g_autoptr(json_t) object = make_object("");
        mca_pinned_set_statuses_add(sets, &cases[i].status);
        write_status(&(McaConfigNodeReport){&scene.standing, .pinned_sets = sets}, object, "now");
        g_autofree char *result = describe_conditions(object);
        g_assert_cmpstr(result, ==, cases[i].expected);
    }
}

static void
test_a_crowded_list_gets_what_matters_most(void)
{
    g_auto(Scene) scene = scene_parse("idle !InvalidConfig");
    g_autoptr(json_t) object = make_object("A B C D E F G H I J K L M N O P Q R");

    write_status(&(McaConfigNodeReport){&scene.standing}, object, "now");
    g_autofree char *result = describe_conditions(object);
    g_assert_cmpuint(json_array_size(mca_json_get(object, "status.conditions")), ==, 20);
    g_assert_true(g_str_has_suffix(result, "R NodeDegraded"));
}

static void
test_images_need_the_gate_and_a_digest(void)
{
    g_auto(Scene) scene = scene_parse("drain");
    g_autoptr(json_t) object = make_object("");
    McaConfigNodeReport report = {&scene.standing};

    scene.standing.current_layered_image = "r.example/os:tag";
    scene.standing.desired_layered_image = "r.example/os" DIGEST;
    write_status(&report, object, "now");
    g_assert_null(mca_json_get(object, "status.configImage"));

    report.image_gate = TRUE;
    write_status(&report, object, "now");
    g_autoptr(json_t) patch = mca_config_node_to_spec_patch(&report, object);
    g_assert_null(mca_json_get(object, "status.configImage.currentImage"));
    g_assert_cmpstr(mca_json_get_string(object, "status.configImage.desiredImage"), ==,
                    "r.example/os" DIGEST);
    g_assert_cmpstr(mca_json_get_string(patch, "spec.configImage.desiredImage"), ==, "r.example/os" DIGEST);

    scene.standing.phase = MCA_PHASE_PREPARE;
    g_assert_null(mca_config_node_to_spec_patch(&report, object));
}

typedef struct {
    const char *name;
    const char *steps[8][2]; /* a scene, and the reasons that are new with it; a warning ends in "!" */
} StoryCase;

#define OS "image Drain Reboot "

static const StoryCase story_cases[] = {
    {"a-restart-is-no-news", {{"idle", ""}, {"idle reported", ""}}},
    {"an-image",
     {{"prepare " OS, "OSUpdateStarted InClusterUpgrade"},
      {"prepare " OS, ""},
      {"drain " OS "staged wants-drain", "OSUpdateStaged"},
      {"drain " OS "staged wants-drain cordoned", "Cordon Drain"},
      {"commit " OS "staged wants-drain cordoned rebooting", "ConfigDriftMonitorStopped Reboot"}}},
    {"after-the-reboot",
     {{"verify " OS "staged wants-drain", "BootResync"},
      {"idle " OS "verified", "OSUpgradeApplied ConfigDriftMonitorStarted"},
      {"idle " OS "verified cordoned", ""},
      {"idle " OS "verified cordoned overdue", "FailedToUncordon!"},
      {"idle " OS "verified reported", "Uncordon NodeDone"},
      {"idle " OS "verified reported", ""}}},
    {"arguments-alone", {{"prepare kernelArguments", "OSUpdateStarted OSUpgradeSkipped"}}},
    {"services", {{"verify file Restart Reload", "SkipReboot ServiceRestart ServiceReload"}}},
    {"no-service-under-root", {{"verify file Reload pretended", "SkipReboot"}}},
    {"an-admins-cordon-is-not-ours",
     {{"prepare file cordoned", ""}, {"idle cordoned reported", "NodeDone"}, {"idle reported", ""}}},
    {"a-failure-that-lasts-is-told-once",
     {{"idle !InvalidConfig !InvalidConfig", "InvalidConfig!"},
      {"idle !InvalidConfig !InvalidConfig", ""},
      {"idle reported", "NodeDone"}}},
    {"a-retry-does-not-start-anew", {{"prepare image !ImagePullFailed", "ImagePullFailed!"}}},
    {"the-daemons-warnings",
     {{"idle !IrreconcilableChange !DrainFailed !ConfigDrift !VerificationFailed unfinalised",
       "FailedToReconcile! FailedToDrain! ConfigDriftDetected! OnDiskStateValidationFailed! "
       "FailedFinalization!"},
      {"Restart !ServiceActionFailed", "FailedServiceRestart!"},
      {"Reload !ServiceActionFailed", "FailedServiceReload!"}}},
    {"certificates",
     {{"idle certificates reported", "FailedCertificateSync!"}, {"idle reported", "NodeDone"}}},
    {"only-a-stop-that-interrupts-is-told",
     {{"idle stopping", ""},
      {"wait stopping", ""},
      {"activate stopping rebooting", "Reboot"},
      {"drain stopping", "GotSigtermDuringUpdate!"}}},
    {"going-back", {{"revert !HealthCheckFailed rebooting", "HealthCheckFailed! Reboot RollingBack!"}}},
};

static void
test_story(gconstpointer data)
{
    const StoryCase *c = data;
    McaStory story = {0};

    for (gsize i = 0; c->steps[i][0] != NULL; i++) {
        g_auto(Scene) scene = scene_parse(c->steps[i][0]);
        g_autoptr(GPtrArray) news = mca_story_continue(&story, &scene.standing);
        g_autoptr(GString) result = g_string_new(NULL);
        MCA_FOREACH (const McaEvent, event, news)
            add_word(result, event->reason, event->warning ? "!" : "");
        g_assert_cmpstr(result->str, ==, c->steps[i][1]);
    }
    mca_story_clear(&story);
}

static void
test_meters(void)
{
    static const struct {
        const char *scene;
        gboolean last;
        const char *line; /* the time is the step's number */
    } steps[] = {
        {"idle", TRUE, "\nmcd_state{state=\"Done\",reason=\"\"} 1\n"},
        {"idle", TRUE, "\nmcd_update_state{config=\"MachineConfig: b\",err=\"\"} 1\n"},
        {"idle !ConfigDrift", TRUE, "\nmcd_update_state{config=\"\",err=\"a reason\"} 3\n"},
        {"idle !ConfigDrift", TRUE, "\nmcd_config_drift 3\n"},
        {"idle !ImagePullFailed", TRUE, "\nmcd_config_drift 0\n"},
        {"prepare !ImagePullFailed", FALSE, "\nmcd_pivot_errors_total 1\n"},
        {"idle !StagingFailed", TRUE, "\nmcd_pivot_errors_total 2\n"},
        {"drain", TRUE, "\nmcd_pivot_errors_total 0\n"},
        {"commit going-down", TRUE, "\nmcd_reboots_failed_total 0\n"},
        {"commit", FALSE, "\nmcd_reboots_failed_total 1\n"},
        {"commit !RebootFailed", FALSE, "\nmcd_reboots_failed_total 1\n"},
        {"commit !RebootFailed", TRUE, "\nmcd_reboots_failed_total 2\n"},
    };
    McaMeters meters = {0};

    for (guint i = 0; i < G_N_ELEMENTS(steps); i++) {
        g_auto(Scene) scene = scene_parse(steps[i].scene);
        mca_meters_note(&meters, &scene.standing, steps[i].last, i + 1);
        g_autofree char *page = mca_meters_print(&meters, i + 1);
        if (strstr(page, steps[i].line) == NULL)
            g_error("step %u lacks %s in\n%s", i + 1, steps[i].line, page);
    }
    mca_meters_clear(&meters);
}

static void
test_two_scrapers_do_not_hasten_the_kubelets_alert(void)
{
    McaMeters meters = {0};

    for (gint64 second = 0; second <= 75; second += 15)
        mca_meters_note_kubelet(&meters, FALSE, second);
    g_assert_cmpuint(meters.kubelet_failures, ==, 3);
    mca_meters_note_kubelet(&meters, TRUE, 76);
    g_assert_cmpuint(meters.kubelet_failures, ==, 0);
}

static void
test_outages(void)
{
    McaTotals totals = {0};

    mca_totals_begin_outage(&totals, 1000);
    mca_totals_begin_outage(&totals, 2000);
    g_autoptr(json_t) stored = mca_totals_to_json(&totals);
    totals = mca_totals_from_json(stored);
    mca_totals_end_outage(&totals, 4000);
    mca_totals_end_outage(&totals, 5000);
    g_assert_cmpint(totals.last_outage_ms, ==, 3000);

    mca_totals_begin_outage(&totals, 9000);
    mca_totals_end_outage(&totals, 8000);
    g_assert_cmpint(totals.last_outage_ms, ==, 0);
    g_assert_cmpint(totals.all_outages_ms, ==, 3000);
}

static void
test_addresses(void)
{
    static const char *const cases[][2] = {
        {"127.0.0.1:1", "127.0.0.1:1"},
        {"localhost:1", "127.0.0.1:1"},
        {":65535", "0.0.0.0:65535"},
        {"[::1]:1", "[::1]:1"},
        {""},
        {"1"},
        {"::1:1"},
        {"[]:1"},
        {"[::1]x]:1"},
        {"name:1"},
        {":0"},
        {":65536"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GSocketAddress) address = mca_listener_parse_address(cases[i][0], NULL);
        g_autofree char *text =
            address != NULL ? g_socket_connectable_to_string(G_SOCKET_CONNECTABLE(address)) : NULL;
        g_assert_cmpstr(text, ==, cases[i][1]);
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(condition_cases); i++) {
        g_autofree char *path = g_strconcat("/conditions/", condition_cases[i].name, NULL);
        g_test_add_data_func(path, &condition_cases[i], test_conditions);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(story_cases); i++) {
        g_autofree char *path = g_strconcat("/events/", story_cases[i].name, NULL);
        g_test_add_data_func(path, &story_cases[i], test_story);
    }
    g_test_add_func("/conditions/pinned-sets", test_pinned_sets);
    g_test_add_func("/conditions/a-crowded-list", test_a_crowded_list_gets_what_matters_most);
    g_test_add_func("/config-node/images", test_images_need_the_gate_and_a_digest);
    g_test_add_func("/metrics/states", test_meters);
    g_test_add_func("/metrics/kubelet", test_two_scrapers_do_not_hasten_the_kubelets_alert);
    g_test_add_func("/metrics/outages", test_outages);
    g_test_add_func("/metrics/addresses", test_addresses);
    return g_test_run();
}
