#include "daemon/source/image-cache.h"

#include "common/digest.h"
#include "common/image/image-ref.h"
#include "common/limits.h"
#include "common/paths.h"
#include "daemon/host/state-dir.h"

#define FILE_NAME "images.json"
#define FORMAT 1
#define MAX_ENTRIES 256
#define MAX_FILE_BYTES MCA_MIB

struct McaImageCache {
    json_t *entries; /* the least recently used first; NULL until the file is read */
    gboolean changed;
};

McaImageCache *
mca_image_cache_new(void)
{
    return g_new0(McaImageCache, 1);
}

void
mca_image_cache_free(McaImageCache *cache)
{
    json_decref(cache->entries);
    g_free(cache);
}

/* One flipped bit could otherwise leave valid JSON that names another OS. */
static char *
hash_entries(const json_t *entries)
{
    g_autoptr(GBytes) bytes = mca_json_dump(entries, JSON_COMPACT | JSON_SORT_KEYS);
    return mca_digest_bytes("sha256", bytes);
}

static json_t *
load(McaDisk *disk)
{
    g_autoptr(McaInode) file =
        mca_tree_follow(&disk->tree, MCA_STATE_DIR "/" FILE_NAME, MCA_LOOKUP_METADATA, NULL);
    g_autoptr(GBytes) bytes = NULL;
    if (file == NULL || file->type != MCA_INODE_FILE || file->size > MAX_FILE_BYTES ||
        !mca_state_dir_read(disk, FILE_NAME, &bytes, NULL) || bytes == NULL)
        return json_object();

    g_autoptr(json_t) root = mca_json_load(bytes, NULL);
    json_t *entries = json_object_get(root, "entries");
    if (json_integer_value(json_object_get(root, "format")) != FORMAT || !json_is_object(entries))
        return json_object();

    g_autofree char *hash = hash_entries(entries);
    return g_strcmp0(hash, mca_json_get_string(root, "sha256")) == 0 ? json_incref(entries) : json_object();
}

static char *
make_key(const char *kind, const char *reference)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(reference, NULL);
    return ref != NULL && ref->digest != NULL ? g_strjoin(" ", kind, ref->digest, NULL) : NULL;
}

json_t *
mca_image_cache_get(McaImageCache *cache, McaDisk *disk, const char *kind, const char *reference)
{
    if (cache->entries == NULL)
        cache->entries = load(disk);

    g_autofree char *key = make_key(kind, reference);
    json_t *answer = json_incref(json_object_get(cache->entries, key));
    if (answer != NULL) {
        json_object_del(cache->entries, key);
        json_object_set(cache->entries, key, answer);
    }
    return answer;
}

void
mca_image_cache_put(McaImageCache *cache, const char *kind, const char *reference, json_t *answer)
{
    g_autofree char *key = make_key(kind, reference);
    if (key != NULL && json_object_set(cache->entries, key, answer) == 0)
        cache->changed = TRUE;
}

static GBytes *
serialize(json_t *entries)
{
    g_autofree char *hash = hash_entries(entries);
    g_autoptr(json_t) root =
        json_pack("{s:i, s:s, s:O}", "format", FORMAT, "sha256", hash, "entries", entries);
    return mca_json_dump(root, JSON_COMPACT);
}

void
mca_image_cache_save(McaImageCache *cache, McaDisk *disk)
{
    if (!cache->changed)
        return;

    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = serialize(cache->entries);
    while (json_object_size(cache->entries) > MAX_ENTRIES || g_bytes_get_size(bytes) > MAX_FILE_BYTES) {
        json_object_del(cache->entries, json_object_iter_key(json_object_iter(cache->entries)));
        g_bytes_unref(bytes);
        bytes = serialize(cache->entries);
    }

    cache->changed = FALSE;
    if (!mca_state_dir_write(disk, FILE_NAME, bytes, 0644, &error))
        g_warning("the release's images will be inspected again: %s", error->message);
}
