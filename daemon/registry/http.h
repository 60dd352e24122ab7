/* Blocking HTTP GETs whose body the caller draws piece by piece. Errors are MCA_ERROR_IMAGE_PULL_FAILED, and
 * quote no URL, since one that a redirect led to may be a credential. */
#pragma once

#include <glib.h>

/* Keeps connections open between requests. It serves one reply at a time, and must outlive it. */
typedef struct McaHttp McaHttp;
typedef struct McaHttpReply McaHttpReply;

typedef struct {
    const char *url;
    const char *accept;        /* or NULL */
    const char *authorization; /* or NULL; does not follow a redirect to another host */
    gboolean insecure;         /* allows plain HTTP, and any certificate */
} McaHttpRequest;

McaHttp *mca_http_new(void);
void mca_http_free(McaHttp *http);

/* Follows redirects, and returns once the status is known, whatever it is. */
McaHttpReply *mca_http_get(McaHttp *http, const McaHttpRequest *request, GError **error);
void mca_http_reply_free(McaHttpReply *reply);

guint mca_http_reply_status(const McaHttpReply *reply);

/* The values of the WWW-Authenticate headers, joined by commas. */
const char *mca_http_reply_challenges(const McaHttpReply *reply);

/* Points *@data at the next piece, valid until the next call. Returns its size, 0 at the end, -1 on failure.
 */
gssize mca_http_reply_read(McaHttpReply *reply, const void **data, GError **error);

/* The rest of the body. Fails if that is above @limit bytes. */
GBytes *mca_http_reply_read_all(McaHttpReply *reply, gsize limit, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaHttpReply, mca_http_reply_free)
