/* One place that has an image's bytes. It verifies nothing: the client does that for all of them alike. */
#pragma once

#include "common/image/image-ref.h"
#include "common/image/oci.h"

typedef struct McaImageSource McaImageSource;

typedef struct {
    /* The manifest or index with *@digest, or if that is NULL the one at @tag; a source that keeps a digest
     * for the tag then sets it. If the answer is that there is none, fails and sets *@absent, which may be
     * NULL. */
    GBytes *(*get_manifest)(McaImageSource *source, const char *tag, char **digest, gboolean *absent,
                            GError **error);

    /* One blob is open at a time, and @blob must last until it is closed. */
    gboolean (*open_blob)(McaImageSource *source, const McaOciBlob *blob, GError **error);
    /* As mca_download_read(). */
    gssize (*read_blob)(McaImageSource *source, const void **data, GError **error);
    void (*close_blob)(McaImageSource *source);

    void (*free)(McaImageSource *source);
} McaImageSourceClass;

/* The first member of each kind of source. */
struct McaImageSource {
    const McaImageSourceClass *class;
    McaImageRef *ref; /* the image's name in this place */
};
