#include "common/backoff.h"

#define SAMPLES 100

static void
test_doubles_up_to_a_minute_with_jitter(void)
{
    static const struct {
        guint failures;
        guint longest_ms;
    } cases[] = {{0, 1000}, {1, 1000}, {2, 2000}, {6, 32000}, {7, 60000}, {G_MAXUINT, 60000}};

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        guint shortest = G_MAXUINT;
        guint longest = 0;
        for (guint sample = 0; sample < SAMPLES; sample++) {
            guint delay = mca_backoff_delay_ms(cases[i].failures);
            shortest = MIN(shortest, delay);
            longest = MAX(longest, delay);
        }
        g_assert_cmpuint(shortest, >=, cases[i].longest_ms / 4 * 3);
        g_assert_cmpuint(shortest, <, longest);
        g_assert_cmpuint(longest, <=, cases[i].longest_ms);
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/backoff/doubles-up-to-a-minute-with-jitter", test_doubles_up_to_a_minute_with_jitter);
    return g_test_run();
}
