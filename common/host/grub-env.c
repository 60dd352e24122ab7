#include "common/host/grub-env.h"

#include "common/error.h"

#include <string.h>

#define SIGNATURE "# GRUB Environment Block\n"
#define COUNTER "boot_counter="
#define SUCCESS "boot_success="

GBytes *
mca_grub_env_set_tries(GBytes *block, guint tries, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(block, &size);
    g_autofree char *text = g_strndup(data, size);
    if (text == NULL || strlen(text) != size || !g_str_has_prefix(text, SIGNATURE))
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST, "not an environment block; make one with `grub-editenv`"));
    if (tries == 0 && strstr(text, "\n" COUNTER) == NULL)
        return g_bytes_ref(block);

    /* What follows the last line's end is padding. */
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GString) result = g_string_new(NULL);
    for (GStrv line = lines; line[1] != NULL; line++)
        if (!g_str_has_prefix(*line, COUNTER) && !g_str_has_prefix(*line, SUCCESS))
            g_string_append_printf(result, "%s\n", *line);
    g_string_append_printf(result, SUCCESS "%d\n", tries == 0);
    if (tries > 0)
        g_string_append_printf(result, COUNTER "%u\n", tries);

    if (result->len > size)
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST, "the block is full; unset a variable with `grub-editenv`"));
    while (result->len < size)
        g_string_append_c(result, '#');
    return g_string_free_to_bytes(g_steal_pointer(&result));
}
