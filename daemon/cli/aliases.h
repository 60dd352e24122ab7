/* machine-config-daemon's command line, as other words for our own. */
#pragma once

#include <glib.h>

/* Sets *@translated to @argv in our words, which it may be in already. Returns FALSE if the command is
 * answered or refused instead, with *@status to exit with. */
gboolean mca_aliases_translate(char **argv, GStrv *translated, int *status);
