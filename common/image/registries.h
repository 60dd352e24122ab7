/* containers-registries.conf(5), version 2. */
#pragma once

#include "common/document/json.h"

#define MCA_REGISTRIES_CONF "/etc/containers/registries.conf"

typedef enum {
    MCA_MIRROR_FOR_ALL,
    MCA_MIRROR_FOR_DIGESTS,
    MCA_MIRROR_FOR_TAGS,
} McaMirrorUse;

typedef struct {
    char *location;
    gboolean insecure;
    McaMirrorUse use; /* with the registry's mirror-by-digest-only taken into account */
} McaMirror;

typedef struct {
    char *prefix;   /* the location, if the file gives none */
    char *location; /* the prefix, if the file gives none */
    gboolean insecure;
    gboolean blocked;
    gboolean mirror_by_digest_only;
    GPtrArray *mirrors; /* McaMirror */
} McaRegistry;

typedef struct {
    GStrv search;          /* unqualified-search-registries */
    GPtrArray *registries; /* McaRegistry, one for each prefix */
    GHashTable *by_prefix; /* the same */
    char *other_settings;  /* the remaining top-level keys, in a form that is only good for comparing */
} McaRegistries;

/* Fails with MCA_ERROR_INVALID_CONFIG. */
McaRegistries *mca_registries_parse(const char *text, GError **error);
void mca_registries_free(McaRegistries *registries);

/* Moves the tables of @drop_in to @registries, where they replace those with the same prefix. */
void mca_registries_take_tables(McaRegistries *registries, McaRegistries *drop_in);

/* The table with exactly this prefix, or NULL. */
McaRegistry *mca_registries_get(const McaRegistries *registries, const char *prefix);

/* The table that applies to the normalised image reference @name, or NULL. */
const McaRegistry *mca_registries_match(const McaRegistries *registries, const char *name);

/* @name, which @registry applies to, with the prefix replaced by @location: its own, or a mirror's. */
char *mca_registry_rewrite(const McaRegistry *registry, const char *location, const char *name);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRegistries, mca_registries_free)
