/* Sends Events about this Node, in the background and in their order. Nothing depends on their arrival. */
#pragma once

#include "daemon/kube/api.h"
#include "policy/report/story.h"

#define MCA_MAX_QUEUED_EVENTS 64

typedef struct McaEvents McaEvents;

McaEvents *mca_events_new(McaApi *api, const char *node_name);
void mca_events_free(McaEvents *events);

/* None is sent until this is known. */
void mca_events_set_node_uid(McaEvents *events, const char *uid);

/* Copies @event. With a full queue, the oldest is lost. */
void mca_events_add(McaEvents *events, const McaEvent *event);

/* Whether some are on their way to a server that answers. */
gboolean mca_events_are_leaving(const McaEvents *events);
