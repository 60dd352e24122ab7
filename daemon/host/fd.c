#include "daemon/host/fd.h"

#include "common/limits.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_BYTES (64 * MCA_KIB)

void
mca_fd_close(McaFd fd)
{
    int saved = errno;
    if (fd >= 0)
        close(fd);
    errno = saved;
}

GBytes *
mca_fd_read_all(int fd, gsize max_bytes)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return NULL;

    /* One byte more than the file has, so that the read which finds the end needs no new room. */
    gsize room = info.st_size > 0 ? (gsize)info.st_size + 1 : PIECE_BYTES;
    gsize size = 0;
    g_autofree char *data = NULL;

    while (size <= max_bytes && (gsize)info.st_size <= max_bytes) {
        if (size == room)
            room = MIN(room * 2, max_bytes + 1);
        char *larger = g_try_realloc(data, room);
        if (larger == NULL)
            return NULL;
        data = larger;

        ssize_t got = TEMP_FAILURE_RETRY(read(fd, data + size, room - size));
        if (got < 0)
            return NULL;
        if (got == 0)
            return g_bytes_new_take(g_realloc(g_steal_pointer(&data), size), size);
        size += got;
    }
    errno = EFBIG;
    return NULL;
}

gboolean
mca_fd_reads_as(int fd, GBytes *bytes)
{
    g_autofree char *piece = g_malloc(PIECE_BYTES);
    gsize left;
    const char *data = g_bytes_get_data(bytes, &left);
    ssize_t got;

    for (; (got = TEMP_FAILURE_RETRY(read(fd, piece, PIECE_BYTES))) > 0; data += got, left -= got)
        if ((gsize)got > left || memcmp(piece, data, got) != 0)
            return FALSE;
    return got == 0 && left == 0;
}

gboolean
mca_fd_write_all(int fd, GBytes *bytes)
{
    gsize left;
    const char *data = g_bytes_get_data(bytes, &left);

    while (left > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, data, left));
        if (written < 0)
            return FALSE;
        data += written;
        left -= written;
    }
    return TRUE;
}

int
mca_fd_new_in_memory(const char *name, GBytes *contents)
{
    g_auto(McaFd) fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0 || (contents != NULL && !mca_fd_write_all(fd, contents)) || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return mca_fd_steal(&fd);
}
