#include "common/image-ref.h"

#include "common/collections.h"
#include "common/error.h"

#include <string.h>

#define MAX_NAME_BYTES 255
#define MAX_REFERENCE_BYTES 1024
#define DEFAULT_HOST "docker.io"

#define HOST_LABEL "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
#define HOST_PATTERN "(" HOST_LABEL "(\\." HOST_LABEL ")*|\\[[0-9A-Fa-f:]+\\])(:[0-9]{1,5})?"
#define PATH_COMPONENT "[a-z0-9]+((\\.|__?|-+)[a-z0-9]+)*"
#define PATH_PATTERN PATH_COMPONENT "(/" PATH_COMPONENT ")*"
#define TAG_PATTERN "[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"

static gboolean
matches(const char *pattern, const char *text)
{
    g_autofree char *whole = g_strconcat("\\A(", pattern, ")\\z", NULL);
    return g_regex_match_simple(whole, text, G_REGEX_RAW, 0);
}

static gboolean
is_hex(const char *text, gsize digits)
{
    return strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

gboolean
mca_image_digest_is_valid(const char *text)
{
    if (text == NULL)
        return FALSE;
    return (g_str_has_prefix(text, "sha256:") && is_hex(text + strlen("sha256:"), 64)) ||
           (g_str_has_prefix(text, "sha512:") && is_hex(text + strlen("sha512:"), 128));
}

/* Ends the string at @separator, and returns a copy of what followed. */
static char *
cut(char *separator)
{
    if (separator == NULL)
        return NULL;
    *separator = '\0';
    return g_strdup(separator + 1);
}

static McaImageRef *
split(const char *text)
{
    McaImageRef *ref = g_new0(McaImageRef, 1);
    g_autofree char *name = g_strdup(text);

    ref->digest = cut(strchr(name, '@'));
    char *last_slash = strrchr(name, '/');
    ref->tag = cut(strchr(last_slash != NULL ? last_slash : name, ':'));

    char *slash = strchr(name, '/');
    if (slash != NULL && (name + strcspn(name, ".:") < slash || g_str_has_prefix(name, "localhost/"))) {
        ref->path = cut(slash);
        ref->host = g_steal_pointer(&name);
    } else {
        ref->path = g_steal_pointer(&name);
        ref->host = g_strdup(DEFAULT_HOST);
    }
    return ref;
}

static const char *
find_fault(const char *text, const McaImageRef *ref)
{
    if (strstr(text, "://") != NULL)
        return "it has a scheme; leave out everything up to and including ://";
    if (is_hex(text, 64) || mca_image_digest_is_valid(text))
        return "it is a digest alone; write HOST/PATH@sha256:DIGEST";
    if (strlen(text) > MAX_REFERENCE_BYTES || strlen(ref->host) + 1 + strlen(ref->path) > MAX_NAME_BYTES)
        return "it is too long; host and path may have " G_STRINGIFY(MAX_NAME_BYTES) " characters together";
    if (ref->digest != NULL && !mca_image_digest_is_valid(ref->digest))
        return "the digest is malformed; after the @ write sha256: and 64 lower-case hex digits";
    if (ref->tag != NULL && !matches(TAG_PATTERN, ref->tag))
        return "the tag is malformed; use at most 128 letters, digits, '_', '.' and '-'";
    if (!matches(HOST_PATTERN, ref->host))
        return "the host is malformed; write HOST or HOST:PORT before the first slash";
    if (!matches(PATH_PATTERN, ref->path))
        return "the path is malformed; write HOST/PATH:TAG or HOST/PATH@sha256:DIGEST, with lower-case "
               "letters and digits joined by '.', '_', '-' or '/' in PATH";
    return NULL;
}

static void
normalise(McaImageRef *ref)
{
    if (g_str_equal(ref->host, "index." DEFAULT_HOST))
        mca_string_set(&ref->host, DEFAULT_HOST);
    if (g_str_equal(ref->host, DEFAULT_HOST) && strchr(ref->path, '/') == NULL) {
        g_autofree char *official = g_strconcat("library/", ref->path, NULL);
        mca_string_set(&ref->path, official);
    }
    if (ref->digest != NULL)
        mca_string_set(&ref->tag, NULL);
    else if (ref->tag == NULL)
        ref->tag = g_strdup("latest");
}

McaImageRef *
mca_image_ref_parse(const char *text, GError **error)
{
    g_autoptr(McaImageRef) ref = split(text);
    const char *fault = find_fault(text, ref);
    if (fault != NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_IMAGE_REFERENCE,
                                 "\"%.*s\" is not an image reference: %s", MAX_REFERENCE_BYTES, text, fault));
    normalise(ref);
    return g_steal_pointer(&ref);
}

void
mca_image_ref_free(McaImageRef *ref)
{
    g_free(ref->host);
    g_free(ref->path);
    g_free(ref->tag);
    g_free(ref->digest);
    g_free(ref);
}

char *
mca_image_ref_to_string(const McaImageRef *ref)
{
    if (ref->digest != NULL)
        return g_strdup_printf("%s/%s@%s", ref->host, ref->path, ref->digest);
    return g_strdup_printf("%s/%s:%s", ref->host, ref->path, ref->tag);
}

gboolean
mca_image_ref_same(const char *a, const char *b)
{
    if (g_strcmp0(a, b) == 0)
        return TRUE;
    if (a == NULL || b == NULL)
        return FALSE;

    g_autoptr(McaImageRef) one = mca_image_ref_parse(a, NULL);
    g_autoptr(McaImageRef) other = mca_image_ref_parse(b, NULL);
    if (one == NULL || other == NULL)
        return FALSE;
    if (one->digest != NULL || other->digest != NULL)
        return g_strcmp0(one->digest, other->digest) == 0;
    return g_ascii_strcasecmp(one->host, other->host) == 0 && g_str_equal(one->path, other->path) &&
           g_str_equal(one->tag, other->tag);
}

char *
mca_image_ref_from_ostree(const char *text)
{
    g_autoptr(GRegex) form = g_regex_new("\\Aostree-(?:unverified-registry|remote-registry:[^:]+|"
                                         "(?:unverified-image|image-signed|remote-image:[^:]+):"
                                         "(?:registry|docker(?=://))):(?://)?(.+)",
                                         G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(form, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}
