#include "common/config/kargs.h"

#include "common/error.h"

#include <string.h>

GStrv
mca_kargs_split(const char *text, GError **error)
{
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();

    for (const char *c = text; *c != '\0';) {
        const char *start = c;
        gboolean quoted = FALSE;
        for (; *c != '\0' && (quoted || !(g_ascii_isspace(*c) || *c == '\v')); c++)
            quoted ^= *c == '"';
        if (quoted)
            return mca_null(
                mca_fail(error, MCA_ERROR_INVALID_CONFIG, "a double quote is not closed; add the other one"));

        g_autofree char *argument = g_strndup(start, c - start);
        if (c > start)
            g_strv_builder_add(arguments, argument);
        else
            c++;
    }
    return g_strv_builder_end(arguments);
}

/* Quotes only group, and boot loaders move them: GRUB passes a="b c" on as "a=b c". */
static gboolean
same_argument(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "\"");
        b += strspn(b, "\"");
        if (*a != *b || *a == '\0')
            return *a == *b;
    }
}

/* How many of the first arguments of @wanted stand in @present, in order. Marks them in @matched. */
static guint
match_in_order(const char *const *present, const char *const *wanted, gboolean *matched)
{
    guint count = 0;
    for (guint i = 0; present[i] != NULL && wanted[count] != NULL; i++) {
        if (!same_argument(present[i], wanted[count]))
            continue;
        count++;
        if (matched != NULL)
            matched[i] = TRUE;
    }
    return count;
}

gboolean
mca_kargs_contain(const char *const *present, const char *const *wanted)
{
    return wanted[match_in_order(present, wanted, NULL)] == NULL;
}

/* Removes the last @argument, since what the agent adds stands at the end. */
static gboolean
remove_last(GPtrArray *arguments, const char *argument)
{
    for (guint i = arguments->len; i > 0; i--) {
        if (same_argument(arguments->pdata[i - 1], argument)) {
            g_ptr_array_remove_index(arguments, i - 1);
            return TRUE;
        }
    }
    return FALSE;
}

static GPtrArray *
borrow(const char *const *arguments)
{
    GPtrArray *array = g_ptr_array_new();
    for (; *arguments != NULL; arguments++)
        g_ptr_array_add(array, (gpointer)*arguments);
    return array;
}

static gboolean
all_still_wanted(const char *const *added, const char *const *wanted)
{
    g_autoptr(GPtrArray) left = borrow(wanted);
    for (; *added != NULL; added++)
        if (!remove_last(left, *added))
            return FALSE;
    return TRUE;
}

GStrv
mca_kargs_replace(const char *const *booted, const char *const *added, const char *const *wanted,
                  GStrv *now_added)
{
    if (mca_kargs_contain(booted, wanted) && all_still_wanted(added, wanted)) {
        *now_added = g_strdupv((GStrv)added);
        return g_strdupv((GStrv)booted);
    }

    g_autoptr(GPtrArray) own = borrow(booted);
    for (; *added != NULL; added++)
        remove_last(own, *added);
    g_ptr_array_add(own, NULL);

    /* The host's own arguments serve where they stand for as long as that keeps the wanted order. */
    const char **host = (const char **)own->pdata;
    g_autofree gboolean *serves = g_new0(gboolean, own->len);
    const char *const *rest = wanted + match_in_order(host, wanted, serves);

    /* After that, they move to where the config has them. */
    g_autoptr(GPtrArray) fresh = borrow(rest);
    g_autoptr(GStrvBuilder) result = g_strv_builder_new();
    for (guint i = 0; host[i] != NULL; i++)
        if (serves[i] || !remove_last(fresh, host[i]))
            g_strv_builder_add(result, host[i]);
    for (; *rest != NULL; rest++)
        g_strv_builder_add(result, *rest);

    g_ptr_array_add(fresh, NULL);
    *now_added = g_strdupv((GStrv)fresh->pdata);
    return g_strv_builder_end(result);
}
