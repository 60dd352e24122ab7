/* Answering a registry's 401. */
#pragma once

#include "daemon/registry/endpoint.h"
#include "daemon/registry/http.h"

/* The parameters of the challenge for @scheme in the WWW-Authenticate value @text, with their names in lower
 * case; NULL if there is no such challenge. */
GHashTable *mca_auth_parse_challenge(const char *text, const char *scheme);

/* Returns the value of the Authorization header that @challenges ask for, which is a secret. */
char *mca_auth_answer(McaHttp *http, const McaEndpoint *endpoint, const char *challenges, GError **error);
