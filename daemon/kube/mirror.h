/* The objects of one collection of the Kubernetes API, kept fresh by a list and a watch. */
#pragma once

#include "daemon/kube/api.h"

typedef struct McaMirror McaMirror;

/* The items, the error, or whether it is synced or absent may have changed. Called from the main loop, once
 * for a burst of news, and free to do anything, even to free the mirror. */
typedef void (*McaMirrorFunc)(gpointer data);

/* Returns what to keep of @object, which it may change and refer to. NULL leaves the object out. */
typedef gpointer (*McaMirrorReduceFunc)(json_t *object, gpointer data);

typedef struct {
    const char *what;           /* for messages, such as "the pools" */
    const char *path;           /* escaped already, with no query */
    const char *name;           /* of the only object wanted, or NULL; RBAC's resourceNames need it */
    const char *field_selector; /* not escaped; or NULL */
    const char *label_selector; /* the same */
    /* If the cluster lacks the kind or forbids it, that is no error: it is empty, and seldom asked again. */
    gboolean optional;
    gboolean wary;    /* with @optional: the first answer is "forbidden" only if that lasts a few seconds */
    gboolean lasting; /* see mca_api_watch() */

    McaMirrorReduceFunc reduce; /* if NULL, an item is the json_t of the object, without managedFields */
    GDestroyNotify free_item;   /* with @reduce */
    GEqualFunc equal;           /* if set, a new version with an equal item is no news */

    McaMirrorFunc changed;
    gpointer data; /* for @changed and @reduce */
} McaMirrorSpec;

/* Copies @spec and its strings. */
McaMirror *mca_mirror_new(McaApi *api, const McaMirrorSpec *spec);
void mca_mirror_free(McaMirror *mirror);

/* Whether a whole list has arrived. It stays so, with the last items known, while the server is away. */
gboolean mca_mirror_is_synced(const McaMirror *mirror);

/* Whether the cluster lacks or forbids this optional collection. */
gboolean mca_mirror_is_absent(const McaMirror *mirror);
/* Whether it is the second. */
gboolean mca_mirror_is_forbidden(const McaMirror *mirror);

/* Why the collection cannot be followed just now, or NULL. */
const GError *mca_mirror_get_error(const McaMirror *mirror);

/* If the collection is absent or the last attempt failed, tries again without waiting. */
void mca_mirror_wake(McaMirror *mirror);

/* The item of @key, which is "NAME" or "NAMESPACE/NAME"; or NULL. Items are valid until the main loop runs
 * again or an object is offered. */
gpointer mca_mirror_get(const McaMirror *mirror, const char *key);

/* All items, in the order of their keys. The caller frees only the array. */
GPtrArray *mca_mirror_list(const McaMirror *mirror);

/* Marks the moment at which a request for an object is sent. */
guint64 mca_mirror_mark(const McaMirror *mirror);

/* Takes in @object, the answer to the request sent at @mark, unless a newer version has arrived meanwhile.
 * It must be one that the selectors match, and may be changed. */
void mca_mirror_offer(McaMirror *mirror, json_t *object, guint64 mark);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaMirror, mca_mirror_free)
