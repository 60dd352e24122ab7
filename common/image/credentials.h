/* Pull secrets: containers-auth.json(5), and the forms of it that the kubelet reads. */
#pragma once

#include "common/image/image-ref.h"

/* At least one of @basic and @identity_token is set. Both are secrets. */
typedef struct {
    char *file;
    char *key;   /* HOST[:PORT][/PATH], normalised */
    char *basic; /* USER:PASSWORD in base64 */
    char *user;  /* if there is @basic */
    char *identity_token;
} McaCredential;

/* What several files hold together. */
typedef struct McaCredentials McaCredentials;

McaCredentials *mca_credentials_new(void);
void mca_credentials_free(McaCredentials *credentials);

/* Earlier files take precedence. What is malformed is left out and noted, so that one bad entry does not stop
 * the pulls that have no need of it. */
void mca_credentials_add_file(McaCredentials *credentials, const char *file, GBytes *contents);
void mca_credentials_note_fault(McaCredentials *credentials, const char *fault);

/* The distinct McaCredential that apply to @ref, the longest key first. @credentials owns them. */
GPtrArray *mca_credentials_find(const McaCredentials *credentials, const McaImageRef *ref);

/* What may have kept a login for @ref from us: each fault and credential helper, after "; ". Or "". */
char *mca_credentials_explain(const McaCredentials *credentials, const McaImageRef *ref);

/* One auth.json, with the first entry of each key. */
GBytes *mca_credentials_dump(const McaCredentials *credentials);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaCredentials, mca_credentials_free)
