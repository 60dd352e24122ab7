#include "daemon/cli/table.h"

#include <stdio.h>
#include <string.h>

void
mca_table_print(const char *const *titles, GPtrArray *cells)
{
    guint columns = g_strv_length((GStrv)titles);
    g_autofree int *widths = g_new0(int, columns);
    g_autoptr(GPtrArray) all = g_ptr_array_new();

    g_return_if_fail(columns > 0);
    for (guint i = 0; i < columns; i++)
        g_ptr_array_add(all, (gpointer)titles[i]);
    g_ptr_array_extend(all, cells, NULL, NULL);
    for (guint i = 0; i < all->len; i++)
        widths[i % columns] = MAX(widths[i % columns], (int)strlen(all->pdata[i]));
    for (guint i = 0; i < all->len; i++) {
        if (i % columns < columns - 1)
            printf("%-*s  ", widths[i % columns], (const char *)all->pdata[i]);
        else
            puts(all->pdata[i]);
    }
}
