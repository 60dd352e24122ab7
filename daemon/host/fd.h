/* File descriptors: closing them by scope, and whole reads and writes. */
#pragma once

#include <dirent.h>
#include <glib.h>

typedef int McaFd;

/* Keeps errno. */
void mca_fd_close(McaFd fd);

static inline int
mca_fd_steal(McaFd *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

/* Both set errno on failure; reading more than @max_bytes gives EFBIG. */
GBytes *mca_fd_read_all(int fd, gsize max_bytes);
gboolean mca_fd_write_all(int fd, GBytes *bytes);

/* Whether the rest of @fd is just @bytes; FALSE on failure too. It is read piece by piece. */
gboolean mca_fd_reads_as(int fd, GBytes *bytes);

/* A file that is on no disk, has @contents unless they are NULL, and is read from its start. Returns -1 and
 * sets errno on failure. */
int mca_fd_new_in_memory(const char *name, GBytes *contents);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(McaFd, mca_fd_close, -1)
