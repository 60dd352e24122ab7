/* Tells the journal and `systemctl status` what is new in a state. */
#pragma once

#include "daemon/engine/state.h"

/* Starts as all zeros. */
typedef struct {
    char *status;      /* as systemd has it */
    char *trouble;     /* likewise, or NULL */
    char *last_update; /* the id of the last record that was told */
} McaNarrator;

/* Takes the last update of @stored as told. */
void mca_narrator_begin(McaNarrator *narrator, const McaState *stored);
void mca_narrator_clear(McaNarrator *narrator);

/* @before is the state that was told last, or NULL. */
void mca_narrator_tell(McaNarrator *narrator, const McaState *before, const McaState *state);
/* @trouble is how the cluster fails, or NULL. Returns whether it is news. */
gboolean mca_narrator_tell_trouble(McaNarrator *narrator, const char *trouble);
void mca_narrator_tell_reboot(const McaState *state, const char *why);
