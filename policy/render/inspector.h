/* How the renderer learns of an image's labels, in the few cases that turn on them. */
#pragma once

#include "common/document/json.h"

/* Where a function takes one, NULL means that images are not to be judged. */
typedef struct {
    /* The answer is that of mca_release_classify(). */
    json_t *(*classify)(gpointer data, const char *image, GError **error);
    gpointer data;
} McaInspector;
