#include "common/config/kargs.h"

static void
assert_arguments(GStrv arguments, const char *expected)
{
    g_autofree char *joined = g_strjoinv(" ", arguments);
    g_assert_cmpstr(joined, ==, expected);
}

static void
test_splits_at_white_space_outside_quotes(void)
{
    g_auto(GStrv) arguments = mca_kargs_split(" a\tb=\"c d\"\n\ve=1 e=1 ", NULL);
    g_assert_cmpstrv(arguments, ((const char *[]){"a", "b=\"c d\"", "e=1", "e=1", NULL}));
}

static void
test_refuses_an_unclosed_quote(void)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(mca_kargs_split("a=\"b c", &error));
    g_assert_nonnull(error);
}

static void
test_replaces_only_what_it_added(void)
{
    static const struct {
        const char *booted, *added, *wanted, *result, *now_added;
    } cases[] = {
        {"rw quiet", "", "nosmt", "rw quiet nosmt", "nosmt"},
        {"rw nosmt admin=1", "nosmt", "", "rw admin=1", ""},
        {"rw nosmt admin=1", "nosmt", "nosmt", "rw nosmt admin=1", "nosmt"},
        {"rw", "nosmt", "nosmt", "rw nosmt", "nosmt"},
        {"rw sz=1G n=4 sz=2M n=4", "sz=1G n=4 sz=2M n=4", "sz=1G n=4 sz=2M n=8", "rw sz=1G n=4 sz=2M n=8",
         "sz=1G n=4 sz=2M n=8"},
        {"rw a b", "a b", "b a", "rw b a", "b a"},
        {"rw a a", "a a", "a", "rw a", "a"},
        {"rw bar=\"hello world\"", "bar=\"hello world\"", "", "rw", ""},
        /* As GRUB hands it to the kernel. */
        {"rw \"bar=a b\"", "bar=\"a b\"", "bar=\"a b\"", "rw \"bar=a b\"", "bar=\"a b\""},
        {"rw \"bar=a b\"", "bar=\"a b\"", "", "rw", ""},
        /* The host's own argument is used, never repeated, and never removed. */
        {"psi=1 rw", "", "psi=1", "psi=1 rw", ""},
        {"psi=1 rw", "", "psi=1 nosmt", "psi=1 rw nosmt", "nosmt"},
        {"psi=1 rw", "", "nosmt psi=1", "rw nosmt psi=1", "nosmt"},
        {"rw nosmt psi=1", "nosmt", "", "rw psi=1", ""},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) booted = mca_kargs_split(cases[i].booted, NULL);
        g_auto(GStrv) added = mca_kargs_split(cases[i].added, NULL);
        g_auto(GStrv) wanted = mca_kargs_split(cases[i].wanted, NULL);
        g_auto(GStrv) now_added = NULL;
        g_auto(GStrv) still_added = NULL;

        g_auto(GStrv) result = mca_kargs_replace((const char *const *)booted, (const char *const *)added,
                                                 (const char *const *)wanted, &now_added);
        assert_arguments(result, cases[i].result);
        assert_arguments(now_added, cases[i].now_added);

        g_auto(GStrv) again = mca_kargs_replace((const char *const *)result, (const char *const *)now_added,
                                                (const char *const *)wanted, &still_added);
        g_assert_cmpstrv(again, result);
        g_assert_cmpstrv(still_added, now_added);
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/kargs/splits-at-white-space-outside-quotes", test_splits_at_white_space_outside_quotes);
    g_test_add_func("/kargs/refuses-an-unclosed-quote", test_refuses_an_unclosed_quote);
    g_test_add_func("/kargs/replaces-only-what-it-added", test_replaces_only_what_it_added);
    return g_test_run();
}
