/* Bytes that are gathered piece by piece. GString doubles its room, which is too much at tens of MiB. */
#pragma once

#include <glib.h>

typedef struct {
    char *data;
    gsize size;
    gsize room;
} McaBuffer;

void mca_buffer_append(McaBuffer *buffer, const void *data, gsize size);

/* Leaves @buffer empty. */
GBytes *mca_buffer_steal(McaBuffer *buffer);
void mca_buffer_clear(McaBuffer *buffer);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaBuffer, mca_buffer_clear)
