/* A release: the images among which streams are discovered, and how their labels pair them up.
 * Images are JSON strings of the manifests, so that a message can point at them. */
#pragma once

#include "common/config/manifests.h"

#define MCA_RELEASE_REFERENCES "/release-manifests/image-references"
#define MCA_MAX_RELEASE_IMAGES 200 /* two for each of the streams that an OSImageStream can list */

typedef struct {
    json_t *pairs;           /* lists of an OS image and its extensions image, of which later ones win */
    json_t *image;           /* the release image, if the manifests lack its ImageStream; or NULL */
    json_t *candidates;      /* the images of the ImageStream that may be a stream's */
    char *version;           /* or NULL */
    char *installed_version; /* the first that the cluster ran, or NULL */
} McaRelease;

/* What the manifests say of a release; NULL if they name none of its images. @object is the OSImageStream,
 * or NULL. */
McaRelease *mca_release_find(const McaManifests *manifests, json_t *object, const McaReading *reading);
void mca_release_free(McaRelease *release);

/* The version that the manifests give the release, even if they name none of its images; or NULL. */
char *mca_release_find_version(const McaManifests *manifests, const McaReading *reading);

/* All that matters of a release image's MCA_RELEASE_REFERENCES, small enough to keep. */
json_t *mca_release_summarize(GBytes *references, GError **error);
/* Completes @release with the @summary of its image. */
void mca_release_add_summary(McaRelease *release, const json_t *summary, McaPlaces *places);

/* The images whose labels mca_release_pair() needs. Refuses those that are no references. */
json_t *mca_release_list_images(const McaRelease *release, const McaReading *reading);

/* All that matters of an image's @labels, from name to value: "stream", "role", and the
 * "config" that it was built for, where it has them. */
json_t *mca_release_classify(GHashTable *labels);

/* The streams in the form of status.availableStreams, by name. @classes maps each image to its class. */
json_t *mca_release_pair(const McaRelease *release, const json_t *classes, const McaReading *reading);

/* The stream that a cluster of this release follows unless it is told otherwise; NULL if that is unknown. */
const char *mca_release_get_usual_stream(const McaRelease *release);

/* Whether @name is an RFC 1123 subdomain, as a cluster demands of a stream's. */
gboolean mca_stream_name_is_valid(const char *name);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRelease, mca_release_free)
