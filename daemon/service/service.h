/* The service: one main loop that follows the source, runs passes in the worker, and reports. It never
 * blocks. */
#pragma once

#include "daemon/source/source.h"

/* Runs until SIGTERM or SIGINT; with @once, until one update has gone as far as it can and been reported.
 * Returns the last state. @arguments are for the worker. */
McaState *mca_service_run(const McaSource *source, const char *const *arguments, gboolean once,
                          GError **error);
