#include "daemon/kube/retry.h"

#include "common/backoff.h"

#include <string.h>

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
    g_clear_handle_id(&retry->timer, g_source_remove);
    retry->timer = g_timeout_add(delay_ms, on_due, retry);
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
mca_retry_now(McaRetry *retry)
{
    schedule(retry, 0);
}
