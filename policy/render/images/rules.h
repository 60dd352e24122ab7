/* What the six kinds about images say, read and checked against each other. Maps are as in scope.h, and their
 * strings are the manifests', so that a message can point at them. */
#pragma once

#include "policy/render/generation.h"

typedef struct {
    json_t *object;
    const char *namespace; /* NULL for the whole cluster */
    json_t *scopes;        /* a map, never empty */
    json_t *requirement;
} McaImagePolicy;

typedef struct {
    GPtrArray *policies; /* McaImagePolicy: the cluster's by name, then the others by namespace and name */
    json_t *image;       /* the Image, or NULL */
    json_t *allowed;     /* maps of its lists */
    json_t *blocked;
    json_t *insecure;
    json_t *search;
    json_t *admitted;       /* a map: the release's repository if that is blocked, but pulled from a mirror */
    json_t *sources;        /* see mca_mirrors_read() */
    json_t *mirror_objects; /* a list of those behind @sources */
} McaImageRules;

/* What is refused is left out. */
McaImageRules *mca_image_rules_read(const McaGeneration *generation);
void mca_image_rules_free(McaImageRules *rules);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImageRules, mca_image_rules_free)
