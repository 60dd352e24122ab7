/* What holds an update that is ready: a pause, a reboot window, an inhibitor lock, a rollout slot. */
#pragma once

#include "daemon/engine/engine.h"

/* Sets the wait of @state to what holds its changes at this moment, and returns whether anything does.
 * Changes nothing else but its warnings, so a dry run may ask too. */
gboolean mca_waiting_decide(McaState *state, const McaHost *host, const McaEngineOptions *options);

void mca_waiting_end(McaState *state);
