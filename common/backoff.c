#include "common/backoff.h"

#define FIRST_DELAY_MS 1000U
#define LONGEST_DELAY_MS 60000U

guint
mca_backoff_delay_ms(guint failures)
{
    guint delay = FIRST_DELAY_MS;
    for (guint i = 1; i < failures && delay < LONGEST_DELAY_MS; i++)
        delay *= 2;
    delay = MIN(delay, LONGEST_DELAY_MS);
    return delay - (guint)g_random_int_range(0, (gint32)(delay / 4));
}
