#include "common/buffer.h"

#include "common/limits.h"

#include <string.h>

#define MAX_SPARE_BYTES (4 * MCA_MIB)

void
mca_buffer_append(McaBuffer *buffer, const void *data, gsize size)
{
    gsize needed = buffer->size + size;
    if (size == 0)
        return;
    if (needed > buffer->room) {
        buffer->room = needed + MIN(needed, MAX_SPARE_BYTES);
        buffer->data = g_realloc(buffer->data, buffer->room);
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size = needed;
}

GBytes *
mca_buffer_steal(McaBuffer *buffer)
{
    GBytes *bytes = g_bytes_new_take(g_realloc(buffer->data, buffer->size), buffer->size);
    *buffer = (McaBuffer){0};
    return bytes;
}

void
mca_buffer_clear(McaBuffer *buffer)
{
    g_free(buffer->data);
    *buffer = (McaBuffer){0};
}
