#include "daemon/log.h"

#include "common/collections.h"
#include "common/text.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The place of the one call would say nothing about an entry. */
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

struct McaLogEntry {
    GPtrArray *fields; /* NAME=VALUE */
};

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

McaLogEntry *
mca_log_entry_new(const char *id)
{
    McaLogEntry *entry = g_new(McaLogEntry, 1);
    entry->fields = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(entry->fields, g_strconcat("MESSAGE_ID=", id, NULL));
    g_ptr_array_add(entry->fields, g_strdup("SYSLOG_IDENTIFIER=mcagent"));
    return entry;
}

void
mca_log_entry_free(McaLogEntry *entry)
{
    g_ptr_array_unref(entry->fields);
    g_free(entry);
}

static char *
make_field(const char *prefix, const char *name, const char *value)
{
    g_autofree char *safe = mca_text_printable(value);
    return g_strconcat(prefix, name, "=", safe, NULL);
}

void
mca_log_entry_add(McaLogEntry *entry, const char *name, const char *value)
{
    if (value == NULL)
        return;

    g_autofree char *field = make_field("MCAGENT_", name, value);
    if (!g_ptr_array_find_with_equal_func(entry->fields, field, g_str_equal, NULL))
        g_ptr_array_add(entry->fields, g_steal_pointer(&field));
}

static void
append_vector(GArray *vectors, const char *field)
{
    struct iovec vector = {(char *)field, strlen(field)};
    g_array_append_val(vectors, vector);
}

void
mca_log_entry_send(const McaLogEntry *entry, gboolean warning, const char *message)
{
    g_autoptr(GArray) vectors = g_array_new(FALSE, FALSE, sizeof(struct iovec));
    g_autofree char *text = make_field("", "MESSAGE", message);

    append_vector(vectors, text);
    append_vector(vectors, warning ? "PRIORITY=4" : "PRIORITY=6");
    MCA_FOREACH (const char, field, entry->fields)
        append_vector(vectors, field);
    if (!g_log_writer_is_journald(STDERR_FILENO) ||
        sd_journal_sendv(&g_array_index(vectors, struct iovec, 0), (int)vectors->len) < 0)
        g_log(G_LOG_DOMAIN, warning ? G_LOG_LEVEL_WARNING : G_LOG_LEVEL_MESSAGE, "%s", message);
}
