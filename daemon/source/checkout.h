/* Manifests in a git working tree. Only git's files are read; the program need not be there. */
#pragma once

#include "common/host/tree.h"

typedef struct {
    char *resolved; /* where the path leads */
    char *revision; /* the commit of HEAD; NULL outside a working tree, or if it cannot be told */
    char *obstacle; /* the file that says that git is at work on the tree, or NULL */
    guint64 index;  /* its inode, which git replaces whenever it has written to the tree */
} McaCheckout;

/* Looks at the working tree that @path is in, if it is in one. */
McaCheckout *mca_checkout_new(McaTree *tree, const char *path);
void mca_checkout_free(McaCheckout *checkout);

/* Whether what was read between these two looks is of one revision. */
gboolean mca_checkout_is_steady(const McaCheckout *before, const McaCheckout *after);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaCheckout, mca_checkout_free)
