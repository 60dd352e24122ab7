/* How a long pull tells of its progress. */
#pragma once

#include <glib.h>

typedef struct {
    /* May be called often. @total_bytes leaves out what is cached; the last call has both counts equal. */
    void (*report)(gpointer data, const char *image, guint64 done_bytes, guint64 total_bytes); /* or NULL */
    gpointer data;
} McaProgress;
