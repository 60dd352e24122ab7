#include "common/host/os-release.h"
#include "policy/os/extension-trees.h"

#include <string.h>

static void
test_reads_values_as_a_shell_would(void)
{
    static const char *const cases[][2] = {
        {"ID=plain", "plain"},       {"  ID=\"two \\\"words\\\"\"\r\n", "two \"words\""},
        {"ID='a=b'\n", "a=b"},       {"ID=first\nID=last", "last"},
        {"ID=first\nID=\"\"", NULL}, {"#ID=comment\nVERSION_ID=9\nID", NULL},
        {"ID=\"open", NULL},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GHashTable) fields = mca_os_release_parse(cases[i][0]);
        g_assert_cmpstr(g_hash_table_lookup(fields, "ID"), ==, cases[i][1]);
    }
}

static void
test_matches_extensions_as_systemd_sysext_does(void)
{
    static const struct {
        const char *extension;
        const char *os;
        const char *reason; /* NULL if it fits */
    } cases[] = {
        {"ID=a\nVERSION_ID=9", "ID=a\nVERSION_ID=\"9\"", NULL},
        {"ID=a\nVERSION_ID=9", "ID=a\nVERSION_ID=10", "built for VERSION_ID=9, and the OS has VERSION_ID=10"},
        {"ID=b\nVERSION_ID=9", "ID=a\nVERSION_ID=9", "built for ID=b"},
        {"VERSION_ID=9", "ID=a\nVERSION_ID=9", "has no ID"},
        {"ID=a", "ID=a\nVERSION_ID=9", "has no VERSION_ID"},
        {"ID=a\nVERSION_ID=9", "ID=a", NULL},
        {"ID=linux", "", NULL},
        {"ID=_any\nVERSION_ID=1", "ID=a\nVERSION_ID=9", NULL},
        {"ID=a\nSYSEXT_LEVEL=1\nVERSION_ID=8", "ID=a\nSYSEXT_LEVEL=1\nVERSION_ID=9", NULL},
        {"ID=a\nSYSEXT_LEVEL=2\nVERSION_ID=9", "ID=a\nSYSEXT_LEVEL=1\nVERSION_ID=9", "SYSEXT_LEVEL=2"},
        {"ID=a\nVERSION_ID=9", "ID=a\nSYSEXT_LEVEL=1\nVERSION_ID=9", NULL},
        {"ID=a\nSYSEXT_LEVEL=1", "ID=a\nVERSION_ID=9", "has no VERSION_ID"},
        {"ID=a\nARCHITECTURE=x86-64", "ID=a", NULL},
        {"ID=a\nARCHITECTURE=_any", "ID=a", NULL},
        {"ID=_any\nARCHITECTURE=arm64", "ID=a", "ARCHITECTURE=arm64"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("case %zu", i);
        g_autoptr(GHashTable) extension = mca_os_release_parse(cases[i].extension);
        g_autoptr(GHashTable) os = mca_os_release_parse(cases[i].os);
        g_autofree char *reason = mca_extension_release_mismatch(extension, os, "x86_64");
        if (cases[i].reason == NULL)
            g_assert_cmpstr(reason, ==, NULL);
        else
            g_assert_true(reason != NULL && strstr(reason, cases[i].reason) != NULL);
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/os-release/reads-values-as-a-shell-would", test_reads_values_as_a_shell_would);
    g_test_add_func("/os-release/matches-extensions-as-systemd-sysext-does",
                    test_matches_extensions_as_systemd_sysext_does);
    return g_test_run();
}
