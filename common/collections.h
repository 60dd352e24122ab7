/* What GLib's containers lack. */
#pragma once

#include <glib.h>

/* Runs the next statement with `type *item` set to each element of a GPtrArray that holds no NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a declared name cannot stand in parentheses. */
#define MCA_FOREACH(type, item, array)                                                                       \
    for (type **item##_at = (type **)(array)->pdata,                                                         \
              **item##_end = item##_at ? item##_at + (array)->len : NULL, *item;                             \
         item##_at != item##_end && ((item = *item##_at), TRUE); item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Sorts an array of strings by their bytes. */
void mca_strings_sort(GPtrArray *strings);

/* The string keys of @table, sorted by their bytes. The table still owns them. */
GPtrArray *mca_table_sorted_keys(GHashTable *table);

/* Replaces *@field with a copy of @value, which may be NULL or *@field itself. */
void mca_string_set(char **field, const char *value);
