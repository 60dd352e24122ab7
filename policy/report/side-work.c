#include "policy/report/side-work.h"

static void
free_status(gpointer data)
{
    McaPinnedSetStatus *status = data;
    g_free(status->name);
    g_free(status->error);
    g_free(status);
}

GPtrArray *
mca_pinned_set_statuses_new(void)
{
    return g_ptr_array_new_with_free_func(free_status);
}

void
mca_pinned_set_statuses_add(GPtrArray *statuses, const McaPinnedSetStatus *status)
{
    McaPinnedSetStatus *copy = g_memdup2(status, sizeof *status);
    copy->name = g_strdup(status->name);
    copy->error = g_strdup(status->error);
    g_ptr_array_add(statuses, copy);
}

static void
free_difference(gpointer data)
{
    McaStorageDifference *difference = data;
    g_free(difference->field_path);
    g_free(difference->diff);
    g_free(difference);
}

GPtrArray *
mca_storage_differences_new(void)
{
    return g_ptr_array_new_with_free_func(free_difference);
}

void
mca_storage_differences_add(GPtrArray *differences, const char *field_path, const char *diff)
{
    McaStorageDifference *difference = g_new(McaStorageDifference, 1);
    *difference = (McaStorageDifference){g_strdup(field_path), g_strdup(diff)};
    g_ptr_array_add(differences, difference);
}
