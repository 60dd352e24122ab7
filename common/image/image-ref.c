#include "common/image/image-ref.h"

#include "common/collections.h"
#include "common/error.h"

#include <string.h>

#define MAX_NAME_BYTES 255
#define MAX_REFERENCE_BYTES 1024
#define DEFAULT_HOST "docker.io"
#define LAYOUT_PREFIX "oci:"

#define HOST_LABEL "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
#define HOST_PATTERN "(" HOST_LABEL "(\\." HOST_LABEL ")*|\\[[0-9A-Fa-f:]+\\])(:[0-9]{1,5})?"
#define PATH_COMPONENT "[a-z0-9]+((\\.|__?|-+)[a-z0-9]+)*"
#define PATH_PATTERN PATH_COMPONENT "(/" PATH_COMPONENT ")*"
#define TAG_PATTERN "[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
#define LAYOUT_TAG_PATTERN "[A-Za-z0-9_][A-Za-z0-9_.:+/-]*"
#define DIGEST_FAULT "the digest is malformed; after the @ write sha256: and 64 lower-case hex digits"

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
    if (g_str_has_prefix(text, "oci-archive:"))
        return "archives are not read; unpack it, and write oci:/DIRECTORY";
    if (strstr(text, "://") != NULL)
        return "it has a scheme; leave out everything up to and including ://";
    if (is_hex(text, 64) || mca_image_digest_is_valid(text))
        return "it is a digest alone; write HOST/PATH@sha256:DIGEST";
    if (strlen(text) > MAX_REFERENCE_BYTES || strlen(ref->host) + 1 + strlen(ref->path) > MAX_NAME_BYTES)
        return "it is too long; host and path may have " G_STRINGIFY(MAX_NAME_BYTES) " characters together";
    if (ref->digest != NULL && !mca_image_digest_is_valid(ref->digest))
        return DIGEST_FAULT;
    if (ref->tag != NULL && !matches(TAG_PATTERN, ref->tag))
        return "the tag is malformed; use at most 128 letters, digits, '_', '.' and '-'";
    if (!matches(HOST_PATTERN, ref->host))
        return "the host is malformed; write HOST or HOST:PORT before the first slash";
    if (!matches(PATH_PATTERN, ref->path))
        return "the path is malformed; write HOST/PATH:TAG or HOST/PATH@sha256:DIGEST, with lower-case "
               "letters and digits joined by '.', '_', '-' or '/' in PATH";
    return NULL;
}

/* oci:5000/os is on a host that is called oci. */
static gboolean
names_layout(const char *text)
{
    return g_str_has_prefix(text, LAYOUT_PREFIX) && !matches("[0-9]+/.*", text + strlen(LAYOUT_PREFIX));
}

static McaImageRef *
split_layout(const char *text)
{
    McaImageRef *ref = g_new0(McaImageRef, 1);
    ref->path = g_strdup(text + strlen(LAYOUT_PREFIX));
    char *at = strrchr(ref->path, '@');
    ref->digest = cut(at != NULL && strchr(at, '/') == NULL ? at : NULL);
    ref->tag = cut(strchr(ref->path, ':'));
    return ref;
}

static const char *
find_layout_fault(const char *text, const McaImageRef *ref)
{
    if (strlen(text) > MAX_REFERENCE_BYTES)
        return "it is too long; it may have " G_STRINGIFY(MAX_REFERENCE_BYTES) " characters";
    if (!matches("/[^[:cntrl:]]*", ref->path))
        return "the directory is no absolute path; write oci:/DIRECTORY or oci:/DIRECTORY:TAG";
    g_autofree char *clean = g_canonicalize_filename(ref->path, NULL);
    if (strchr(strrchr(clean, '/'), '@') != NULL)
        return "the directory's own name has an @, which starts a digest; rename it";
    if (ref->digest != NULL && !mca_image_digest_is_valid(ref->digest))
        return DIGEST_FAULT;
    if (ref->tag != NULL && !matches(LAYOUT_TAG_PATTERN, ref->tag))
        return "the tag is malformed; use letters, digits and any of _.:+/-";
    return NULL;
}

static void
normalise_layout(McaImageRef *ref)
{
    /* Two leading slashes would be kept. */
    g_autofree char *clean = g_canonicalize_filename(ref->path + strspn(ref->path, "/") - 1, NULL);
    mca_string_set(&ref->path, clean);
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
    if (ref->tag == NULL)
        ref->tag = g_strdup("latest");
}

gboolean
mca_image_ref_has_login(const char *text)
{
    return !names_layout(text) && matches("([a-z]+://)?[^/:@]*:[^/]*@[^@/]*/.*", text);
}

const char *
mca_image_ref_find_digest(const char *text)
{
    const char *at = text != NULL ? strrchr(text, '@') : NULL;
    return at != NULL && mca_image_digest_is_valid(at + 1) ? at + 1 : NULL;
}

McaImageRef *
mca_image_ref_parse(const char *text, GError **error)
{
    if (mca_image_ref_has_login(text))
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_IMAGE_REFERENCE,
                                 "the image reference holds a login; put that in a pull secret instead"));

    g_autoptr(McaImageRef) ref = names_layout(text) ? split_layout(text) : split(text);
    const char *fault = mca_image_ref_is_layout(ref) ? find_layout_fault(text, ref) : find_fault(text, ref);
    if (fault != NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_IMAGE_REFERENCE,
                                 "\"%.*s\" is not an image reference: %s", MAX_REFERENCE_BYTES, text, fault));

    if (mca_image_ref_is_layout(ref))
        normalise_layout(ref);
    else
        normalise(ref);
    if (ref->digest != NULL)
        mca_string_set(&ref->tag, NULL);
    return g_steal_pointer(&ref);
}

McaImageRef *
mca_image_ref_copy(const McaImageRef *ref)
{
    McaImageRef *copy = g_new(McaImageRef, 1);
    *copy =
        (McaImageRef){g_strdup(ref->host), g_strdup(ref->path), g_strdup(ref->tag), g_strdup(ref->digest)};
    return copy;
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
mca_image_ref_get_repository(const McaImageRef *ref)
{
    if (mca_image_ref_is_layout(ref))
        return g_strconcat(LAYOUT_PREFIX, ref->path, NULL);
    return g_strconcat(ref->host, "/", ref->path, NULL);
}

char *
mca_image_ref_to_string(const McaImageRef *ref)
{
    g_autofree char *repository = mca_image_ref_get_repository(ref);
    if (ref->digest != NULL)
        return g_strconcat(repository, "@", ref->digest, NULL);
    return g_strconcat(repository, ref->tag != NULL ? ":" : NULL, ref->tag, NULL);
}

char *
mca_image_scope_normalise(const char *scope)
{
    char *normal = g_strdup(scope);
    for (char *at = normal; *at != '\0' && *at != '/'; at++)
        *at = g_ascii_tolower(*at);
    return normal;
}

static void
add_with_parents(GPtrArray *scopes, const char *path)
{
    g_autofree char *name = g_strconcat(path, "/", NULL);
    for (char *slash; (slash = strrchr(name, '/')) != NULL && slash != name;) {
        *slash = '\0';
        g_ptr_array_add(scopes, mca_image_scope_normalise(name));
    }
}

static void
add_registry_scopes(GPtrArray *scopes, const McaImageRef *ref)
{
    g_autofree char *whole = mca_image_ref_to_string(ref);
    g_autofree char *repository = mca_image_ref_get_repository(ref);
    g_autofree char *domain = g_ascii_strdown(ref->host, (gssize)strcspn(ref->host, ":"));

    g_ptr_array_add(scopes, mca_image_scope_normalise(whole));
    add_with_parents(scopes, repository);
    for (const char *dot = strchr(domain, '.'); dot != NULL; dot = strchr(dot + 1, '.'))
        g_ptr_array_add(scopes, g_strconcat("*", dot, NULL));
}

GPtrArray *
mca_image_ref_list_scopes(const McaImageRef *ref)
{
    GPtrArray *scopes = g_ptr_array_new_with_free_func(g_free);
    if (mca_image_ref_is_layout(ref))
        add_with_parents(scopes, ref->path);
    else
        add_registry_scopes(scopes, ref);
    g_ptr_array_add(scopes, g_strdup(""));
    return scopes;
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
    if (mca_image_ref_is_layout(one) != mca_image_ref_is_layout(other))
        return FALSE;
    return (mca_image_ref_is_layout(one) || g_ascii_strcasecmp(one->host, other->host) == 0) &&
           g_str_equal(one->path, other->path) && g_strcmp0(one->tag, other->tag) == 0;
}

char *
mca_image_ref_from_ostree(const char *text)
{
    g_autoptr(GRegex) form = g_regex_new("\\Aostree-(?:(?:unverified-registry|remote-registry:[^:]+):|"
                                         "(?:unverified-image|image-signed|remote-image:[^:]+):"
                                         "(?:registry:|docker:(?=//)|(?=oci:/)))(?://)?(.+)",
                                         G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(form, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}
