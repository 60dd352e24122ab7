/* Where g_message() and its kin go: the journal under systemd, else standard error. */
#pragma once

#include <glib.h>

void mca_log_set_up(void);

/* A message that programs can find by its id, and whose fields they can read. */
typedef struct McaLogEntry McaLogEntry;

McaLogEntry *mca_log_entry_new(const char *id);
void mca_log_entry_free(McaLogEntry *entry);

/* Adds the field MCAGENT_@name, unless @value is NULL. A name may repeat. */
void mca_log_entry_add(McaLogEntry *entry, const char *name, const char *value);

/* Without the journal, only @message is logged. */
void mca_log_entry_send(const McaLogEntry *entry, gboolean warning, const char *message);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaLogEntry, mca_log_entry_free)
