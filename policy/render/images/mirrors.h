/* ImageDigestMirrorSet, ImageTagMirrorSet and ImageContentSourcePolicy: where else a source's images are. */
#pragma once

#include "common/config/manifests.h"

/* A map from each source that has mirrors to an object: "source" as a manifest has it, "blocked", and the
 * lists "digest-only" and "tag-only" of its mirrors in the order of trying. Sources for digests come first.
 * Adds to @origins the objects that play a part, and to *@names how many names they hold. */
json_t *mca_mirrors_read(const McaManifests *manifests, json_t *origins, gsize *names,
                         const McaReading *reading);
