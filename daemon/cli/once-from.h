/* `start --once-from`, as a --once --apply. */
#pragma once

#include "daemon/host/host.h"

/* Adds to @words what applies the config at @place, a path or an HTTP(S) URL. What --from cannot read by
 * itself becomes this process's standard input. */
gboolean mca_once_from_translate(McaHost *host, const char *place, gboolean force, GStrvBuilder *words,
                                 GError **error);
