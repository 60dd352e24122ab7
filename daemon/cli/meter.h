/* A pull's progress, for people. */
#pragma once

#include "daemon/os/os.h"

typedef struct {
    gint64 next_draw_us;
} McaMeter;

/* If standard error is a terminal, keeps a line there up to date while @os pulls. @os may be NULL. */
void mca_meter_attach(McaMeter *meter, McaOs *os);

/* Such as "12.0 MiB of 1.1 GiB (1%)". */
char *mca_meter_describe(guint64 done_bytes, guint64 total_bytes);
