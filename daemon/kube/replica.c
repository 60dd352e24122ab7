#include "daemon/kube/replica.h"

#include "common/collections.h"

#include <string.h>

typedef struct {
    gpointer item; /* NULL if the owner has no use for the object */
    GDestroyNotify free_item;
    char *version;
    guint64 generation; /* at which it was stored */
} Entry;

struct McaReplica {
    const McaMirrorSpec *spec;
    GHashTable *entries;
    guint64 generation;         /* counts what was stored and removed */
    guint64 absence_generation; /* at which an object was last found missing */
    char *absence_version;      /* up to which the objects that we lack are known not to exist */
};

static void
free_json(gpointer object)
{
    json_decref(object);
}

static void
entry_free(gpointer data)
{
    Entry *entry = data;
    if (entry->item != NULL)
        entry->free_item(entry->item);
    g_free(entry->version);
    g_free(entry);
}

/* Versions are decimal numbers of any length. */
static gboolean
is_newer(const char *version, const char *known)
{
    gsize length = strlen(version);
    gsize known_length = strlen(known);
    return length != known_length ? length > known_length : strcmp(version, known) > 0;
}

static const char *
version_of(const json_t *object)
{
    return mca_json_get_string(object, "metadata.resourceVersion");
}

/* NULL if @object is none that the API would give. */
static char *
key_of(const json_t *object)
{
    const char *space = mca_json_get_string(object, "metadata.namespace");
    const char *name = mca_json_get_string(object, "metadata.name");
    if (name == NULL || version_of(object) == NULL)
        return NULL;
    return space != NULL ? g_strconcat(space, "/", name, NULL) : g_strdup(name);
}

static Entry *
entry_new(const McaMirrorSpec *spec, json_t *object)
{
    Entry *entry = g_new0(Entry, 1);
    entry->version = g_strdup(version_of(object));
    if (spec->reduce != NULL) {
        entry->item = spec->reduce(object, spec->data);
        entry->free_item = spec->free_item;
    } else {
        json_object_del(json_object_get(object, "metadata"), "managedFields");
        entry->item = json_incref(object);
        entry->free_item = free_json;
    }
    return entry;
}

/* Takes @entry. */
static gboolean
store(McaReplica *replica, const char *key, Entry *entry)
{
    gpointer old = mca_replica_get(replica, key);
    gboolean same = old == NULL || entry->item == NULL
                        ? old == entry->item
                        : replica->spec->equal != NULL && replica->spec->equal(old, entry->item);

    entry->generation = ++replica->generation;
    g_hash_table_insert(replica->entries, g_strdup(key), entry);
    return !same;
}

static void
note_absence(McaReplica *replica, const char *version)
{
    replica->absence_generation = ++replica->generation;
    mca_string_set(&replica->absence_version, version);
}

/* What nothing has overtaken is the truth even with a lower version, as after etcd is restored. */
static gboolean
supersedes(const char *version, guint64 mark, const Entry *known)
{
    return known->generation > mark ? is_newer(version, known->version)
                                    : strcmp(version, known->version) != 0;
}

gboolean
mca_replica_take_answer(McaReplica *replica, json_t *object, guint64 mark)
{
    g_autofree char *key = key_of(object);
    if (key == NULL)
        return FALSE;

    const Entry *known = g_hash_table_lookup(replica->entries, key);
    gboolean wanted = known != NULL ? supersedes(version_of(object), mark, known)
                                    : replica->absence_generation <= mark ||
                                          is_newer(version_of(object), replica->absence_version);
    return wanted && store(replica, key, entry_new(replica->spec, object));
}

gboolean
mca_replica_take_event(McaReplica *replica, json_t *object, gboolean deleted)
{
    g_autofree char *key = key_of(object);
    if (key == NULL)
        return FALSE;

    const Entry *known = g_hash_table_lookup(replica->entries, key);
    if (known != NULL && !is_newer(version_of(object), known->version))
        return FALSE;
    if (!deleted)
        return store(replica, key, entry_new(replica->spec, object));

    gboolean news = known != NULL && known->item != NULL;
    note_absence(replica, version_of(object));
    g_hash_table_remove(replica->entries, key);
    return news;
}

gboolean
mca_replica_take_list(McaReplica *replica, McaReplica *listed, const char *version, guint64 mark)
{
    gboolean news = FALSE;
    GHashTableIter iter;
    char *key;
    Entry *entry;

    g_hash_table_iter_init(&iter, replica->entries);
    while (g_hash_table_iter_next(&iter, (gpointer *)&key, (gpointer *)&entry)) {
        if (!g_hash_table_contains(listed->entries, key) &&
            (entry->generation <= mark || !is_newer(entry->version, version))) {
            news |= entry->item != NULL;
            g_hash_table_iter_remove(&iter);
        }
    }

    g_hash_table_iter_init(&iter, listed->entries);
    while (g_hash_table_iter_next(&iter, (gpointer *)&key, (gpointer *)&entry)) {
        const Entry *known = g_hash_table_lookup(replica->entries, key);
        if (known == NULL || supersedes(entry->version, mark, known)) {
            g_hash_table_iter_steal(&iter);
            news |= store(replica, key, entry);
            g_free(key);
        }
    }
    note_absence(replica, version);
    return news;
}

McaReplica *
mca_replica_new(const McaMirrorSpec *spec)
{
    McaReplica *replica = g_new0(McaReplica, 1);
    replica->spec = spec;
    replica->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
    return replica;
}

void
mca_replica_free(McaReplica *replica)
{
    if (replica == NULL)
        return;
    g_hash_table_unref(replica->entries);
    g_free(replica->absence_version);
    g_free(replica);
}

gpointer
mca_replica_get(const McaReplica *replica, const char *key)
{
    const Entry *entry = g_hash_table_lookup(replica->entries, key);
    return entry != NULL ? entry->item : NULL;
}

GPtrArray *
mca_replica_list(const McaReplica *replica)
{
    g_autoptr(GPtrArray) keys = mca_table_sorted_keys(replica->entries);
    GPtrArray *items = g_ptr_array_sized_new(keys->len);

    MCA_FOREACH (const char, key, keys) {
        gpointer item = mca_replica_get(replica, key);
        if (item != NULL)
            g_ptr_array_add(items, item);
    }
    return items;
}

guint64
mca_replica_mark(const McaReplica *replica)
{
    return replica->generation;
}
