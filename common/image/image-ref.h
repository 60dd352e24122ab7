/* References to container images: [HOST[:PORT]/]PATH[:TAG][@DIGEST] in a registry, and
 * oci:DIRECTORY[:TAG][@DIGEST] in an OCI layout on the host. */
#pragma once

#include <glib.h>

/* In a registry, every member is validated, and so safe in a URL, and exactly one of @tag and @digest is set.
 * In a layout, @path is the absolute directory, and with neither of them its only image is meant. */
typedef struct {
    char *host; /* with its port; "docker.io" if the text had none; NULL in a layout */
    char *path;
    char *tag;
    char *digest; /* "ALGORITHM:HEX" */
} McaImageRef;

static inline gboolean
mca_image_ref_is_layout(const McaImageRef *ref)
{
    return ref->host == NULL;
}

/* Normalises as container tools do. A tag beside a digest is dropped. */
McaImageRef *mca_image_ref_parse(const char *text, GError **error);
McaImageRef *mca_image_ref_copy(const McaImageRef *ref);
void mca_image_ref_free(McaImageRef *ref);

/* The normal form, with the host and with the tag or digest. */
char *mca_image_ref_to_string(const McaImageRef *ref);

/* The normal form without the tag or digest. */
char *mca_image_ref_get_repository(const McaImageRef *ref);

/* The keys under which policy.json and registries.d may speak of @ref, the narrowest first and "" last. */
GPtrArray *mca_image_ref_list_scopes(const McaImageRef *ref);

/* Such a key in the form that the list has. */
char *mca_image_scope_normalise(const char *scope);

/* Whether @text starts with USER:PASSWORD@, and so must not be shown. */
gboolean mca_image_ref_has_login(const char *text);

/* The digest at the end of @text, which may be NULL; or NULL. */
const char *mca_image_ref_find_digest(const char *text);

/* Equal digests are the same image whatever the repository. NULL is the same as NULL alone, and a text that
 * does not parse as itself alone. */
gboolean mca_image_ref_same(const char *a, const char *b);

/* The image in an ostree origin's container-image-reference; NULL if that is in no registry or layout. */
char *mca_image_ref_from_ostree(const char *text);

/* Whether @text, which may be NULL, is a SHA-256 or SHA-512 digest in the form that images use. */
gboolean mca_image_digest_is_valid(const char *text);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImageRef, mca_image_ref_free)
