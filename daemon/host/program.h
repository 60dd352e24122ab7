/* Running another program, within a time limit. */
#pragma once

#include <glib.h>

/* Runs @argv, found on PATH, with no input, and with the NAME=VALUE of @environment over ours. Returns its
 * output. If it fails, the message is the end of what it complained of. After @limit_ms it is interrupted,
 * and soon after that killed; it is also interrupted if this thread dies. */
GBytes *mca_program_run(const char *const *argv, const char *const *environment, guint limit_ms,
                        GError **error);
