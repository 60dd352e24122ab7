#include "daemon/kube/retry.h"

#include "common/backoff.h"

#include <string.h>

#define MAX_STRETCH 1.25
#define FIRST_REST_S 60
#define LONGEST_REST_S 3600

static gboolean
on_due(gpointer data)
{
    McaRetry *retry = data;
    retry->timer = 0;
    retry->attempt(retry->data);
    return G_SOURCE_REMOVE;
}

static void
schedule(McaRetry *retry, guint delay_ms)
{
    gint64 held_ms = (retry->not_before_us - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND;

    g_clear_handle_id(&retry->timer, g_source_remove);
    retry->timer = g_timeout_add(MAX(delay_ms, held_ms), on_due, retry);
}

void
mca_retry_hold_off(McaRetry *retry, guint seconds)
{
    retry->not_before_us =
        g_get_monotonic_time() + (gint64)(seconds * g_random_double_range(1, MAX_STRETCH) * G_USEC_PER_SEC);
}

void
mca_retry_clear(McaRetry *retry)
{
    g_clear_handle_id(&retry->timer, g_source_remove);
    g_clear_error(&retry->error);
    retry->failures = 0;
}

gboolean
mca_retry_failed(McaRetry *retry, const GError *error)
{
    schedule(retry, mca_backoff_delay_ms(++retry->failures));
    if (error == NULL || (retry->error != NULL && strcmp(retry->error->message, error->message) == 0))
        return FALSE;

    g_warning("%s failed, and will be tried again: %s", retry->job, error->message);
    g_clear_error(&retry->error);
    retry->error = g_error_copy(error);
    return TRUE;
}

void
mca_retry_recovered(McaRetry *retry)
{
    if (retry->error != NULL)
        g_message("%s works again", retry->job);
    g_clear_error(&retry->error);
}

void
mca_retry_succeeded(McaRetry *retry)
{
    mca_retry_recovered(retry);
    retry->failures = 0;
}

void
mca_retry_after(McaRetry *retry, guint seconds)
{
    schedule(retry, (guint)(seconds * g_random_double_range(1, MAX_STRETCH) * G_TIME_SPAN_MILLISECOND));
}

guint
mca_retry_next_rest_s(guint last_s)
{
    return CLAMP(last_s * 4, FIRST_REST_S, LONGEST_REST_S);
}

void
mca_retry_now(McaRetry *retry)
{
    schedule(retry, 0);
}
