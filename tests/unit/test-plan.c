/* The planner on trees in memory, for what a test cannot easily make of a real disk. */
#include "common/collections.h"
#include "common/host/overlay.h"
#include "common/limits.h"
#include "policy/os/next-tree.h"
#include "policy/plan/plan.h"

#include <string.h>

static void
put(McaTree *tree, const char *path, const char *text)
{
    g_autoptr(GBytes) contents = g_bytes_new(text, strlen(text));
    g_autoptr(McaInode) file = mca_inode_new_file(contents, 0644, 0, 0);
    g_autoptr(McaInode) directory = mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0);

    for (const char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        g_autofree char *parent = g_strndup(path, slash - path);
        mca_overlay_set(tree, parent, directory);
    }
    mca_overlay_set(tree, path, file);
}

static void
assert_text(McaTree *tree, const char *path, const char *expected)
{
    g_autofree char *text = mca_tree_read_text(tree, path, NULL);
    g_assert_cmpstr(text, ==, expected);
}

static McaRoom
measure(gpointer free_bytes, const char *path)
{
    return (McaRoom){.free_bytes = free_bytes != NULL ? GPOINTER_TO_SIZE(free_bytes) : G_MAXUINT64};
}

static McaPlan *
plan_for(const char *spec, McaFacts facts)
{
    g_autofree char *text = g_strdup_printf("{metadata: {name: t}, spec: {%s}}", spec);
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    g_autoptr(McaFindings) findings = mca_findings_new();
    McaConfig *config = mca_config_parse(bytes, "t.yaml", findings);
    g_assert_true(mca_findings_ok(findings));

    g_autoptr(McaTarget) target = mca_target_new(config, NULL);
    facts.measure = measure;
    return mca_plan_new(target, &facts);
}

static void
assert_refused(const McaPlan *plan, McaError code)
{
    g_assert_cmpuint(plan->findings->problems->len, ==, 1);
    g_assert_cmpint(((GError *)plan->findings->problems->pdata[0])->code, ==, code);
}

#define FILE_AT(path, more)                                                                                  \
    "config: {ignition: {version: 3.4.0}, storage: {files: [{path: " path                                    \
    ", contents: {source: 'data:,x'}" more "}]}}"

static void
test_finds_nothing_to_do_on_its_own_result(void)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    put(host, "/etc/a/motd", "the admin's");
    g_autoptr(McaPlan) first = plan_for(FILE_AT("/etc/a/motd", ""), (McaFacts){host});
    g_autoptr(McaPlan) second = plan_for(FILE_AT("/etc/a/motd", ""), (McaFacts){first->result});
    g_autoptr(McaPlan) third = plan_for("", (McaFacts){first->result});

    assert_text(first->result, "/etc/a/motd", "x");
    g_assert_true(mca_plan_is_empty(second));
    assert_text(third->result, "/etc/a/motd", "the admin's");
}

static void
test_refuses_a_full_disk(void)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autoptr(McaPlan) plan =
        plan_for(FILE_AT("/etc/motd", ""), (McaFacts){host, .measure_data = GSIZE_TO_POINTER(MCA_KIB)});
    assert_refused(plan, MCA_ERROR_NO_SPACE);
}

static void
test_refuses_a_path_in_the_os_image(void)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autoptr(McaPlan) plan = plan_for(FILE_AT("/usr/bin/tool", ""), (McaFacts){host, .image_based = TRUE});
    assert_refused(plan, MCA_ERROR_PATH_NOT_WRITABLE);
}

static void
test_refuses_a_fips_mode_that_the_kernel_is_not_in(void)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autoptr(McaPlan) plan = plan_for("fips: true", (McaFacts){host, .fips = MCA_CHOICE_NO});
    assert_refused(plan, MCA_ERROR_IRRECONCILABLE_CHANGE);
}

static void
test_judges_an_account_only_once_the_new_os_is_known(void)
{
    static const char spec[] = "osImageURL: reg.example/os:2, " FILE_AT("/etc/x", ", user: {name: chrony}");
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autoptr(McaOsSpec) booted = mca_os_spec_new();
    g_autoptr(McaPlan) before_the_pull = plan_for(spec, (McaFacts){host, .booted = booted});
    g_autoptr(McaPlan) without = plan_for(spec, (McaFacts){host, .booted = booted, .new_deployment = TRUE});

    g_assert_true(mca_findings_ok(before_the_pull->findings));
    assert_refused(without, MCA_ERROR_UNKNOWN_ACCOUNT);

    put(host, "/usr/lib/passwd", "chrony:x:994:992::/:\n");
    g_autoptr(McaPlan) with = plan_for(spec, (McaFacts){host, .booted = booted, .new_deployment = TRUE});
    g_autoptr(McaInode) file = mca_tree_lookup(with->result, "/etc/x", MCA_LOOKUP_METADATA, NULL);
    g_assert_cmpuint(file->uid, ==, 994);
}

static void
test_gives_an_edited_shadow_file_the_accounts_of_the_new_os(void)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    put(host, "/etc/passwd", "root:x:0:0::/root:\nchrony:x:994:992::/:\n");
    put(host, "/etc/shadow", "root:$6$set:::::::\n");
    put(host, "/usr/etc/shadow", "root:*:::::::\nchrony:!:::::::\nremoved:!:::::::\n");
    g_autoptr(McaPlan) plan = plan_for("", (McaFacts){host, .image_based = TRUE, .new_deployment = TRUE});

    g_assert_cmpuint(plan->steps->passwords->len, ==, 1);
    const McaPasswordStep *step = plan->steps->passwords->pdata[0];
    g_assert_cmpstr(step->user, ==, "chrony");
    g_assert_cmpstr(step->after, ==, "!");
}

static void
test_foresees_how_ostree_merges_etc(void)
{
    /* The name; then the old default, the host's file, the new default and the outcome. "" is no file. */
    static const char *const cases[][5] = {
        {"added", "", "own", "", "own"},    {"deleted", "1", "", "2", ""}, {"dropped", "1", "1", "", ""},
        {"edited", "1", "own", "2", "own"}, {"new", "", "", "2", "2"},     {"untouched", "1", "1", "2", "2"},
    };
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    McaTree *image = mca_overlay_new(NULL);
    g_autoptr(McaTree) next = mca_next_tree_new(host, image);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *in_usr = g_strconcat("/usr/etc/", cases[i][0], NULL);
        const char *in_etc = in_usr + strlen("/usr");
        for (gsize column = 1; column <= 3; column++)
            if (cases[i][column][0] != '\0')
                put(column == 3 ? image : host, column == 2 ? in_etc : in_usr, cases[i][column]);
        assert_text(next, in_etc, cases[i][4]);
    }

    g_autoptr(GPtrArray) names = mca_tree_list(next, "/etc", NULL);
    g_ptr_array_add(names, NULL);
    g_assert_cmpstrv((GStrv)names->pdata, ((const char *[]){"added", "edited", "new", "untouched", NULL}));
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/plan/finds-nothing-to-do-on-its-own-result",
                    test_finds_nothing_to_do_on_its_own_result);
    g_test_add_func("/plan/refuses-a-full-disk", test_refuses_a_full_disk);
    g_test_add_func("/plan/refuses-a-path-in-the-os-image", test_refuses_a_path_in_the_os_image);
    g_test_add_func("/plan/refuses-a-fips-mode-that-the-kernel-is-not-in",
                    test_refuses_a_fips_mode_that_the_kernel_is_not_in);
    g_test_add_func("/plan/judges-an-account-only-once-the-new-os-is-known",
                    test_judges_an_account_only_once_the_new_os_is_known);
    g_test_add_func("/plan/gives-an-edited-shadow-file-the-accounts-of-the-new-os",
                    test_gives_an_edited_shadow_file_the_accounts_of_the_new_os);
    g_test_add_func("/plan/foresees-how-ostree-merges-etc", test_foresees_how_ostree_merges_etc);
    return g_test_run();
}
