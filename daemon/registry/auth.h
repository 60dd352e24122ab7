/* Logging in to one repository, by Basic or Bearer, with each pull secret that applies and then with none. */
#pragma once

#include "common/image/credentials.h"
#include "daemon/registry/http.h"

typedef struct McaAuth McaAuth;

/* The parameters of the challenge for @scheme in the WWW-Authenticate value @text, with their names in lower
 * case; NULL if there is no such challenge. */
GHashTable *mca_auth_parse_challenge(const char *text, const char *scheme);

/* Takes @credentials. */
McaAuth *mca_auth_new(McaCredentials *credentials, const McaImageRef *ref);
void mca_auth_free(McaAuth *auth);

/* The value of the Authorization header, which is a secret; NULL if there is nothing (more) to try. */
const char *mca_auth_get_header(const McaAuth *auth);

/* Replaces a token that has expired. */
gboolean mca_auth_refresh(McaAuth *auth, McaHttp *http, GError **error);

/* Finds the next header to try after a 401 or 403 with @challenges. @again says that the header which was
 * refused came from this function for the same request, and so was not merely stale. */
gboolean mca_auth_answer(McaAuth *auth, McaHttp *http, const char *challenges, gboolean again,
                         GError **error);

/* What to do when nothing was accepted. It names files and keys, and no secret. */
char *mca_auth_suggest_cure(const McaAuth *auth);
