/* An ostree repository as our cache: the system's, or a temporary one on top of it.
 *
 * A write opens a transaction. What is written can be read at once, but other programs see its refs, and it
 * is safe from a power cut, only after mca_store_flush(). Dropping the last reference discards the rest,
 * unless that holds a layer. */
#pragma once

#include <ostree.h>

typedef struct McaStore McaStore;

McaStore *mca_store_new(OstreeRepo *repo);

/* Reads through to @system, unless that is NULL, and never writes to it. Lives under $TMPDIR, or else
 * /var/tmp, until freed. */
McaStore *mca_store_new_temporary(OstreeRepo *system, GError **error);

McaStore *mca_store_ref(McaStore *store);
void mca_store_unref(McaStore *store);

/* For reading, and for writing objects while a transaction is open. */
OstreeRepo *mca_store_repo(const McaStore *store);
gboolean mca_store_flush(McaStore *store, GError **error);

/* For after an import that failed halfway: has the next collection of garbage remove what it wrote. */
void mca_store_note_litter(McaStore *store);

/* For a failed call of libostree that ends a transaction: it sets no error if it cannot remove its mark of
 * that. Returns FALSE. */
gboolean mca_store_explain_failure(GError **error);

/* These write an object, and return its checksum. The second is for a directory that no image describes. */
char *mca_store_write_dirmeta(McaStore *store, guint32 uid, guint32 gid, guint32 mode, GVariant *xattrs,
                              GError **error);
char *mca_store_write_plain_dirmeta(McaStore *store, GError **error);
char *mca_store_write_symlink(McaStore *store, const char *target, GError **error);
/* @object and @size are from ostree_raw_file_to_content_stream(). */
char *mca_store_write_content(McaStore *store, GInputStream *object, guint64 size, GError **error);

/* A tree with nothing but a plain root directory. */
OstreeMutableTree *mca_store_new_tree(McaStore *store, GError **error);

/* The same tree and @metadata, an a{sv}, always give the same commit. */
char *mca_store_write_commit(McaStore *store, OstreeMutableTree *tree, GVariant *metadata, GError **error);

/* The metadata of @commit. */
GVariant *mca_store_read_metadata(McaStore *store, const char *commit, GError **error);

/* The name of our ref for the @kind of thing with this digest or checksum. */
char *mca_store_name(const char *kind, const char *digest);

/* Leaves *@commit NULL if there is no ref @name. */
gboolean mca_store_lookup(McaStore *store, const char *name, char **commit, GError **error);
gboolean mca_store_publish(McaStore *store, const char *name, const char *commit, GError **error);

/* For a layer that took @size bytes to fetch. Flushes once enough of them have gathered. The rest is flushed
 * with the store's end at the latest, so that they outlast a failure. */
gboolean mca_store_publish_layer(McaStore *store, const char *name, const char *commit, guint64 size,
                                 GError **error);

/* If anything was published, the set of the names that were published or looked up; else NULL. */
GHashTable *mca_store_get_growth(const McaStore *store);

/* Deletes our refs that are not in the set @needed, at once. Sets *@dropped if there were any. */
gboolean mca_store_drop_others(McaStore *store, GHashTable *needed, gboolean *dropped, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaStore, mca_store_unref)
