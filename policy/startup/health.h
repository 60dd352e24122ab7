/* What the outcomes of health checks mean for an update. */
#pragma once

#include "common/findings.h"

typedef enum {
    MCA_HEALTH_GOOD,
    MCA_HEALTH_UNSURE, /* is waited for, but condemns nothing */
    MCA_HEALTH_BAD,    /* condemns the update if it lasts until the deadline */
    MCA_HEALTH_FAILED, /* will not get better */
} McaHealth;

typedef struct {
    char *name; /* such as "unit crio.service"; the same before and after an update */
    McaHealth health;
    char *detail; /* what is wrong, as the rest of a sentence */
} McaCheck;

/* An array that owns its McaCheck. */
GPtrArray *mca_checks_new(void);
void mca_checks_add(GPtrArray *checks, const char *name, McaHealth health, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* The names of the @checks that are not good. Run before an update, these cannot condemn it. */
GStrv mca_health_list_unwell(const GPtrArray *checks);

/* Returns what the update has to wait for; or NULL once it is decided, with the outcome in @findings. */
char *mca_health_judge(const GPtrArray *checks, const char *const *excused, gboolean at_deadline,
                       McaFindings *findings);
