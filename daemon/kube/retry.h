/* The failures of one recurring job: backs off, and logs a problem when it begins and when it ends. */
#pragma once

#include <glib.h>

typedef void (*McaRetryFunc)(gpointer data);

/* Set the first three members, and zero the others. */
typedef struct {
    const char *job; /* such as "watching the Node" */
    McaRetryFunc attempt;
    gpointer data;

    GError *error; /* of the last attempt, or NULL */
    guint failures;
    guint timer;          /* not 0 while an attempt is due */
    gint64 not_before_us; /* on the monotonic clock */
} McaRetry;

void mca_retry_clear(McaRetry *retry);

/* No attempt that is scheduled from now on comes within @seconds, or up to a quarter more at random. */
void mca_retry_hold_off(McaRetry *retry, guint seconds);

/* Schedules the next attempt. Returns whether @error is news. With NULL, it only backs off. */
gboolean mca_retry_failed(McaRetry *retry, const GError *error);

/* Forgets the error, but keeps the count of failures, as the job may yet fail again at once. */
void mca_retry_recovered(McaRetry *retry);

void mca_retry_succeeded(McaRetry *retry);

/* Makes an attempt in @seconds, or up to a quarter more at random, unless mca_retry_now() comes first. */
void mca_retry_after(McaRetry *retry, guint seconds);

/* How long to leave a server alone that has refused or lacks something: a minute if @last_s is 0, and then
 * ever longer, up to an hour. One that has just started refuses what it will allow in a moment. */
guint mca_retry_next_rest_s(guint last_s);

/* Makes an attempt from the main loop as soon as it may, in place of one that is due later. */
void mca_retry_now(McaRetry *retry);
