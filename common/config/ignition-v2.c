#include "common/config/ignition-v2.h"

static const char *
get_name(const json_t *entry, const char *key)
{
    return key != NULL ? mca_json_get_string(entry, key) : json_string_value(entry);
}

/* Of the items with one @key, or of equal strings, keeps the first. */
static void
keep_first(json_t *list, const char *key)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(json_t) all = json_copy(list);
    size_t i;
    json_t *item;

    json_array_clear(list);
    json_array_foreach (all, i, item)
        if (get_name(item, key) == NULL || g_hash_table_add(seen, (gpointer)get_name(item, key)))
            json_array_append(list, item);
}

/* Adds to the list @member of @kept the items of @earlier's. */
static void
pool_list(json_t *kept, json_t *earlier, const char *member)
{
    json_t *items = json_object_get(earlier, member);
    if (items != NULL && json_object_get(kept, member) == NULL)
        json_object_set_new(kept, member, json_array());
    json_array_extend(json_object_get(kept, member), items);
}

/* Version 2 allows repeats. The last entry for each @key wins, and gains the earlier ones' list @pooled. */
static void
drop_repeats(json_t *list, const char *key, const char *pooled)
{
    g_autoptr(GHashTable) kept = g_hash_table_new(g_str_hash, g_str_equal);

    for (size_t i = json_array_size(list); i > 0; i--) {
        json_t *entry = json_array_get(list, i - 1);
        const char *name = get_name(entry, key);
        json_t *later = name != NULL ? g_hash_table_lookup(kept, name) : NULL;

        if (later != NULL && pooled != NULL)
            pool_list(later, entry, pooled);
        if (later != NULL)
            json_array_remove(list, i - 1);
        else if (name != NULL)
            g_hash_table_insert(kept, (gpointer)name, entry);
    }
}

static json_t *
ensure_object(json_t *parent, const char *name)
{
    if (json_object_get(parent, name) == NULL)
        json_object_set_new(parent, name, json_object());
    return json_object_get(parent, name);
}

static void
translate_node(json_t *node, const McaReading *reading)
{
    const char *filesystem = mca_json_get_string(node, "filesystem");
    if (filesystem != NULL && !g_str_equal(filesystem, "root"))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, json_object_get(node, "filesystem"), node,
                           "filesystem is \"%s\"; write root, and the whole path", filesystem);
    json_object_del(node, "filesystem");

    const char *path = mca_json_get_string(node, "path");
    if (path != NULL && path[0] == '/') {
        /* GLib keeps two leading slashes, as POSIX allows. */
        g_autofree char *clean = g_canonicalize_filename(path + (path[1] == '/'), "/");
        json_object_set_new(
            node, "path",
            mca_places_inherit(reading->places, json_string(clean), json_object_get(node, "path")));
    }
}

static void
translate_file(json_t *file)
{
    json_t *contents = ensure_object(file, "contents");
    if (mca_json_get_string(contents, "source") == NULL) {
        json_object_set_new(contents, "source", json_string("data:,"));
        json_object_del(contents, "compression");
    }

    if (json_is_true(json_object_get(file, "append"))) {
        json_object_set_new(file, "append", json_pack("[O]", contents));
        json_object_del(file, "contents");
        json_object_del(file, "overwrite");
    } else {
        json_object_del(file, "append");
    }
}

static void
translate_storage(json_t *storage, const McaReading *reading)
{
    static const char *const lists[] = {"files", "directories", "links"};
    size_t i, j;
    json_t *entry, *partition;

    for (gsize k = 0; k < G_N_ELEMENTS(lists); k++) {
        json_t *list = json_object_get(storage, lists[k]);
        json_array_foreach (list, i, entry)
            translate_node(entry, reading);
        drop_repeats(list, "path", NULL);
    }
    json_array_foreach (json_object_get(storage, "files"), i, entry)
        translate_file(entry);

    json_array_foreach (json_object_get(storage, "filesystems"), i, entry)
        if (g_strcmp0(mca_json_get_string(entry, "name"), "root") != 0)
            mca_reading_refuse(
                reading, MCA_ERROR_INVALID_CONFIG, entry, NULL,
                "storage.filesystems[%zu] has no form in Ignition 3; write the config in version 3", i);
    json_object_del(storage, "filesystems");

    json_array_foreach (json_object_get(storage, "disks"), i, entry)
        json_array_foreach (json_object_get(entry, "partitions"), j, partition)
            if (json_object_get(partition, "size") != NULL || json_object_get(partition, "start") != NULL)
                mca_reading_refuse(
                    reading, MCA_ERROR_INVALID_CONFIG, partition, NULL,
                    "a partition's size and start have no form in Ignition 3; write the config in "
                    "version 3, with sizeMiB and startMiB");
}

static void
translate_unit(json_t *unit)
{
    if (json_is_true(json_object_get(unit, "enable")) && json_object_get(unit, "enabled") == NULL)
        json_object_set_new(unit, "enabled", json_true());
    json_object_del(unit, "enable");

    /* Version 2 cannot tell these from an absent field, so they must not override an earlier config. */
    if (json_is_false(json_object_get(unit, "mask")))
        json_object_del(unit, "mask");
    if (mca_json_get_string(unit, "contents") == NULL)
        json_object_del(unit, "contents");
    drop_repeats(json_object_get(unit, "dropins"), "name", NULL);
}

void
mca_ignition_translate_v2(json_t *config, const McaReading *reading)
{
    size_t i;
    json_t *entry;

    translate_storage(json_object_get(config, "storage"), reading);

    json_t *units = mca_json_get(config, "systemd.units");
    json_array_foreach (units, i, entry)
        translate_unit(entry);
    drop_repeats(units, "name", "dropins");
    json_array_foreach (units, i, entry)
        keep_first(json_object_get(entry, "dropins"), "name");

    json_t *users = mca_json_get(config, "passwd.users");
    json_array_foreach (users, i, entry) {
        drop_repeats(json_object_get(entry, "sshAuthorizedKeys"), NULL, NULL);
        if (json_object_get(entry, "create") != NULL)
            mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, json_object_get(entry, "create"), entry,
                               "passwd.users[%zu].create has no form in Ignition 3; remove it", i);
    }
    drop_repeats(users, "name", "sshAuthorizedKeys");
    json_array_foreach (users, i, entry)
        keep_first(json_object_get(entry, "sshAuthorizedKeys"), NULL);

    if (json_object_get(config, "networkd") != NULL)
        mca_reading_refuse(
            reading, MCA_ERROR_INVALID_CONFIG, json_object_get(config, "networkd"), config,
            "networkd.units have no form in Ignition 3; write them as files in /etc/systemd/network");

    json_t *references = mca_json_get(config, "ignition.config");
    if (json_object_get(references, "append") != NULL) {
        json_object_set(references, "merge", json_object_get(references, "append"));
        json_object_del(references, "append");
    }
}
