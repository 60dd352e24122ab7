#include "policy/rpm/release.h"

/* @prefix and the first group of @pattern in @text, which may be NULL. */
static char *
extract(const char *prefix, const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (text == NULL || !g_regex_match(regex, text, 0, &match))
        return NULL;
    g_autofree char *found = g_match_info_fetch(match, 1);
    return g_strconcat(prefix, found, NULL);
}

char *
mca_rpm_release_of_os(GHashTable *fields)
{
    /* It comes first because older RHEL CoreOS has the cluster's version in VERSION_ID. */
    char *platform = extract("", "\\Aplatform:(el[0-9]+)\\z", g_hash_table_lookup(fields, "PLATFORM_ID"));
    if (platform != NULL)
        return platform;

    const char *id = g_hash_table_lookup(fields, "ID");
    const char *version = g_hash_table_lookup(fields, "VERSION_ID");
    if (g_strcmp0(id, "fedora") == 0)
        return extract("fc", "\\A([0-9]+)", version);
    if (g_strcmp0(id, "rhel") == 0 || g_strcmp0(id, "centos") == 0)
        return extract("el", "\\A([0-9]+)", version);
    return NULL;
}

char *
mca_rpm_release_of_stream(const char *stream)
{
    return extract("el", "\\A(?:rhel|centos)-([0-9]+)\\z", stream);
}

char *
mca_rpm_release_of_package(const char *version)
{
    return extract("", "-.*[.+_]((?:el|fc)[0-9]+)", version);
}
