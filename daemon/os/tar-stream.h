/* A layer's tar archive, read while it is downloaded. As a GInputStream, it gives the current entry's data.
 * A malformed archive fails with MCA_ERROR_IMAGE_CORRUPT, and a failed download with its own error. */
#pragma once

#include "daemon/registry/client.h"

#include <archive_entry.h>
#include <gio/gio.h>

G_DECLARE_FINAL_TYPE(McaTarStream, mca_tar_stream, MCA, TAR_STREAM, GInputStream)

/* Reads plain, gzip and zstd archives. @download must outlive the stream. */
McaTarStream *mca_tar_stream_open(McaDownload *download, GError **error);

/* Moves to the next entry, which is valid until the next call. *@entry is NULL at the end. */
gboolean mca_tar_stream_next(McaTarStream *stream, struct archive_entry **entry, GError **error);

/* The absolute, clean form of a @name in an archive, which may be NULL. Refuses "..", and what ostree cannot
 * store. */
char *mca_tar_clean_path(const char *name, GError **error);

/* The xattrs of @entry in ostree's form, over those in @detached, which has that form too or is NULL. Leaves
 * out those that describe the build host: its SELinux label, and its file system's own. */
GVariant *mca_tar_entry_xattrs(struct archive_entry *entry, GVariant *detached);
