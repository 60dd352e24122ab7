/* The part of a config that goes into a layered image. Whoever can pull the image can read it, so it has
 * nothing that may be a secret. The agent applies the whole config on the host all the same. */
#pragma once

#include "common/config/machine-config.h"

typedef struct {
    GBytes *tar;          /* NULL if there is nothing in it */
    GPtrArray *left_out;  /* "PATH: REASON" */
    gboolean has_anchors; /* whether it brings a CA */
} McaBaked;

McaBaked mca_bake(const McaConfig *config);
void mca_baked_clear(McaBaked *baked);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaBaked, mca_baked_clear)
