/* One object of an Ignition config, while its rules are checked. */
#pragma once

#include "common/document/schema.h"

typedef struct {
    json_t *json;
    const char *path; /* such as "spec.config.storage.disks[0]" */
    guint version;
    const McaReading *reading;
} McaIgnitionPart;

/* The message starts with the path of the member @field. Returns FALSE. */
gboolean mca_ignition_refuse(const McaIgnitionPart *part, const char *field, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Refuses @what, found in @field, unless the config's version is @since or later. */
void mca_ignition_require(const McaIgnitionPart *part, const char *field, const char *what, guint since);

/* The scheme of @url in lower case; NULL if it has none, or if Ignition cannot parse it. */
char *mca_ignition_get_scheme(const char *url);

/* Whether @url is one of http or https. */
gboolean mca_ignition_is_http(const char *url);
