#include "common/document/quantity.h"

#include <string.h>

#define PATTERN "\\A[-+]?(\\d+\\.?\\d*|\\.\\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\\d+)?\\z"
#define MAX_BYTES 64
#define MAX_EXACT 0x1p53

static double
scale(double amount, const char *suffix)
{
    static const char large[] = "KMGTPE";
    static const char small[] = "mun";

    if (suffix[0] == '\0')
        return amount;
    if (strchr(small, suffix[0]) != NULL) {
        for (const char *step = small; step <= strchr(small, suffix[0]); step++)
            amount /= 1000;
        return amount;
    }
    for (const char *step = large; step <= strchr(large, g_ascii_toupper(suffix[0])); step++)
        amount *= suffix[1] == 'i' ? 1024 : 1000;
    return amount;
}

gboolean
mca_quantity_parse(const char *text, gint64 *number)
{
    if (strlen(text) > MAX_BYTES || !g_regex_match_simple(PATTERN, text, G_REGEX_RAW, 0))
        return FALSE;

    char *suffix;
    double digits = g_ascii_strtod(text, &suffix);
    double amount = scale(ABS(digits), suffix);
    if (amount > MAX_EXACT)
        return FALSE;

    gint64 whole = (gint64)amount;
    whole += (double)whole < amount;
    *number = digits < 0 ? -whole : whole;
    return TRUE;
}
