/* Evicts the pods of a cordoned node, for as long as it exists. */
#pragma once

#include "daemon/kube/api.h"

typedef struct McaEvictor McaEvictor;

/* @changed is called from the main loop, and may free the evictor. */
McaEvictor *mca_evictor_new(McaApi *api, const char *node_name, void (*changed)(gpointer data),
                            gpointer data);
void mca_evictor_free(McaEvictor *evictor);

void mca_evictor_set_kubelet_down(McaEvictor *evictor, gboolean down);

/* What is left, in words that can follow "waiting for"; NULL if no pod has to go. */
const char *mca_evictor_get_obstacle(const McaEvictor *evictor);
