#include "common/collections.h"
#include "common/host/os-release.h"
#include "common/host/overlay.h"
#include "common/host/rpm-status.h"
#include "daemon/host/program.h"
#include "policy/rpm/calls.h"
#include "policy/rpm/failures.h"
#include "policy/rpm/release.h"

#include <string.h>

static char *
describe(const GPtrArray *calls)
{
    GString *text = g_string_new("");
    MCA_FOREACH (const McaRpmCall, call, calls) {
        g_autofree char *line = g_strjoinv(" ", call->arguments);
        g_assert_true(g_str_has_suffix(line, " --lock-finalization"));
        *strrchr(line, ' ') = '\0';
        g_string_append_printf(text, "%s%s", text->len > 0 ? "; " : "", line);
    }
    return g_string_free(text, FALSE);
}

static void
test_kargs(void)
{
    static const char *const cases[][3] = {
        {"a b", "a b c", "kargs --append=c"},
        {"a b c", "a c", "kargs --delete=b --delete=c --append=c"},
        {"a b", "a b", "kargs --delete=b --append=b"},
        {"r k=1 b k=1", "r k=1 b", "kargs --delete=k=1 --delete=b --delete=k=1 --append=k=1 --append=b"},
        {"j=1 k=1 j=2 k=2", "j=1 k=1 j=2",
         "kargs --delete=j=1 --delete=k=1 --delete=j=2 --delete=k=2 --append=j=1 --append=k=1 --append=j=2"},
        {"", "", ""},
    };
    g_autoptr(McaRpmRequests) requests = mca_rpm_requests_new(NULL, NULL, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) present = g_strsplit(cases[i][0], " ", -1);
        g_auto(GStrv) wanted = g_strsplit(cases[i][1], " ", -1);
        g_autoptr(GPtrArray) calls = mca_rpm_calls_set_kargs(requests, (const char *const *)present,
                                                             (const char *const *)wanted, TRUE);
        g_autofree char *text = describe(calls);
        g_assert_cmpstr(text, ==, cases[i][2]);
    }
}

static void
add_package(GPtrArray *packages, const char *name)
{
    McaRpmPackage *package = g_new0(McaRpmPackage, 1);
    *package = (McaRpmPackage){g_strdup(name), g_strdup("5.14.0-570.el9_6"), g_strdup("aarch64")};
    g_ptr_array_add(packages, package);
}

static void
test_one_kernel_type_for_another(void)
{
    g_autoptr(McaRpmTable) table = mca_rpm_table_load(NULL, "el9", NULL);
    const McaRpmEntry *entry = g_hash_table_lookup(table->kernels, MCA_KERNEL_64K_PAGES);
    g_autoptr(GPtrArray) packages = g_ptr_array_new_with_free_func((GDestroyNotify)mca_rpm_package_free);
    MCA_FOREACH (const char, name, entry->required)
        add_package(packages, name);

    g_autoptr(McaRpmRequests) requests = mca_rpm_requests_new(
        NULL,
        (const char *const[]){"htop", "kernel-rt-core", "kernel-rt-modules", "kernel-rt-modules-extra", NULL},
        (const char *const[]){"kernel-core", "kernel-tools", NULL});
    g_autoptr(McaOsSpec) spec = mca_os_spec_new();
    g_autoptr(McaRpmLayers) ours =
        mca_rpm_layers_recognize(table, requests, (const char *const[]){NULL}, spec);
    g_assert_cmpstr(spec->kernel_type, ==, MCA_KERNEL_REALTIME);

    mca_string_set(&spec->kernel_type, MCA_KERNEL_64K_PAGES);
    g_autoptr(McaFindings) findings = mca_findings_new();
    McaRpmSupply supply = {"rhel-9", "aarch64", "el9", table, packages};
    g_assert_true(mca_rpm_supply_check(&supply, spec, findings));
    g_autoptr(McaRpmLayers) wanted = mca_rpm_layers_choose(&supply, spec);
    g_autoptr(McaRpmLayers) outdated = mca_rpm_layers_outdated(ours, wanted);
    g_autoptr(GPtrArray) calls = mca_rpm_calls_clear(requests, outdated, NULL);
    g_ptr_array_extend_and_steal(calls, mca_rpm_calls_fill(requests, wanted));
    g_autofree char *text = describe(calls);
    g_assert_cmpstr(
        text, ==,
        "override reset kernel-core --uninstall=kernel-rt-core --uninstall=kernel-rt-modules "
        "--uninstall=kernel-rt-modules-extra; "
        "override remove kernel kernel-core kernel-modules kernel-modules-core kernel-modules-extra "
        "--install=kernel-64k-core --install=kernel-64k-modules --install=kernel-64k-modules-core "
        "--install=kernel-64k-modules-extra");

    supply.machine = "x86_64";
    g_assert_false(mca_rpm_supply_check(&supply, spec, findings));
    g_assert_error((GError *)findings->problems->pdata[0], MCA_ERROR, MCA_ERROR_KERNEL_TYPE_MISMATCH);
}

static void
test_releases(void)
{
    static const char *const systems[][2] = {
        {"ID=rhcos\nVERSION_ID=4.16\nPLATFORM_ID=\"platform:el9\"", "el9"},
        {"ID=centos\nVERSION_ID=10", "el10"},
        {"ID=fedora\nVERSION_ID=40\nPLATFORM_ID=platform:f40", "fc40"},
        {"ID=debian\nVERSION_ID=13", NULL},
    };
    static const char *const versions[][2] = {
        {"1:1.0-15.el9_4.1", "el9"},     {"3.5.0-0.9.el9fdp", "el9"}, {"3.2-4.rhaos4.16.el10", "el10"},
        {"1-2.module+el8.6.0+1", "el8"}, {"6.1-1.fc43", "fc43"},      {"1.el9-1", NULL},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(systems); i++) {
        g_autoptr(GHashTable) fields = mca_os_release_parse(systems[i][0]);
        g_autofree char *release = mca_rpm_release_of_os(fields);
        g_assert_cmpstr(release, ==, systems[i][1]);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(versions); i++) {
        g_autofree char *release = mca_rpm_release_of_package(versions[i][0]);
        g_assert_cmpstr(release, ==, versions[i][1]);
    }
}

static McaRpmTable *
load_table(const char *text, GError **error)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autoptr(McaInode) directory = mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0);
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    g_autoptr(McaInode) file = mca_inode_new_file(bytes, 0644, 0, 0);
    mca_overlay_set(host, "/etc", directory);
    mca_overlay_set(host, "/etc/mcagent", directory);
    mca_overlay_set(host, MCA_RPM_TABLE_PATH, file);
    return mca_rpm_table_load(host, "el9", error);
}

static void
test_table(void)
{
    static const char *const faulty[] = {
        "a=b",
        "[extension]",
        "[kernels 9]",
        "[kernels]\ndefault=",
        "[extensions]\na=b,c",
        "[extensions]\na=--reboot",
        "[extensions]\na=b.rpm",
        "[extensions]\na=b?",
        "[extensions]\na=\xff",
    };
    for (gsize i = 0; i < G_N_ELEMENTS(faulty); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(load_table(faulty[i], &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_INVALID_SETTINGS);
    }

    g_autoptr(McaRpmTable) empty = load_table("", NULL);
    g_assert_true(g_hash_table_contains(empty->extensions, "sysstat"));
    g_autoptr(McaRpmTable) table =
        load_table("\xef\xbb\xbf[extensions]\r\nsysstat=\r\na = b\t c \r\n[extensions el10]\r\nd=e", NULL);
    g_assert_false(g_hash_table_contains(table->extensions, "sysstat"));
    g_assert_false(g_hash_table_contains(table->extensions, "d"));
    g_assert_cmpuint(((McaRpmEntry *)g_hash_table_lookup(table->extensions, "a"))->required->len, ==, 2);
}

static void
test_failures(void)
{
    static const struct {
        const char *message;
        McaError code;
    } cases[] = {
        {"System transaction in progress", MCA_ERROR_BUSY},
        {"Importing: Layer 3: write: No space left on device", MCA_ERROR_NO_SPACE},
        {"Creating importer: failed to invoke method OpenImage: Source image rejected: no signature",
         MCA_ERROR_IMAGE_NOT_TRUSTED},
        {"Creating importer: failed to invoke method OpenImage: unauthorized", MCA_ERROR_IMAGE_PULL_FAILED},
        {"Packages not found: htop", MCA_ERROR_EXTENSION_UNAVAILABLE},
        {"Package \"kernel-modules-core\" not found", MCA_ERROR_KERNEL_TYPE_MISMATCH},
        {"Reboot initiated, cannot start new transaction", MCA_ERROR_STAGING_FAILED},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *cure;
        g_assert_cmpint(mca_rpm_classify_failure(cases[i].message, &cure), ==, cases[i].code);
    }
}

static void
test_bad_status(void)
{
    static const char *const texts[] = {"",
                                        "[]",
                                        "{\"deployments\": []}",
                                        "{\"deployments\": [1]}",
                                        "{\"deployments\": {}}",
                                        "{\"deployments\": [{"};
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) bytes = g_bytes_new(texts[i], strlen(texts[i]));
        g_assert_null(mca_rpm_status_parse(bytes, &error));
        g_assert_nonnull(error);
    }
}

static void
assert_child_fails(const char *script, guint limit_ms, const char *message)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(mca_program_run((const char *const[]){"sh", "-c", script, NULL},
                                  (const char *const[]){"WORD=a=b", NULL}, limit_ms, &error));
    g_assert_cmpstr(error->message, ==, message);
}

static void
test_child(void)
{
    const guint long_ms = 600000;
    assert_child_fails("printf 'note\\nerror: %s\\nc\\n' $WORD >&2; exit 1", long_ms, "a=b c");
    assert_child_fails("exit 77", long_ms, "its exit status is 77");
    assert_child_fails("kill -9 $$", long_ms, "it died of signal 9");
    assert_child_fails("exec sleep 1000", 50, "it was stopped at its time limit of 0.05 s");
    assert_child_fails("trap '' INT; exec sleep 1000", 50, "it was stopped at its time limit of 0.05 s");
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rpm/kargs-go-from-the-first-difference", test_kargs);
    g_test_add_func("/rpm/one-kernel-type-for-another", test_one_kernel_type_for_another);
    g_test_add_func("/rpm/releases", test_releases);
    g_test_add_func("/rpm/table", test_table);
    g_test_add_func("/rpm/failures-have-codes", test_failures);
    g_test_add_func("/rpm/bad-status-is-refused", test_bad_status);
    g_test_add_func("/rpm/child-fails-or-is-stopped", test_child);
    return g_test_run();
}
