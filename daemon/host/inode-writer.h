/* Putting one inode on disk, by way of a temporary name beside its own. */
#pragma once

#include "common/inode.h"

/* The hidden name under which @name is prepared. It is the same each time, so a leftover can be found. */
char *mca_temporary_name(const char *name);

/* These set errno on failure. */

/* Makes the file or symlink @inode as @name in @directory, in place of a leftover. For a file, *@fd stays
 * open, with its data on the way to the disk if @start_flush is set. */
gboolean mca_inode_create_at(int directory, const char *name, const McaInode *inode, gboolean start_flush,
                             int *fd);

/* Gives the directory @name the mode and owner of @inode, making it if need be. */
gboolean mca_inode_make_directory_at(int directory, const char *name, const McaInode *inode);

/* Replaces the file @name with @inode, atomically and durably. @directory must be open for reading. */
gboolean mca_inode_replace_at(int directory, const char *name, const McaInode *inode);
