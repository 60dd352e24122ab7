/* Amounts as Kubernetes writes them: 500m, 1.5Gi, 2e3. */
#pragma once

#include <glib.h>

/* Sets *@number to the amount, rounded away from zero. FALSE if @text is none, or too large to be exact. */
gboolean mca_quantity_parse(const char *text, gint64 *number);
