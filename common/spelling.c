#include "common/spelling.h"

#include <string.h>

#define MAX_SLIPS 2
#define LETTERS_FOR_EACH_SLIP 4

static gboolean
same(char a, char b)
{
    return g_ascii_tolower(a) == g_ascii_tolower(b);
}

/* Whether so many letters, added, dropped, changed or swapped with the next, turn @a into @b. */
static gboolean
is_within(const char *a, const char *b, guint slips)
{
    for (; *a != '\0' && same(*a, *b); a++)
        b++;
    if (*a == '\0' || *b == '\0')
        return strnlen(a, slips + 1) + strnlen(b, slips + 1) <= slips;
    if (slips == 0)
        return FALSE;
    return is_within(a + 1, b, slips - 1) || is_within(a, b + 1, slips - 1) ||
           is_within(a + 1, b + 1, slips - 1) ||
           (same(a[0], b[1]) && same(a[1], b[0]) && is_within(a + 2, b + 2, slips - 1));
}

void
mca_spelling_offer(McaSpelling *spelling, const char *known)
{
    gsize allowed = MIN(strlen(known) / LETTERS_FOR_EACH_SLIP, MAX_SLIPS);

    for (guint slips = 0; slips <= allowed && (spelling->meant == NULL || slips < spelling->distance);
         slips++)
        if (is_within(spelling->typed, known, slips))
            *spelling = (McaSpelling){spelling->typed, known, slips};
}
