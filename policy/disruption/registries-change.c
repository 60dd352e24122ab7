#include "policy/disruption/registries-change.h"

#include "common/collections.h"
#include "common/image/registries.h"

static gboolean
search_list_only_grows(const McaRegistries *before, const McaRegistries *after)
{
    for (gsize i = 0; before->search[i] != NULL; i++)
        if (g_strcmp0(before->search[i], after->search[i]) != 0)
            return FALSE;
    return TRUE;
}

/* A digest names the same image wherever it is pulled from. */
static gboolean
mirror_is_safe_to_add(const McaMirror *mirror)
{
    return mirror->use == MCA_MIRROR_FOR_DIGESTS;
}

static gboolean
mirror_is_kept(const McaMirror *before, const McaMirror *after)
{
    return g_str_equal(before->location, after->location) && before->insecure == after->insecure &&
           (before->use == after->use || after->use == MCA_MIRROR_FOR_DIGESTS);
}

/* The order counts, because the first mirror that has a tag decides what it means. */
static gboolean
mirrors_are_kept(const GPtrArray *before, const GPtrArray *after)
{
    guint kept = 0;
    MCA_FOREACH (const McaMirror, mirror, after) {
        if (kept < before->len && mirror_is_kept(before->pdata[kept], mirror))
            kept++;
        else if (!mirror_is_safe_to_add(mirror))
            return FALSE;
    }
    return kept == before->len;
}

static gboolean
registry_is_kept(const McaRegistry *before, const McaRegistry *after)
{
    return after != NULL && g_str_equal(before->location, after->location) &&
           before->blocked == after->blocked && before->insecure == after->insecure &&
           mirrors_are_kept(before->mirrors, after->mirrors);
}

/* A new table takes its names away from the shorter prefix that had them, so it must treat them alike. */
static gboolean
registry_is_safe_to_add(const McaRegistries *before, const McaRegistry *registry)
{
    if (registry->mirrors->len == 0 && !registry->mirror_by_digest_only)
        return FALSE;

    g_autoptr(GPtrArray) no_mirrors = g_ptr_array_new();
    McaRegistry implied = {.location = registry->prefix, .mirrors = no_mirrors};
    const McaRegistry *wider = mca_registries_match(before, registry->prefix);
    if (wider == NULL)
        return registry_is_kept(&implied, registry);

    g_autofree char *location = mca_registry_rewrite(wider, wider->location, registry->prefix);
    implied.location = location;
    implied.blocked = wider->blocked;
    implied.insecure = wider->insecure;
    MCA_FOREACH (const McaMirror, mirror, wider->mirrors)
        if (mirror->use != MCA_MIRROR_FOR_DIGESTS)
            return FALSE;
    return registry_is_kept(&implied, registry);
}

gboolean
mca_registries_change_is_safe(const char *old_text, const char *new_text)
{
    g_autoptr(McaRegistries) before = mca_registries_parse(old_text != NULL ? old_text : "", NULL);
    g_autoptr(McaRegistries) after = mca_registries_parse(new_text != NULL ? new_text : "", NULL);
    if (before == NULL || after == NULL || !search_list_only_grows(before, after) ||
        !g_str_equal(before->other_settings, after->other_settings))
        return FALSE;

    MCA_FOREACH (const McaRegistry, registry, before->registries)
        if (!registry_is_kept(registry, mca_registries_get(after, registry->prefix)))
            return FALSE;
    MCA_FOREACH (const McaRegistry, registry, after->registries)
        if (mca_registries_get(before, registry->prefix) == NULL &&
            !registry_is_safe_to_add(before, registry))
            return FALSE;
    return TRUE;
}
