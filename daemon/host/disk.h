/* A host's files on a real file system. Nothing here follows a symlink, so nothing leads out of the root. */
#pragma once

#include "common/host/tree.h"
#include "daemon/host/fd.h"
#include "policy/plan/plan.h"

typedef struct McaLabels McaLabels;

typedef struct {
    McaTree tree;
    int root_fd;
    int var_fd;        /* or -1, if /var is the root's own */
    gboolean running;  /* whether this is the running system, whose tmpfs mounts do not outlast a boot */
    McaLabels *labels; /* NULL until something is written */
    gsize *held_bytes; /* of the contents that were looked up and are still in use; a GRcBox */
} McaDisk;

/* @var is the directory to show as /var, or NULL. */
McaDisk *mca_disk_open(const char *root, const char *var, GError **error);
void mca_disk_free(McaDisk *disk);

/* Opens the directory at the resolved @path for reading. Returns -1 and sets errno on failure. */
int mca_disk_open_directory(McaDisk *disk, const char *path);

/* The same for the parent of @path, as an O_PATH descriptor. *@name is the rest of @path. */
int mca_disk_open_parent(McaDisk *disk, const char *path, const char **name);

/* Whether errno says only that a path does not lead anywhere. */
gboolean mca_disk_errno_is_absent(void);

/* For McaFacts; @data is a McaDisk. */
McaRoom mca_disk_measure(gpointer data, const char *path);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDisk, mca_disk_free)
