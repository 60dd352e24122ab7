#include "daemon/log.h"

#include "common/text.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* GLib would abort. To leave at once is as safe as being killed, and tells the admin more. */
static void
leave_if_out_of_memory(GLogLevelFlags level, const char *message)
{
    if ((level & G_LOG_LEVEL_ERROR) == 0 || strstr(message, "failed to allocate") == NULL)
        return;
    (void)fputs("error: out of memory; allow the agent more, or put large files in the OS image\n", stderr);
    _exit(EXIT_FAILURE);
}

static GLogWriterOutput
write_entry(GLogLevelFlags level, const GLogField *fields, gsize count, gpointer to_journal)
{
    if (g_log_writer_default_would_drop(level, G_LOG_DOMAIN))
        return G_LOG_WRITER_HANDLED;

    for (gsize i = 0; i < count; i++) {
        if (!g_str_equal(fields[i].key, "MESSAGE"))
            continue;

        leave_if_out_of_memory(level, fields[i].value);

        /* Text from a config or a server must not be able to forge a line. */
        g_autofree char *message = mca_text_printable(fields[i].value);
        gboolean bad = (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING)) != 0;
        const char *prefix = to_journal ? (bad ? "<4>" : "<6>") : (bad ? "warning: " : "");
        (void)fprintf(stderr, "%s%s\n", prefix, message);
    }
    return G_LOG_WRITER_HANDLED;
}

void
mca_log_set_up(void)
{
    /* jansson would return NULL, and a config would silently lose an entry. */
    json_set_alloc_funcs(g_malloc, g_free);
    g_log_set_writer_func(write_entry, GINT_TO_POINTER(g_log_writer_is_journald(STDERR_FILENO)), NULL);
}
