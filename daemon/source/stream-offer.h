/* What a stream's extensions image has, whichever back end it is made for. */
#pragma once

#include "common/host/tree.h"

/* Both are sorted names, as a config gives them. */
typedef struct {
    GStrv extensions;
    GStrv kernels; /* "default" first */
} McaStreamOffer;

/* Pulls @image, which is NULL if @stream has none, into temporary space. The registries' settings are read
 * from @host. Whether a tree fits the OS is known only when it is staged. */
McaStreamOffer *mca_stream_offer_read(const char *stream, const char *image, McaTree *host, GError **error);
void mca_stream_offer_free(McaStreamOffer *offer);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaStreamOffer, mca_stream_offer_free)
