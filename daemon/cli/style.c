#include "daemon/cli/style.h"

#include "common/text.h"

#include <unistd.h>

static gboolean
has_colour(FILE *stream)
{
    const char *terminal = g_getenv("TERM");
    return mca_text_is_empty(g_getenv("NO_COLOR")) && !mca_text_is_empty(terminal) &&
           !g_str_equal(terminal, "dumb") && isatty(fileno(stream));
}

void
mca_style_write(FILE *stream, McaStyle style, const char *text)
{
    static const char *const codes[] = {
        [MCA_STYLE_BOLD] = "1", [MCA_STYLE_GOOD] = "32", [MCA_STYLE_NOTABLE] = "33", [MCA_STYLE_BAD] = "31"};

    if (style != MCA_STYLE_PLAIN && has_colour(stream))
        (void)fprintf(stream, "\033[%sm%s\033[0m", codes[style], text);
    else
        (void)fputs(text, stream);
}

void
mca_style_line(FILE *stream, McaStyle style, const char *lead, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *safe = mca_text_printable(text);
    mca_style_write(stream, style, lead);
    (void)fprintf(stream, "%s\n", safe);
}

char *
mca_style_format_time(gint64 seconds)
{
    g_autoptr(GDateTime) time = seconds != 0 ? g_date_time_new_from_unix_local(seconds) : NULL;
    return time != NULL ? g_date_time_format(time, "%F %T %Z") : g_strdup("at an unknown time");
}
