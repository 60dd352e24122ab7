/* Which Events a host's changing state amounts to. Each is a statement, made once as it becomes true. */
#pragma once

#include "policy/report/standing.h"

typedef struct {
    gboolean warning;
    char *reason;
    char *message;
} McaEvent;

/* What has been told so far. It starts as zeros. */
typedef struct {
    GPtrArray *told;    /* McaEvent: what was true the last time */
    gboolean unsettled; /* NodeDone is still to come */
    gboolean cordoned;  /* and Uncordon */
    gboolean unwatched; /* and ConfigDriftMonitorStarted */
} McaStory;

/* Returns the McaEvents that are new. They last until the next call; the caller frees only the array. */
GPtrArray *mca_story_continue(McaStory *story, const McaStanding *standing);
void mca_story_clear(McaStory *story);
