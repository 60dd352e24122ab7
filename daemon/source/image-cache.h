/* What was learnt about images, by digest, so that no registry is asked twice. docs/streams.md has the
 * format. Nothing depends on it: whatever is wrong with the file is a miss. */
#pragma once

#include "common/document/json.h"
#include "daemon/host/disk.h"

typedef struct McaImageCache McaImageCache;

McaImageCache *mca_image_cache_new(void);
void mca_image_cache_free(McaImageCache *cache);

/* The answer of this @kind about the image @reference, or NULL. Reads the file at the first call. */
json_t *mca_image_cache_get(McaImageCache *cache, McaDisk *disk, const char *kind, const char *reference);

/* After a miss. Keeps nothing about a reference by tag, which may lead elsewhere next time. */
void mca_image_cache_put(McaImageCache *cache, const char *kind, const char *reference, json_t *answer);

/* Writes the file if anything was put. A failure is only logged. */
void mca_image_cache_save(McaImageCache *cache, McaDisk *disk);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImageCache, mca_image_cache_free)
