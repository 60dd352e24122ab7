/* What an update that is ready waits for. */
#pragma once

#include "common/document/json.h"

/* In the order in which they are looked at. */
typedef enum {
    MCA_WAIT_NONE,
    MCA_WAIT_POLICY,
    MCA_WAIT_PAUSE,
    MCA_WAIT_WINDOW,
    MCA_WAIT_INHIBITOR,
    MCA_WAIT_SLOT,
} McaWaitReason;

typedef struct {
    McaWaitReason reason;
    /* The Unix time at which the reboot window opens. If that is not the reason, the time at which it closes,
     * which ends any other wait and a drain too. 0 if there is no such time. */
    gint64 until;
} McaWait;

/* Sets the keys waitReason and waitingUntil of @object, and reads them. */
void mca_wait_encode(const McaWait *wait, json_t *object);
McaWait mca_wait_decode(const json_t *object);
