/* The objects in a set of manifest files, sorted by kind. */
#pragma once

#include "common/config/kinds.h"
#include "common/document/schema.h"

typedef struct {
    McaPlaces *places;
    /* Lists, in the order of reading, on which no result may depend. A bare Ignition file is made into a
     * MachineConfig, named after the file. */
    json_t *objects[MCA_N_KINDS];
} McaManifests;

McaManifests *mca_manifests_new(void);
void mca_manifests_free(McaManifests *manifests);

/* Adds the objects in @bytes. Warns of each object of another kind, and refuses what is no object at all. */
void mca_manifests_add(McaManifests *manifests, GBytes *bytes, const char *file, McaFindings *findings);

/* The object of @kind that is named "cluster", or NULL. Refuses a second that differs, and warns of those
 * with other names. */
json_t *mca_manifests_get_cluster(const McaManifests *manifests, McaObjectKind kind,
                                  const McaReading *reading);

/* The objects (json_t) of @kind, by namespace and name, each once. Refuses one with no name, and two with one
 * name that differ. */
GPtrArray *mca_manifests_list(const McaManifests *manifests, McaObjectKind kind, const McaReading *reading);

/* The first object of @kind that is called @name, or NULL. */
json_t *mca_manifests_find(const McaManifests *manifests, McaObjectKind kind, const char *name);

/* metadata.name, or NULL. */
const char *mca_object_get_name(const json_t *object);

/* The value of the annotation @key; NULL unless it is a string that is not empty. */
json_t *mca_object_get_annotation(const json_t *object, const char *key);

/* The spec of @object as mca_schema_filter() gives it, so never NULL. Also warns of keys beside spec, since
 * a misspelt one loses it all. @object may be NULL. */
json_t *mca_object_read_spec(json_t *object, const McaField *fields, const McaReading *reading);
json_t *mca_object_read_status(json_t *object, const McaField *fields, const McaReading *reading);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaManifests, mca_manifests_free)
