/* Columns for a terminal. */
#pragma once

#include <glib.h>

/* Prints @titles, and below them @cells, which are strings, row after row. */
void mca_table_print(const char *const *titles, GPtrArray *cells);
