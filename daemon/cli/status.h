/* Where a host stands, as far as anyone may see. Reading it takes no lock and writes nothing. */
#pragma once

#include "daemon/cli/cli.h"

/* The stored state, with what is not stored in it. That includes the faults of the settings. */
McaState *mca_status_read(McaHost *host, gboolean *settings_ok, GError **error);

json_t *mca_status_to_json(const McaState *state);

/* The state's name and what goes on, and then in lines of their own what it pulls or waits for. */
void mca_status_print_activity(const McaState *state);

void mca_status_print(const McaSource *source, const McaState *state, gboolean settings_ok);

/* mcagent status --watch. */
int mca_status_watch(const McaInvocation *invocation);
