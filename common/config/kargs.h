/* Kernel arguments as an ordered list. Order and repeats carry meaning (hugepagesz=, console=). */
#pragma once

#include <glib.h>

/* Splits @text at white space outside double quotes, which stay in the argument. Fails on an unclosed quote.
 */
GStrv mca_kargs_split(const char *text, GError **error);

/* Whether all of @wanted stand in @present, in that order, wherever their quotes are. */
gboolean mca_kargs_contain(const char *const *present, const char *const *wanted);

/* Returns @booted without what an earlier config @added, and with @wanted. Other arguments keep their place.
 * An argument that the host had of its own is not repeated, and is left out of *@now_added, so that it stays
 * when the config drops it. */
GStrv mca_kargs_replace(const char *const *booted, const char *const *added, const char *const *wanted,
                        GStrv *now_added);
