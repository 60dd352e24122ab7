/* Putting one inode on disk, by way of a temporary name beside its own.
 *
 * The directory may be a user's, who can swap any name at any time. So owner, mode and xattrs are only ever
 * set through a descriptor, on what is known to be ours. */
#pragma once

#include "common/host/inode.h"

/* The hidden name under which @name is prepared. It is the same each time, so a leftover can be found. */
char *mca_temporary_name(const char *name);

/* These set errno on failure. */

/* Makes the file or symlink @inode as @name in @directory, in place of a leftover. For a file, *@fd stays
 * open, with its data on the way to the disk if @start_flush is set. */
gboolean mca_inode_create_at(int directory, const char *name, const McaInode *inode, gboolean start_flush,
                             int *fd);

/* Makes the directory @name, which appears with the mode, owner and xattrs of @inode. One that is there gets
 * them if it has that owner already; another fails with EEXIST. */
gboolean mca_inode_make_directory_at(int directory, const char *name, const McaInode *inode);

/* Gives them to the directory @name, which must still be the one that @found describes. */
gboolean mca_inode_restate_directory_at(int directory, const char *name, const McaInode *found,
                                        const McaInode *inode);

/* Sets the xattrs of @inode on what @fd refers to, which may be an O_PATH descriptor. */
gboolean mca_inode_write_xattrs(int fd, const McaInode *inode);

/* Frees @name of what stands there. A directory that is not empty is renamed. */
gboolean mca_inode_clear_at(int directory, const char *name);

/* Replaces the file @name with @inode, atomically and durably. @directory must be open for reading. */
gboolean mca_inode_replace_at(int directory, const char *name, const McaInode *inode);
