#include "daemon/engine/tags.h"

#include "common/collections.h"
#include "common/image/image-ref.h"
#include "daemon/registry/lookup.h"

typedef struct {
    const char *reference; /* NULL if there is no such image, or it has a digest */
    char **digest;
} Tag;

static Tag
make_tag(const char *reference, char **digest)
{
    return (Tag){mca_image_ref_find_digest(reference) == NULL ? reference : NULL, digest};
}

static Tag
get_os_tag(McaTarget *target)
{
    return make_tag(mca_target_get_image(target), &target->image_digest);
}

static Tag
get_extensions_tag(McaTarget *target)
{
    const McaOsSpec *os = target->config->os;
    gboolean used = target->layered_image == NULL &&
                    (os->extensions[0] != NULL || !g_str_equal(os->kernel_type, MCA_KERNEL_DEFAULT));
    return make_tag(used ? os->extensions_image : NULL, &target->extensions_digest);
}

static gboolean
recall(const McaState *state, Tag tag)
{
    mca_string_set(tag.digest,
                   tag.reference != NULL ? g_hash_table_lookup(state->tags, tag.reference) : NULL);
    return tag.reference == NULL || *tag.digest != NULL;
}

void
mca_tags_pin(McaTarget *target, const McaOsSpec *os)
{
    mca_string_set(&target->image_digest, get_os_tag(target).reference != NULL ? os->image_digest : NULL);
    mca_string_set(&target->extensions_digest,
                   get_extensions_tag(target).reference != NULL ? os->extensions_digest : NULL);
}

gboolean
mca_tags_recall(const McaState *state, McaTarget *target)
{
    if (target->way_back != NULL) {
        mca_tags_pin(target, target->way_back);
        return TRUE;
    }

    gboolean os_known = recall(state, get_os_tag(target));
    return recall(state, get_extensions_tag(target)) && os_known;
}

static gboolean
look_up(Tag tag, McaTree *host, const char *booted_image, const char *booted_digest, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *digest = NULL;
    gboolean is_booted = mca_image_ref_same(tag.reference, booted_image);

    if (tag.reference == NULL)
        return FALSE;
    if (!mca_registry_look_up_tag(tag.reference, host, &digest, &error)) {
        if (*tag.digest == NULL && !is_booted)
            return mca_findings_add_error(findings, error);
        mca_findings_warn(findings, "the tag is taken to be where it was: %s", error->message);
        digest = g_strdup(*tag.digest != NULL ? *tag.digest : booted_digest);
    }

    gboolean moved = g_strcmp0(digest, *tag.digest) != 0;
    mca_string_set(tag.digest, digest);
    return moved;
}

static void
remember(McaState *state, Tag tag)
{
    if (tag.reference != NULL && *tag.digest != NULL)
        g_hash_table_insert(state->tags, g_strdup(tag.reference), g_strdup(*tag.digest));
}

gboolean
mca_tags_look_up(McaState *state, McaTarget *target, McaTree *host, const McaOsSpec *booted,
                 McaFindings *findings)
{
    Tag os = get_os_tag(target);
    Tag extensions = get_extensions_tag(target);
    gboolean moved = FALSE;

    if (target->way_back == NULL) {
        moved |= look_up(os, host, booted->image, booted->image_digest, findings);
        moved |= look_up(extensions, host, booted->extensions_image, booted->extensions_digest, findings);
    }
    g_hash_table_remove_all(state->tags);
    remember(state, os);
    remember(state, extensions);
    return moved;
}
