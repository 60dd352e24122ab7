/* The streams that there are to choose from, as an OSImageStream lists them or as a release has them. */
#pragma once

#include "policy/render/release.h"

/* On a config that we rendered from discovered streams: the default then. */
#define MCA_DEFAULT_STREAM_ANNOTATION "mcagent/default-stream"

/* Values are the manifests', so that a message can point at them. */
typedef struct {
    json_t *object;       /* the OSImageStream, or NULL */
    McaRelease *release;  /* where to discover the streams, if @object lists none; or NULL */
    gboolean discovered;  /* whether mca_catalog_complete() has done so */
    json_t *streams;      /* each has the strings name and osImage, and may have osExtensionsImage */
    json_t *default_name; /* not necessarily a stream's, nor even a string; or NULL */
} McaCatalog;

McaCatalog *mca_catalog_new(const McaManifests *manifests, const McaReading *reading);
void mca_catalog_free(McaCatalog *catalog);

/* Takes the streams from the release. @classes is as for mca_release_pair(). @earlier_default, which may be
 * NULL, keeps a new release from moving a host that nobody told to move. */
void mca_catalog_complete(McaCatalog *catalog, const json_t *classes, const char *earlier_default,
                          const McaReading *reading);

/* The stream called @name, or NULL. */
json_t *mca_catalog_find(const McaCatalog *catalog, const char *name);

/* The name of the stream whose OS is @image: @preferred if it is one of several. Any may be NULL. */
const char *mca_catalog_name_image(const McaCatalog *catalog, const char *image, const char *preferred);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaCatalog, mca_catalog_free)
