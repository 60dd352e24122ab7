#include "common/host/grub-env.h"
#include "policy/startup/health.h"

#include <string.h>

static void
test_outcomes_decide_at_once_or_at_the_deadline(void)
{
    static const struct {
        McaHealth first;
        McaHealth second;
        const char *excused;
        gboolean at_deadline;
        const char *waiting_for;
        guint problems;
        guint warnings;
    } cases[] = {
        {MCA_HEALTH_GOOD, MCA_HEALTH_GOOD},
        {MCA_HEALTH_UNSURE, MCA_HEALTH_GOOD, .waiting_for = "first, which ails"},
        {MCA_HEALTH_UNSURE, MCA_HEALTH_BAD, .waiting_for = "second, which ails"},
        {MCA_HEALTH_UNSURE, MCA_HEALTH_GOOD, .at_deadline = TRUE, .warnings = 1},
        {MCA_HEALTH_BAD, MCA_HEALTH_BAD, .at_deadline = TRUE, .problems = 2},
        /* One that may yet pass is not named as a cause. */
        {MCA_HEALTH_BAD, MCA_HEALTH_FAILED, .problems = 1},
        {MCA_HEALTH_FAILED, MCA_HEALTH_GOOD, "first", .warnings = 1},
        {MCA_HEALTH_FAILED, MCA_HEALTH_BAD, "first", .waiting_for = "second, which ails"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) checks = mca_checks_new();
        g_autoptr(McaFindings) findings = mca_findings_new();
        mca_checks_add(checks, "first", cases[i].first, "ails");
        mca_checks_add(checks, "second", cases[i].second, "ails");

        g_autofree char *waiting_for = mca_health_judge(checks, (const char *const[]){cases[i].excused, NULL},
                                                        cases[i].at_deadline, findings);
        g_assert_cmpstr(waiting_for, ==, cases[i].waiting_for);
        g_assert_cmpuint(findings->problems->len, ==, cases[i].problems);
        g_assert_cmpuint(findings->warnings->len, ==, cases[i].warnings);
    }
}

#define HEAD "# GRUB Environment Block\n"

static void
test_the_boot_counter_keeps_the_rest_of_its_block(void)
{
    static const struct {
        const char *before;
        guint tries;
        const char *after;
    } cases[] = {
        {HEAD "a=1\n################################", 2, HEAD "a=1\nboot_success=0\nboot_counter=2\n##"},
        {HEAD "boot_counter=-1\na=1\nboot_success=0\n", 0, HEAD "a=1\nboot_success=1\n################"},
        {HEAD "boot_success=0\n##", 0, HEAD "boot_success=0\n##"},
        {HEAD "a=1\n####", 2, NULL},
        {"boot_counter=1\n####################", 0, NULL},
        {"", 2, NULL},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) before = g_bytes_new(cases[i].before, strlen(cases[i].before));
        g_autoptr(GBytes) after = mca_grub_env_set_tries(before, cases[i].tries, &error);

        g_assert_true((error != NULL) == (cases[i].after == NULL));
        if (cases[i].after != NULL)
            g_assert_cmpmem(g_bytes_get_data(after, NULL), g_bytes_get_size(after), cases[i].after,
                            strlen(cases[i].after));
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/health/outcomes-decide-at-once-or-at-the-deadline",
                    test_outcomes_decide_at_once_or_at_the_deadline);
    g_test_add_func("/health/the-boot-counter-keeps-the-rest-of-its-block",
                    test_the_boot_counter_keeps_the_rest_of_its_block);
    return g_test_run();
}
