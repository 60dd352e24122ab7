/* Blocking HTTP requests whose body the caller draws piece by piece. Errors are MCA_ERROR_IMAGE_PULL_FAILED.
 * Of a URL they quote only scheme, host and port, since the rest of one may be a credential. */
#pragma once

#include "common/image/proxy.h"
#include "daemon/registry/tls.h"

#define MCA_HTTP_PIECE_BYTES ((gsize)128 * 1024)

/* Keeps connections open between requests. It serves one reply at a time, and must outlive it. */
typedef struct McaHttp McaHttp;
typedef struct McaHttpReply McaHttpReply;

typedef struct {
    const char *url;
    const char *accept;        /* or NULL */
    const char *authorization; /* or NULL; does not follow a redirect to another scheme, host or port */
    const char *form;          /* or NULL; makes it a POST, which follows no such redirect */
    guint64 offset;            /* asks for the bytes from here on */
} McaHttpRequest;

/* Takes @tls and @proxies. @insecure allows plain HTTP, and any certificate. */
McaHttp *mca_http_new(McaRegistryTls *tls, McaProxies *proxies, gboolean insecure, GError **error);
void mca_http_free(McaHttp *http);

/* Follows redirects, but none from HTTPS to HTTP, and waits out a few 429s. Returns once the status is known,
 * whatever it is. */
McaHttpReply *mca_http_send(McaHttp *http, const McaHttpRequest *request, GError **error);
void mca_http_reply_free(McaHttpReply *reply);

guint mca_http_reply_status(const McaHttpReply *reply);

/* SCHEME://HOST:PORT of the server that answered, if a redirect led away from the one that was asked. */
const char *mca_http_reply_detour(const McaHttpReply *reply);

/* The values of the headers with the lower-case @name, joined by commas; "" if there is none. */
const char *mca_http_reply_header(const McaHttpReply *reply, const char *name);

/* Points *@data at the next piece, valid until the next call. Returns its size, which is at most
 * MCA_HTTP_PIECE_BYTES; 0 at the end, -1 on failure. */
gssize mca_http_reply_read(McaHttpReply *reply, const void **data, GError **error);

/* The rest of the body. Fails if that is above @limit bytes. */
GBytes *mca_http_reply_read_all(McaHttpReply *reply, gsize limit, GError **error);

/* The seconds to wait after the 429 number @attempt, from 1, whose Retry-After is @header, at the time @now.
 */
guint mca_http_retry_delay(const char *header, guint attempt, gint64 now);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaHttp, mca_http_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaHttpReply, mca_http_reply_free)
