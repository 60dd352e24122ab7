/* Telling others where the host stands. */
#pragma once

#include "daemon/engine/state.h"
#include "daemon/kube/cluster.h"

/* Logs what is new since @before, which may be NULL, and gives systemd the status line. */
void mca_announce_to_journal(const McaState *before, const McaState *state);

void mca_announce_to_cluster(McaCluster *cluster, const McaState *state, gboolean may_reboot);
