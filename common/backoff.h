/* How long to wait before trying again. */
#pragma once

#include <glib.h>

/* 1 s after the first of @failures in a row, doubling to 60 s. Up to a quarter is taken off at random, so
 * that the nodes of a cluster do not all come back at the same instant. */
guint mca_backoff_delay_ms(guint failures);
