/* Telling which text may hold a secret. It errs towards yes, but cannot know every form. */
#pragma once

#include <glib.h>

/* Whether the file at @path is one that is known to hold credentials. */
gboolean mca_path_may_be_secret(const char *path);

/* Whether @text has a key, a password hash, a URL with a password, or a value for a name like "password". */
gboolean mca_text_may_be_secret(const char *text);

/* Whether @line starts a unit's setting whose value is passed to its program: Environment= and the like. */
gboolean mca_line_sets_environment(const char *line);
