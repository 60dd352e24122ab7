/* The cordon of the agent's own drain. It watches the Node only while there is a cordon to keep or to lift.
 */
#pragma once

#include "daemon/kube/api.h"

typedef struct McaCordon McaCordon;

/* @changed is called from the main loop, and may not free the cordon. */
McaCordon *mca_cordon_new(McaApi *api, const char *node_name, void (*changed)(gpointer data), gpointer data);
void mca_cordon_free(McaCordon *cordon);

void mca_cordon_want(McaCordon *cordon, gboolean cordoned);

/* Whether the Node is known to be cordoned by anyone if that is wanted, and else not to be by the agent. */
gboolean mca_cordon_is_settled(const McaCordon *cordon);

/* Why it is not, if that is known; or NULL. */
const char *mca_cordon_get_trouble(const McaCordon *cordon);

/* Whether the Node that is being kept cordoned is known not to be Ready. */
gboolean mca_cordon_sees_kubelet_down(const McaCordon *cordon);
