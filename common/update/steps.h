/* A change to a host's files, as pairs of before and after. Swapping each pair undoes it. */
#pragma once

#include "common/host/inode.h"
#include "common/update/change.h"

/* One path of the transaction. Both inodes have their contents, but for @before in an undo. */
typedef struct {
    char *path;
    McaInode *before;
    McaInode *after;
    const McaChange *change; /* NULL for parent directories and for the agent's own records */
    gboolean guarded;        /* lies in a directory that not everyone may enter, before or after */
} McaStep;

/* One hash in /etc/shadow. NULL stands for no line. */
typedef struct {
    char *user;
    char *before;
    char *after;
} McaPasswordStep;

/* What one transaction writes. */
typedef struct {
    GPtrArray *paths;     /* McaStep, by path */
    GPtrArray *passwords; /* McaPasswordStep */
} McaSteps;

McaSteps *mca_steps_new(void);
void mca_steps_free(McaSteps *steps);
McaStep *mca_steps_add_path(McaSteps *steps, const char *path, McaInode *before, McaInode *after);
void mca_steps_add_password(McaSteps *steps, const char *user, const char *before, const char *after);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaSteps, mca_steps_free)
