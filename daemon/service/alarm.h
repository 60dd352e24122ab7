/* Wakes the service when a wait may be over: a reboot window opens or closes, the clock is set, or an
 * inhibitor lock goes. It sleeps until then. */
#pragma once

#include "common/update/wait.h"

typedef struct McaAlarm McaAlarm;

/* @ring is called from the main loop, never from inside mca_alarm_set(). */
McaAlarm *mca_alarm_new(void (*ring)(gpointer data), gpointer data, GError **error);
void mca_alarm_free(McaAlarm *alarm);

/* Follows @wait, which a pass has just ended with, in place of the one before. */
void mca_alarm_set(McaAlarm *alarm, const McaWait *wait);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaAlarm, mca_alarm_free)
