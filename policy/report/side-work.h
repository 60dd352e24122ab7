/* What a node reports beside its updates: its pinned images, and storage that differs from the install's. */
#pragma once

#include <glib.h>

/* Generations are those of the PinnedImageSet; 0 for none. */
typedef struct {
    char *name;
    gint64 desired_generation;
    gint64 current_generation; /* the last whose images are all there */
    gint64 failed_generation;
    char *error; /* why that one failed */
} McaPinnedSetStatus;

typedef struct {
    char *field_path; /* such as "spec.config.storage.disks" */
    char *diff;       /* for people; never a secret */
} McaStorageDifference;

/* Arrays that own their elements. Adding copies. */
GPtrArray *mca_pinned_set_statuses_new(void);
void mca_pinned_set_statuses_add(GPtrArray *statuses, const McaPinnedSetStatus *status);

GPtrArray *mca_storage_differences_new(void);
void mca_storage_differences_add(GPtrArray *differences, const char *field_path, const char *diff);
