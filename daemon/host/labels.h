/* SELinux labels, by the policy of the disk that is written to. That policy is loaded at the first call.
 *
 * A policy that cannot be loaded warns, and counts as none: the config that repairs it must still apply. */
#pragma once

#include "daemon/host/disk.h"

#define MCA_LABEL_XATTR "security.selinux"
#define MCA_POLICY_DIR "/etc/selinux"

/* Returns @inode with the label for the resolved @path among its xattrs, in place of any that it had. With no
 * policy, or no label for that path, it is as it was. */
McaInode *mca_labels_attach(McaDisk *disk, const char *path, McaInode *inode);

/* Labels the file at @path, which is open as @fd. Sets errno on failure. */
gboolean mca_labels_set(McaDisk *disk, const char *path, int fd);

/* Opens the lock file at @path, which is in @directory. If it has to be made, it is private and labelled.
 * Returns -1 and sets errno on failure. */
int mca_labels_open_lock(McaDisk *disk, int directory, const char *path, int access);

gboolean mca_inode_has_label(const McaInode *inode);

/* For after a change to the policy. */
void mca_labels_forget(McaDisk *disk);

void mca_labels_free(McaLabels *labels);
