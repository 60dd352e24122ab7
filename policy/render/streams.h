/* Which OS image stream a pool follows. */
#pragma once

#include "common/manifests.h"

/* Gives the merged @spec of @pool the images of its stream, where no config named one. Returns the name of
 * the stream if the OS image is the stream's, and otherwise NULL. */
const char *mca_streams_apply(const McaManifests *manifests, const char *pool, json_t *spec,
                              const McaReading *reading);
