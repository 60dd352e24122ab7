/* A set of names: a GHashTable that owns them. */
#pragma once

#include <glib.h>

/* @names may be NULL. */
GHashTable *mca_names_new(const char *const *names);
GHashTable *mca_names_copy(GHashTable *names);

/* Sorted. */
GStrv mca_names_to_strv(GHashTable *names);

/* These change @names. */
void mca_names_add_all(GHashTable *names, GHashTable *more);
void mca_names_remove_all(GHashTable *names, GHashTable *others);
void mca_names_keep_only(GHashTable *names, GHashTable *others);
