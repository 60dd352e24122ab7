#include "daemon/host/health.h"

static gboolean
has_route(const char *table, const char *pattern)
{
    g_autofree char *text = NULL;
    return g_file_get_contents(table, &text, NULL, NULL) &&
           g_regex_match_simple(pattern, text, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

/* Destination and mask are zero. A route that only rejects has the device "*" or "lo". */
void
mca_health_check_network(GPtrArray *checks)
{
    gboolean routed = has_route("/proc/net/route", "^[^*\\s]\\S*\\s0{8}(\\s\\S+){5}\\s0{8}\\s") ||
                      has_route("/proc/net/ipv6_route", "^0{32} 00 .* (?!lo$)\\S+$");

    mca_checks_add(checks, "the network", routed ? MCA_HEALTH_GOOD : MCA_HEALTH_BAD, "has no default route");
}
