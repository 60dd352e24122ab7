/* Requests to the Kubernetes API. Each has a time limit and a bounded answer, and reads the kubeconfig anew,
 * since credentials rotate. */
#pragma once

#include "common/document/json.h"

#define MCA_HTTP_OK 200
#define MCA_HTTP_UNAUTHORIZED 401
#define MCA_HTTP_FORBIDDEN 403
#define MCA_HTTP_NOT_FOUND 404
#define MCA_HTTP_CONFLICT 409
#define MCA_HTTP_GONE 410
#define MCA_HTTP_UNPROCESSABLE 422
#define MCA_HTTP_TOO_MANY_REQUESTS 429

#define MCA_API_MERGE_PATCH "application/merge-patch+json"
#define MCA_NODES_PATH "/api/v1/nodes"

typedef struct McaApi McaApi;
typedef struct McaApiRequest McaApiRequest;

typedef struct {
    const char *method;       /* NULL for GET */
    const char *path;         /* escaped already; it may have a query */
    const json_t *body;       /* or NULL */
    const char *content_type; /* of @body; NULL for plain JSON */
    gboolean metadata_only;   /* the server may leave the rest of the object out */
} McaApiCall;

/* Any status from 200 to 299 is a success. */
typedef struct {
    long status;         /* 0 if the server did not answer */
    GBytes *body;        /* NULL on failure, and at the end of a watch */
    json_t *object;      /* @body, parsed */
    const GError *error; /* MCA_ERROR_CLUSTER_UNAVAILABLE, or NULL */
    guint retry_after_s; /* for which the server wants no such request again; at most a few minutes */
    json_t *refusal;     /* the Status with which the server refused, or NULL */
} McaResponse;

/* Whether the server only asks for a moment, as it does at the first request for a kind. That is no failure
 * worth a word, unless many @earlier_tries have failed. */
gboolean mca_response_asks_for_a_moment(const McaResponse *response, guint earlier_tries);

/* Called once, from the main loop. By then the request is gone, and its owner must forget it. */
typedef void (*McaResponseFunc)(const McaResponse *response, gpointer data);

/* Called with NULL when the server accepts a watch, and then with each event; FALSE ends the watch without an
 * error. libcurl is on the stack, so this may neither start nor cancel a request. */
typedef gboolean (*McaEventFunc)(const json_t *event, gpointer data);

/* Fails if @kubeconfig is of no use as it is now. */
McaApi *mca_api_new(const char *kubeconfig, GError **error);
/* From now on, writes to Nodes and Events are made as the user of @kubeconfig, which need not exist yet. */
void mca_api_set_kubelet_kubeconfig(McaApi *api, const char *kubeconfig);
/* From now on, the server is verified with the CAs in @pem, in place of the kubeconfig's. */
void mca_api_set_authority(McaApi *api, GBytes *pem);
/* From now on, @guard is asked before each request but a GET, which fails with its error if it refuses. */
typedef gboolean (*McaApiGuard)(const char *path, gpointer data, GError **error);
void mca_api_set_guard(McaApi *api, McaApiGuard guard, gpointer data);
/* No request may be left. */
void mca_api_free(McaApi *api);

/* The path of the object @name, which this escapes, in @collection. @rest follows as it is, unless NULL. */
char *mca_api_locate(const char *collection, const char *name, const char *rest);

/* Nothing of @call is needed after this returns. */
McaApiRequest *mca_api_send(McaApi *api, const McaApiCall *call, McaResponseFunc done, gpointer data);

/* Runs the default main context until the answer is there, so it is for commands and workers, not for the
 * service. Asks again if the server asks for a moment. @status, which may be NULL, is set on failure too. */
json_t *mca_api_send_and_wait(McaApi *api, const McaApiCall *call, long *status, GError **error);

/* Short forms of mca_api_send(). */
McaApiRequest *mca_api_get(McaApi *api, const char *path, McaResponseFunc done, gpointer data);
McaApiRequest *mca_api_merge_patch(McaApi *api, const char *path, const json_t *patch, McaResponseFunc done,
                                   gpointer data);
/* @path has a query, to which this adds what makes it a watch of a few minutes. One that is @lasting takes up
 * to an hour, and leaves it to one that is not to find out that the connection has died. */
McaApiRequest *mca_api_watch(McaApi *api, const char *path, gboolean lasting, McaEventFunc event,
                             McaResponseFunc done, gpointer data);

/* No callback follows. */
void mca_api_request_cancel(McaApiRequest *request);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaApi, mca_api_free)
