/* Idle CPU and I/O priority, for work that is done while workloads are serving. */
#pragma once

#include <glib.h>

typedef struct McaIdle McaIdle;

/* Makes the main thread idle, and those that it starts, until the result is freed. So that a busy host
 * cannot starve them, that also ends after @limit_s, with a message. Returns NULL if @limit_s is 0. */
McaIdle *mca_idle_begin(guint limit_s);
void mca_idle_end(McaIdle *idle);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaIdle, mca_idle_end)
