/* The names by which image policies and registry settings speak of images: a host, a repository or one of its
 * parents, one image, or *.DOMAIN. A map is a JSON object with such names for keys. */
#pragma once

#include "common/document/schema.h"

typedef enum {
    MCA_SCOPE_HOST,       /* HOST[:PORT] */
    MCA_SCOPE_LOCATION,   /* also with a path */
    MCA_SCOPE_SOURCE,     /* also *.DOMAIN */
    MCA_SCOPE_REPOSITORY, /* a location whose host has a dot, or is localhost */
    MCA_SCOPE_POLICY,     /* such a repository, also with a tag or digest; or *.DOMAIN */
} McaScopeForm;

/* Refuses the string @value, found at @field, unless it has @form. */
gboolean mca_scope_check(const json_t *value, const char *field, McaScopeForm form,
                         const McaReading *reading);

/* The strings of @list that have @form, as a map from each to itself. Refuses the others. */
json_t *mca_scope_read_list(json_t *list, const char *field, McaScopeForm form, const McaReading *reading);

/* The narrowest key of @map that is @scope or encloses it; or NULL. */
const char *mca_scope_find(json_t *map, const char *scope);

/* The value of that key. */
json_t *mca_scope_lookup(json_t *map, const char *scope);

/* What @scope has beyond @wider, which encloses it, as a path to append to a mirror of @wider. */
const char *mca_scope_get_rest(const char *scope, const char *wider);

/* @scope without its tag and digest. */
char *mca_scope_get_repository(const char *scope);

/* A copy of @map with its keys sorted. */
json_t *mca_scope_sort(json_t *map);
