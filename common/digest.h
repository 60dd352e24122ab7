/* Cryptographic hashes, as lower-case hex digits. */
#pragma once

#include <glib.h>

typedef struct McaDigest McaDigest;

/* @algorithm is "sha256" or "sha512". */
McaDigest *mca_digest_new(const char *algorithm);
void mca_digest_free(McaDigest *digest);
void mca_digest_update(McaDigest *digest, const void *data, gsize size);
/* No update may follow. */
char *mca_digest_finish(McaDigest *digest);

char *mca_digest_bytes(const char *algorithm, GBytes *bytes);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDigest, mca_digest_free)
