#include "daemon/log.h"

#include "common/text.h"

#include <stdio.h>
#include <unistd.h>

static GLogWriterOutput
write_entry(GLogLevelFlags level, const GLogField *fields, gsize count, gpointer to_journal)
{
    if (g_log_writer_default_would_drop(level, G_LOG_DOMAIN))
        return G_LOG_WRITER_HANDLED;

    for (gsize i = 0; i < count; i++) {
        if (!g_str_equal(fields[i].key, "MESSAGE"))
            continue;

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
    g_log_set_writer_func(write_entry, GINT_TO_POINTER(g_log_writer_is_journald(STDERR_FILENO)), NULL);
}
