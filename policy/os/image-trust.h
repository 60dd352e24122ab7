/* Whether policy.json lets a host take an image. Every refusal is MCA_ERROR_IMAGE_NOT_TRUSTED. */
#pragma once

#include "common/host/tree.h"
#include "common/image/image-ref.h"

/* The signatures that one image must have. */
typedef struct McaImageTrust McaImageTrust;

/* Fails if no signature could help: the policy rejects @ref, is malformed, or demands what cannot be checked.
 * A host with no policy accepts anything. @ref is the name that the config gives, never a mirror's. */
McaImageTrust *mca_image_trust_new(McaTree *host, const McaImageRef *ref, GError **error);
void mca_image_trust_free(McaImageTrust *trust);

gboolean mca_image_trust_needs_signatures(const McaImageTrust *trust);

/* Whether each requirement is met by one of the McaSignature, for any of the image's @digests. */
gboolean mca_image_trust_judge(const McaImageTrust *trust, const GPtrArray *signatures,
                               const char *const *digests, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImageTrust, mca_image_trust_free)
