#include "daemon/os/store.h"

#include "common/collections.h"
#include "common/digest.h"
#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"
#include "daemon/host/fd.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAMESPACE "mcagent"
#define TEMPORARY_PREFIX "mcagent-preview-"
#define MAX_BUFFERED_BYTES (8 * MCA_MIB)
#define MAX_OPEN_DIRECTORIES 16
/* Of layers, as they are sent. A flush forces out the workloads' data too; a kill loses what has had none. */
#define MAX_UNFLUSHED_BYTES (64 * MCA_MIB)

struct McaStore {
    OstreeRepo *repo;
    OstreeRepo *parent;        /* or NULL */
    char *temporary_directory; /* or NULL */
    gboolean in_transaction;
    GHashTable *pending;     /* the commits of the refs that await the flush, by name */
    guint64 unflushed_bytes; /* of the layers among those */
    GHashTable *used;        /* the names of the refs that were looked up or published */
    gboolean has_grown;
    int temporary_lock; /* on that directory, while it is in use */
    /* The system repository's owner. That is root, except in a sysroot that a user keeps, who could not
     * deploy what belongs to root. */
    guint32 uid;
    guint32 gid;
};

static McaStore *
store_new(void)
{
    McaStore *store = g_rc_box_new0(McaStore);
    store->pending = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    store->used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return store;
}

McaStore *
mca_store_new(OstreeRepo *repo)
{
    McaStore *store = store_new();
    store->repo = g_object_ref(repo);

    struct stat status;
    if (fstat(ostree_repo_get_dfd(repo), &status) == 0 && status.st_uid != 0) {
        store->uid = status.st_uid;
        store->gid = status.st_gid;
    }
    return store;
}

static OstreeRepo *
create_child(OstreeRepo *parent, const char *directory, GError **error)
{
    /* Only root can give files their owners; for others, libostree notes them in user xattrs. */
    OstreeRepoMode mode = geteuid() == 0 ? OSTREE_REPO_MODE_BARE : OSTREE_REPO_MODE_BARE_USER;
    g_autofree char *path = g_build_filename(directory, "repo", NULL);
    g_autoptr(OstreeRepo) fresh = ostree_repo_create_at(AT_FDCWD, path, mode, NULL, NULL, error);
    if (fresh == NULL)
        return NULL;

    g_autoptr(GKeyFile) config = ostree_repo_copy_config(fresh);
    if (parent != NULL) {
        g_autofree char *parent_path = g_strdup_printf("/proc/self/fd/%d", ostree_repo_get_dfd(parent));
        g_key_file_set_string(config, "core", "parent", parent_path);
    }
    g_key_file_set_boolean(config, "core", "fsync", FALSE);
    if (!ostree_repo_write_config(fresh, config, error))
        return NULL;
    return ostree_repo_open_at(AT_FDCWD, path, NULL, error);
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static void
remove_directory(const char *path)
{
    if (nftw(path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0)
        g_message("could not remove %s", path);
}

/* Returns -1 if @path is another user's, or in use. */
static int
lock_directory(const char *path)
{
    g_auto(McaFd) fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    gboolean ours =
        fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() && (status.st_mode & 077) == 0;
    return ours && flock(fd, LOCK_EX | LOCK_NB) == 0 ? mca_fd_steal(&fd) : -1;
}

/* A dry run that was interrupted leaves gigabytes. One that has no repository yet may be just about to take
 * its lock. */
static void
remove_abandoned(const char *parent)
{
    g_autoptr(GDir) directory = g_dir_open(parent, 0, NULL);

    for (const char *name; directory != NULL && (name = g_dir_read_name(directory)) != NULL;) {
        g_autofree char *path = g_build_filename(parent, name, NULL);
        g_autofree char *repo = g_build_filename(path, "repo", NULL);
        gboolean filled = g_str_has_prefix(name, TEMPORARY_PREFIX) && g_file_test(repo, G_FILE_TEST_IS_DIR);
        g_auto(McaFd) lock = filled ? lock_directory(path) : -1;
        if (lock >= 0)
            remove_directory(path);
    }
}

McaStore *
mca_store_new_temporary(OstreeRepo *system, GError **error)
{
    /* Not /tmp, which is often memory. */
    const char *parent = mca_text_is_empty(g_getenv("TMPDIR")) ? "/var/tmp" : g_getenv("TMPDIR");
    g_autofree char *directory = g_build_filename(parent, TEMPORARY_PREFIX "XXXXXX", NULL);
    remove_abandoned(parent);
    if (g_mkdtemp(directory) == NULL)
        return mca_null(
            mca_fail_errno(error, "making a directory in %s (set TMPDIR to use another)", parent));

    g_autoptr(McaStore) store = system != NULL ? mca_store_new(system) : store_new();
    /* The child reads through a descriptor that belongs to @system. */
    store->parent = g_steal_pointer(&store->repo);
    store->temporary_lock = lock_directory(directory);
    store->temporary_directory = g_steal_pointer(&directory);
    store->repo = create_child(system, store->temporary_directory, error);
    if (store->repo == NULL)
        return mca_null(
            mca_prefix_error(error, "making a repository in %s (set TMPDIR to use another)", parent));
    return g_steal_pointer(&store);
}

McaStore *
mca_store_ref(McaStore *store)
{
    return g_rc_box_acquire(store);
}

static void
store_clear(gpointer data)
{
    McaStore *store = data;
    g_autoptr(GError) error = NULL;
    if (store->unflushed_bytes > 0 && store->temporary_directory == NULL && !mca_store_flush(store, &error))
        g_message("could not keep the layers for the next try: %s", error->message);
    if (store->in_transaction)
        ostree_repo_abort_transaction(store->repo, NULL, NULL);
    g_clear_object(&store->repo);
    g_clear_object(&store->parent);
    if (store->temporary_directory != NULL) {
        remove_directory(store->temporary_directory);
        mca_fd_close(store->temporary_lock);
    }
    g_free(store->temporary_directory);
    g_hash_table_unref(store->pending);
    g_hash_table_unref(store->used);
}

void
mca_store_unref(McaStore *store)
{
    g_rc_box_release_full(store, store_clear);
}

OstreeRepo *
mca_store_repo(const McaStore *store)
{
    return store->repo;
}

static gboolean
begin(McaStore *store, GError **error)
{
    if (!store->in_transaction)
        store->in_transaction = ostree_repo_prepare_transaction(store->repo, NULL, NULL, error);
    return store->in_transaction;
}

gboolean
mca_store_explain_failure(GError **error)
{
    if (error != NULL && *error == NULL)
        mca_fail(error, MCA_ERROR_HOST, "libostree could not end its transaction; check the disk");
    return FALSE;
}

gboolean
mca_store_flush(McaStore *store, GError **error)
{
    /* Even if it fails: a second syncfs would not report the same lost write again. */
    store->unflushed_bytes = 0;
    g_hash_table_remove_all(store->pending);
    if (store->in_transaction && !ostree_repo_commit_transaction(store->repo, NULL, NULL, error))
        return mca_store_explain_failure(error);
    store->in_transaction = FALSE;
    return TRUE;
}

/* libostree keeps what an aborted transaction wrote, out of the pruning's reach. So it is committed, under a
 * ref that nothing needs. */
void
mca_store_note_litter(McaStore *store)
{
    g_autoptr(GVariant) metadata = g_variant_ref_sink(g_variant_new_parsed("@a{sv} {}"));
    g_autoptr(OstreeMutableTree) empty = mca_store_new_tree(store, NULL);
    g_autofree char *commit = empty != NULL ? mca_store_write_commit(store, empty, metadata, NULL) : NULL;

    if (commit != NULL)
        ostree_repo_transaction_set_ref(store->repo, NULL, NAMESPACE "/litter", commit);
    store->has_grown |= mca_store_flush(store, NULL);
}

char *
mca_store_write_dirmeta(McaStore *store, guint32 uid, guint32 gid, guint32 mode, GVariant *xattrs,
                        GError **error)
{
    g_autoptr(GFileInfo) info = g_file_info_new();
    g_file_info_set_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_UID, uid);
    g_file_info_set_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_GID, gid);
    g_file_info_set_attribute_uint32(info, G_FILE_ATTRIBUTE_UNIX_MODE, S_IFDIR | mode);

    g_autoptr(GVariant) dirmeta = ostree_create_directory_metadata(info, xattrs);
    g_autofree guchar *checksum = NULL;
    if (!begin(store, error) || !ostree_repo_write_metadata(store->repo, OSTREE_OBJECT_TYPE_DIR_META, NULL,
                                                            dirmeta, &checksum, NULL, error))
        return NULL;
    return ostree_checksum_from_bytes(checksum);
}

char *
mca_store_write_plain_dirmeta(McaStore *store, GError **error)
{
    return mca_store_write_dirmeta(store, store->uid, store->gid, 0755, NULL, error);
}

char *
mca_store_write_symlink(McaStore *store, const char *target, GError **error)
{
    if (!begin(store, error))
        return NULL;
    return ostree_repo_write_symlink(store->repo, NULL, store->uid, store->gid, NULL, target, NULL, error);
}

/* With its checksum known ahead, an object that the repository has is not written at all. And libcrypto is
 * several times faster at it than GLib, which Debian's libostree uses. */
static char *
write_small_content(McaStore *store, GInputStream *object, gsize size, GError **error)
{
    g_autofree char *data = g_malloc(size);
    gsize count;
    if (!g_input_stream_read_all(object, data, size, &count, NULL, error))
        return NULL;
    if (count != size)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "it is cut short; rebuild the image"));

    g_autoptr(GBytes) bytes = g_bytes_new_take(g_steal_pointer(&data), size);
    g_autoptr(GInputStream) copy = g_memory_input_stream_new_from_bytes(bytes);
    g_autofree char *checksum = mca_digest_bytes("sha256", bytes);
    return ostree_repo_write_content(store->repo, checksum, copy, size, NULL, NULL, error)
               ? g_steal_pointer(&checksum)
               : NULL;
}

char *
mca_store_write_content(McaStore *store, GInputStream *object, guint64 size, GError **error)
{
    if (!begin(store, error))
        return NULL;
    if (size <= MAX_BUFFERED_BYTES)
        return write_small_content(store, object, size, error);

    g_autofree guchar *checksum = NULL;
    return ostree_repo_write_content(store->repo, NULL, object, size, &checksum, NULL, error)
               ? ostree_checksum_from_bytes(checksum)
               : NULL;
}

OstreeMutableTree *
mca_store_new_tree(McaStore *store, GError **error)
{
    g_autofree char *metadata = mca_store_write_plain_dirmeta(store, error);
    if (metadata == NULL)
        return NULL;
    OstreeMutableTree *tree = ostree_mutable_tree_new();
    ostree_mutable_tree_set_metadata_checksum(tree, metadata);
    return tree;
}

char *
mca_store_write_commit(McaStore *store, OstreeMutableTree *tree, GVariant *metadata, GError **error)
{
    g_autoptr(GFile) root = NULL;
    char *commit = NULL;
    if (!begin(store, error) || !ostree_repo_write_mtree(store->repo, tree, &root, NULL, error) ||
        !ostree_repo_write_commit_with_time(store->repo, NULL, NULL, NULL, metadata, OSTREE_REPO_FILE(root),
                                            0, &commit, NULL, error))
        return NULL;
    return commit;
}

GVariant *
mca_store_read_metadata(McaStore *store, const char *commit, GError **error)
{
    g_autoptr(GVariant) object = NULL;
    if (!ostree_repo_load_variant(store->repo, OSTREE_OBJECT_TYPE_COMMIT, commit, &object, error))
        return NULL;
    return g_variant_get_child_value(object, 0);
}

char *
mca_store_name(const char *kind, const char *digest)
{
    /* In a ref, a colon would name a remote. */
    return g_strdelimit(g_strconcat(NAMESPACE "/", kind, "/", digest, NULL), ":", '-');
}

gboolean
mca_store_lookup(McaStore *store, const char *name, char **commit, GError **error)
{
    g_hash_table_add(store->used, g_strdup(name));
    *commit = g_strdup(g_hash_table_lookup(store->pending, name));
    return *commit != NULL || ostree_repo_resolve_rev(store->repo, name, TRUE, commit, error);
}

gboolean
mca_store_publish(McaStore *store, const char *name, const char *commit, GError **error)
{
    if (!begin(store, error))
        return FALSE;
    ostree_repo_transaction_set_ref(store->repo, NULL, name, commit);
    g_hash_table_replace(store->pending, g_strdup(name), g_strdup(commit));
    g_hash_table_add(store->used, g_strdup(name));
    store->has_grown = TRUE;
    return TRUE;
}

gboolean
mca_store_publish_layer(McaStore *store, const char *name, const char *commit, guint64 size, GError **error)
{
    if (!mca_store_publish(store, name, commit, error))
        return FALSE;
    store->unflushed_bytes += size;
    return store->unflushed_bytes < MAX_UNFLUSHED_BYTES || mca_store_flush(store, error);
}

GHashTable *
mca_store_get_growth(const McaStore *store)
{
    return store->has_grown ? g_hash_table_ref(store->used) : NULL;
}

gboolean
mca_store_drop_others(McaStore *store, GHashTable *needed, gboolean *dropped, GError **error)
{
    g_autoptr(GHashTable) refs = NULL;
    if (!ostree_repo_list_refs_ext(store->repo, NAMESPACE, &refs, OSTREE_REPO_LIST_REFS_EXT_NONE, NULL,
                                   error))
        return FALSE;

    g_autoptr(GPtrArray) names = mca_table_sorted_keys(refs);
    MCA_FOREACH (const char, name, names) {
        if (g_hash_table_contains(needed, name))
            continue;
        if (!ostree_repo_set_ref_immediate(store->repo, NULL, name, NULL, NULL, error))
            return FALSE;
        *dropped = TRUE;
    }
    return TRUE;
}
