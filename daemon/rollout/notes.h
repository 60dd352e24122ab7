/* The two files that a rollout keeps in the state directory. */
#pragma once

#include "daemon/host/disk.h"

/* Does what `mcagent retry` does, once for each @mark that `mcagent retry --pool` puts on the pool. */
gboolean mca_notes_take_retry(McaDisk *disk, const char *mark, GError **error);
/* Whether the held target is yet to be tried again, for @mark or for `mcagent retry`. */
gboolean mca_notes_await_retry(McaDisk *disk, const char *mark);

/* What keeps the drain from ending, or NULL. No pass runs meanwhile, so the state cannot say it. */
void mca_notes_set_obstacle(McaDisk *disk, const char *obstacle);
char *mca_notes_get_obstacle(McaDisk *disk);
