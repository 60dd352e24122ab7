/* References to container images: [HOST[:PORT]/]PATH[:TAG][@DIGEST]. */
#pragma once

#include <glib.h>

/* Every member is validated, and so safe in a URL. Exactly one of @tag and @digest is set. */
typedef struct {
    char *host; /* with its port; "docker.io" if the text had none */
    char *path;
    char *tag;
    char *digest; /* "ALGORITHM:HEX" */
} McaImageRef;

/* Normalises as container tools do. A tag beside a digest is dropped. */
McaImageRef *mca_image_ref_parse(const char *text, GError **error);
void mca_image_ref_free(McaImageRef *ref);

/* The normal form, with the host and with the tag or digest. */
char *mca_image_ref_to_string(const McaImageRef *ref);

/* Equal digests are the same image whatever the repository. NULL is the same as NULL alone, and a text that
 * does not parse as itself alone. */
gboolean mca_image_ref_same(const char *a, const char *b);

/* The image in an ostree origin's container-image-reference; NULL if that names none in a registry. */
char *mca_image_ref_from_ostree(const char *text);

/* Whether @text, which may be NULL, is a SHA-256 or SHA-512 digest in the form that images use. */
gboolean mca_image_digest_is_valid(const char *text);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImageRef, mca_image_ref_free)
