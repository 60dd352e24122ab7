#include "common/config/ignition-entries.h"

#include "common/config/contents.h"
#include "common/digest.h"
#include "common/host/unit-file.h"
#include "common/host/unit-name.h"
#include "common/limits.h"
#include "common/paths.h"
#include "common/text.h"

#include <string.h>

#define MAX_HASH_BYTES 1024

/* The entry that is being read. */
typedef struct {
    const McaReading *reading;
    json_t *json;
    const char *kind;
    const char *name;
} Item;

G_GNUC_PRINTF(4, 5)
static gboolean
refuse(const Item *item, McaError code, const char *field, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    return mca_reading_refuse(item->reading, code, mca_json_get(item->json, field), item->json, "%s %s: %s",
                              item->kind, item->name, message);
}

static char *
describe(const Item *item)
{
    g_autofree char *place = mca_places_describe(item->reading->places, item->json, NULL);
    return g_strdup_printf("%s: %s %s", place, item->kind, item->name);
}

/* Takes the item's name from its member @key. Refuses one that has none, or one that is in @seen. */
static gboolean
take_name(Item *item, const char *key, GHashTable *seen)
{
    item->name = mca_json_get_string(item->json, key);
    if (item->name == NULL)
        return mca_reading_refuse(item->reading, MCA_ERROR_INVALID_CONFIG, item->json, NULL,
                                  "a %s has no %s; give it one", item->kind, key);
    if (!g_hash_table_add(seen, (gpointer)item->name))
        return refuse(item, MCA_ERROR_INVALID_CONFIG, key, "this %s is given twice; keep one entry", key);
    return TRUE;
}

static guint
count_problems(const Item *item)
{
    return item->reading->findings->problems->len;
}

/* Takes the last element out of @array again if reading it has added to the @known problems. */
static void
drop_if_refused(GPtrArray *array, const Item *item, guint known)
{
    if (count_problems(item) > known || known >= MCA_MAX_FINDINGS)
        g_ptr_array_set_size(array, (int)array->len - 1);
}

static const char *
find_path_fault(const char *path)
{
    if (path[0] != '/')
        return "is relative; start it with /";
    if (strlen(path) > MCA_MAX_PATH_BYTES)
        return "is too long; shorten it";
    if (!mca_text_is_printable(path))
        return "holds a control character; remove it";
    if (path[1] == '\0')
        return "is the root directory; name something below it";
    if (!mca_path_is_clean(path))
        return "is not in clean form; write it without //, ., .. and a final /";

    g_auto(GStrv) parts = g_strsplit(path + 1, "/", -1);
    for (guint i = 0; parts[i] != NULL; i++) {
        if (i == MCA_MAX_PATH_DEPTH)
            return "has more than " G_STRINGIFY(MCA_MAX_PATH_DEPTH) " parts; choose one higher up";
        if (strlen(parts[i]) > MCA_MAX_NAME_BYTES)
            return "has a name that is too long; shorten it";
    }
    return NULL;
}

/* What to write instead, if the digits of the decimal @mode are a mode in octal; else NULL. */
static char *
suggest_octal(json_int_t mode)
{
    g_autofree char *digits = g_strdup_printf("%" JSON_INTEGER_FORMAT, mode);
    char letters[] = "rwxrwxrwx";
    guint64 meant;

    if (!g_ascii_string_to_unsigned(digits, 8, 0, 0777, &meant, NULL))
        return NULL;
    for (int bit = 0; bit < 9; bit++)
        if ((meant & (0400U >> bit)) == 0)
            letters[bit] = '-';
    return g_strdup_printf("mode %s is octal 0%o; for %s write 0%o or %u", digits, (guint)mode, letters,
                           (guint)meant, (guint)meant);
}

/* These are usual in octal, and as 0620, 0670, 0674 and 0764 they let the group write. */
static gboolean
is_likely_meant_as_octal(json_int_t mode)
{
    return mode == 400 || mode == 440 || mode == 444 || mode == 500;
}

static int
read_mode(const Item *item, McaInodeType type)
{
    json_t *value = json_object_get(item->json, "mode");
    if (value == NULL)
        return MCA_UNSET;

    json_int_t mode = json_integer_value(value);
    gboolean doubtful = is_likely_meant_as_octal(mode) && !mca_places_is_octal(item->reading->places, value);
    g_autofree char *hint = doubtful || mode > 0777 ? suggest_octal(mode) : NULL;

    if (doubtful) {
        mca_reading_warn(item->reading, value, item->json, "%s %s: %s", item->kind, item->name, hint);
    } else if (hint != NULL) {
        refuse(item, MCA_ERROR_UNSUPPORTED_FIELD, "mode", "%s", hint);
    } else if (mode < 0 || mode > 07777) {
        refuse(item, MCA_ERROR_INVALID_CONFIG, "mode",
               "mode %" JSON_INTEGER_FORMAT " is out of range; write one such as 0644 or 420", mode);
    } else if (mode > 0777 && type == MCA_INODE_FILE) {
        refuse(item, MCA_ERROR_UNSUPPORTED_FIELD, "mode",
               "mode %d (octal 0%o) has a setuid, setgid or sticky bit, which Ignition does not set on "
               "files; write 0%o or %u",
               (int)mode, (guint)mode, (guint)mode & 0777, (guint)mode & 0777);
    }
    return (int)(mode & 07777);
}

static gboolean
fits_account_field(const char *text, gsize max_bytes)
{
    return strlen(text) <= max_bytes && strchr(text, ':') == NULL && mca_text_is_printable(text);
}

static McaOwner
read_owner(const Item *item, const char *field)
{
    json_t *owner = json_object_get(item->json, field);
    json_t *id = json_object_get(owner, "id");
    const char *name = mca_json_get_string(owner, "name");

    if (id != NULL && name != NULL)
        refuse(item, MCA_ERROR_INVALID_CONFIG, field, "%s has both id and name; keep one", field);
    if (json_integer_value(id) < 0 || json_integer_value(id) >= G_MAXUINT32)
        refuse(item, MCA_ERROR_INVALID_CONFIG, field, "%s.id is out of range; write one from 0 to %u", field,
               G_MAXUINT32 - 1);
    return (McaOwner){id != NULL ? json_integer_value(id) : MCA_UNSET, g_strdup(name)};
}

static GBytes *
read_contents(const Item *item, gsize *budget)
{
    const char *source = json_string_value(mca_json_get(item->json, "contents.source"));
    const char *hash = json_string_value(mca_json_get(item->json, "contents.verification.hash"));

    if (json_object_get(item->json, "append") != NULL)
        return mca_null(refuse(
            item, MCA_ERROR_UNSUPPORTED_FIELD, "append",
            "append is not supported, since it cannot be applied twice; give the whole file as contents"));
    if (source == NULL) {
        if (hash != NULL)
            refuse(item, MCA_ERROR_INVALID_CONFIG, "contents",
                   "contents has a hash but no source; add contents.source");
        if (json_is_true(json_object_get(item->json, "overwrite")))
            refuse(item, MCA_ERROR_INVALID_CONFIG, "overwrite",
                   "overwrite is true, but there is no contents.source; for an empty file write \"data:,\"");
        return NULL;
    }

    g_autoptr(GError) error = NULL;
    GBytes *contents = mca_contents_decode(source, mca_json_get_string(item->json, "contents.compression"),
                                           hash, budget, &error);
    if (contents == NULL)
        return mca_null(refuse(item, MCA_ERROR_INVALID_CONFIG, "contents.source", "%s", error->message));
    return contents;
}

static void
read_link(const Item *item, McaEntry *entry)
{
    entry->target = g_strdup(mca_json_get_string(item->json, "target"));
    if (entry->target == NULL || strlen(entry->target) > MCA_MAX_PATH_BYTES)
        refuse(item, MCA_ERROR_INVALID_CONFIG, "target",
               "target is missing or too long; give the path that the link points to");
    else if (!mca_text_is_printable(entry->target))
        refuse(item, MCA_ERROR_INVALID_CONFIG, "target", "target holds a control character; remove it");
    if (json_is_true(json_object_get(item->json, "hard")))
        entry->type = MCA_INODE_HARDLINK;
}

static void
entry_free(gpointer data)
{
    McaEntry *entry = data;
    g_free(entry->where);
    g_free(entry->path);
    g_free(entry->user.name);
    g_free(entry->group.name);
    g_clear_pointer(&entry->contents, g_bytes_unref);
    g_free(entry->target);
    g_free(entry);
}

static GPtrArray *
read_storage(json_t *storage, gsize *budget, const McaReading *reading)
{
    static const struct {
        const char *list;
        const char *kind;
        McaInodeType type;
    } lists[] = {
        {"files", "file", MCA_INODE_FILE},
        {"directories", "directory", MCA_INODE_DIRECTORY},
        {"links", "link", MCA_INODE_SYMLINK},
    };
    GPtrArray *entries = g_ptr_array_new_with_free_func(entry_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    for (gsize k = 0; k < G_N_ELEMENTS(lists); k++) {
        Item item = {reading, NULL, lists[k].kind};
        size_t i;
        json_array_foreach (json_object_get(storage, lists[k].list), i, item.json) {
            if (!take_name(&item, "path", seen))
                continue;
            guint known = count_problems(&item);
            const char *fault = find_path_fault(item.name);
            if (fault != NULL)
                refuse(&item, MCA_ERROR_INVALID_CONFIG, "path", "path %s", fault);

            McaEntry *entry = g_new0(McaEntry, 1);
            g_ptr_array_add(entries, entry);
            entry->where = describe(&item);
            entry->path = g_strdup(item.name);
            entry->type = lists[k].type;
            entry->mode = read_mode(&item, entry->type);
            entry->user = read_owner(&item, "user");
            entry->group = read_owner(&item, "group");
            if (entry->type == MCA_INODE_FILE)
                entry->contents = read_contents(&item, budget);
            else if (entry->type == MCA_INODE_SYMLINK)
                read_link(&item, entry);
            drop_if_refused(entries, &item, known);
        }
    }
    return entries;
}

static GBytes *
read_unit_text(const Item *item)
{
    const char *text = json_string_value(json_object_get(item->json, "contents"));
    g_autoptr(GError) error = NULL;

    if (text != NULL && !mca_unit_file_check(text, &error))
        refuse(item, MCA_ERROR_INVALID_CONFIG, "contents", "%s", error->message);
    return text != NULL ? g_bytes_new(text, strlen(text)) : NULL;
}

static void
dropin_free(gpointer data)
{
    McaDropin *dropin = data;
    g_free(dropin->name);
    g_clear_pointer(&dropin->contents, g_bytes_unref);
    g_free(dropin);
}

/* Orders an array of structs by the string at the offset @data. */
static int
compare_by_member(gconstpointer a, gconstpointer b, gpointer data)
{
    glong offset = GPOINTER_TO_INT(data);
    return strcmp(G_STRUCT_MEMBER(char *, *(const gpointer *)a, offset),
                  G_STRUCT_MEMBER(char *, *(const gpointer *)b, offset));
}

static GPtrArray *
sort_by(GPtrArray *array, glong offset)
{
    g_ptr_array_sort_with_data(array, compare_by_member, GINT_TO_POINTER(offset));
    return array;
}

static GPtrArray *
read_dropins(const Item *unit)
{
    GPtrArray *dropins = g_ptr_array_new_with_free_func(dropin_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *kind = g_strdup_printf("unit %.*s: drop-in", MCA_MAX_NAME_BYTES, unit->name);
    Item item = {unit->reading, NULL, kind};
    size_t i;

    json_array_foreach (json_object_get(unit->json, "dropins"), i, item.json) {
        if (!take_name(&item, "name", seen))
            continue;
        g_autofree char *path = g_strconcat("/", item.name, NULL);
        if (!g_str_has_suffix(item.name, ".conf") || strchr(item.name, '/') != NULL ||
            find_path_fault(path) != NULL)
            refuse(&item, MCA_ERROR_INVALID_CONFIG, "name",
                   "name is not that of a drop-in; write a file name that ends in .conf");

        McaDropin dropin = {g_strdup(item.name), read_unit_text(&item)};
        g_ptr_array_add(dropins, g_memdup2(&dropin, sizeof dropin));
    }
    return sort_by(dropins, G_STRUCT_OFFSET(McaDropin, name));
}

static McaChoice
read_choice(const Item *item, const char *field)
{
    json_t *value = json_object_get(item->json, field);
    return value == NULL ? MCA_CHOICE_UNSET : json_is_true(value) ? MCA_CHOICE_YES : MCA_CHOICE_NO;
}

static void
unit_free(gpointer data)
{
    McaUnit *unit = data;
    g_free(unit->where);
    g_free(unit->name);
    g_clear_pointer(&unit->contents, g_bytes_unref);
    g_ptr_array_unref(unit->dropins);
    g_free(unit);
}

static GPtrArray *
read_units(json_t *list, const McaReading *reading)
{
    GPtrArray *units = g_ptr_array_new_with_free_func(unit_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    Item item = {reading, NULL, "unit"};
    size_t i;

    json_array_foreach (list, i, item.json) {
        if (!take_name(&item, "name", seen))
            continue;
        guint known = count_problems(&item);
        if (!mca_unit_name_is_valid(item.name))
            refuse(&item, MCA_ERROR_INVALID_CONFIG, "name",
                   "name is not that of a unit; use letters, digits and :-_.\\@, and end it with a type such "
                   "as .service");

        McaUnit *unit = g_new0(McaUnit, 1);
        g_ptr_array_add(units, unit);
        unit->where = describe(&item);
        unit->name = g_strdup(item.name);
        unit->contents = mca_json_get_string(item.json, "contents") != NULL ? read_unit_text(&item) : NULL;
        unit->enabled = read_choice(&item, "enabled");
        unit->mask = read_choice(&item, "mask");
        unit->dropins = read_dropins(&item);
        drop_if_refused(units, &item, known);
    }
    return units;
}

static void
user_free(gpointer data)
{
    McaUser *user = data;
    g_free(user->where);
    g_free(user->name);
    g_strfreev(user->keys);
    g_free(user->password_hash);
    g_free(user);
}

static void
note_install_only(McaConfig *config, const char *part, const json_t *value)
{
    if (json_object_size(value) + json_array_size(value) == 0)
        return;
    g_autoptr(GBytes) text = mca_json_dump(value, JSON_COMPACT | JSON_SORT_KEYS);
    g_hash_table_insert(config->install_only, g_strdup(part), mca_digest_bytes("sha256", text));
}

static GPtrArray *
read_users(McaConfig *config, json_t *list, const McaReading *reading)
{
    GPtrArray *users = g_ptr_array_new_with_free_func(user_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    Item item = {reading, NULL, "user"};
    size_t i;

    json_array_foreach (list, i, item.json) {
        if (!take_name(&item, "name", seen))
            continue;
        guint known = count_problems(&item);
        const char *hash = json_string_value(json_object_get(item.json, "passwordHash"));
        if (!fits_account_field(item.name, MCA_MAX_NAME_BYTES))
            refuse(
                &item, MCA_ERROR_INVALID_CONFIG, "name",
                "name is too long, or holds a colon or a control character; write it as /etc/passwd has it");
        if (hash != NULL && !fits_account_field(hash, MAX_HASH_BYTES))
            refuse(&item, MCA_ERROR_INVALID_CONFIG, "passwordHash",
                   "passwordHash is too long, or holds a colon or a line break; give the hash alone, as "
                   "mkpasswd prints it");

        McaUser *user = g_new0(McaUser, 1);
        g_ptr_array_add(users, user);
        user->where = describe(&item);
        user->name = g_strdup(item.name);
        user->keys = mca_json_to_strv(json_object_get(item.json, "sshAuthorizedKeys"));
        /* An empty field in /etc/shadow would let anyone in. */
        user->password_hash = g_strdup(g_strcmp0(hash, "") == 0 ? "*" : hash);

        g_autoptr(json_t) account = json_copy(item.json);
        g_autofree char *part = g_strdup_printf("the account settings of user %s", item.name);
        json_object_del(account, "name");
        json_object_del(account, "sshAuthorizedKeys");
        json_object_del(account, "passwordHash");
        note_install_only(config, part, account);
        drop_if_refused(users, &item, known);
    }
    return users;
}

static gboolean
check_count(gsize count, gsize limit, const char *what, json_t *place, const McaReading *reading)
{
    return count <= limit ||
           mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, place, NULL,
                              "there are more than %zu %s; use fewer, or build them into the OS image", limit,
                              what);
}

static void
note_owner(GHashTable *owners, const char *name)
{
    if (name != NULL)
        g_hash_table_add(owners, (gpointer)name);
}

static gboolean
check_counts(json_t *ignition, const McaReading *reading)
{
    static const char *const lists[] = {"storage.files", "storage.directories", "storage.links"};
    g_autoptr(GHashTable) owners = g_hash_table_new(g_str_hash, g_str_equal);
    json_t *units = mca_json_get(ignition, "systemd.units");
    gsize entries = 0;
    gsize path_bytes = 0;
    size_t i;
    json_t *item;

    for (gsize k = 0; k < G_N_ELEMENTS(lists); k++) {
        json_array_foreach (mca_json_get(ignition, lists[k]), i, item) {
            entries++;
            path_bytes += json_string_length(json_object_get(item, "path")) +
                          json_string_length(json_object_get(item, "target"));
            note_owner(owners, mca_json_get_string(item, "user.name"));
            note_owner(owners, mca_json_get_string(item, "group.name"));
        }
    }
    json_array_foreach (units, i, item)
        entries += json_array_size(json_object_get(item, "dropins"));

    return check_count(entries, MCA_MAX_ENTRIES, "files, directories, links and drop-ins", ignition,
                       reading) &&
           check_count(path_bytes, MCA_MAX_ALL_PATHS_BYTES, "bytes of paths and targets", ignition,
                       reading) &&
           check_count(json_array_size(units), MCA_MAX_UNITS, "units", ignition, reading) &&
           check_count(json_array_size(mca_json_get(ignition, "passwd.users")), MCA_MAX_USERS, "users",
                       ignition, reading) &&
           check_count(g_hash_table_size(owners), MCA_MAX_USERS, "names of owners", ignition, reading);
}

void
mca_ignition_read_entries(McaConfig *config, json_t *ignition, gsize *budget, const McaReading *reading)
{
    static const char *const install_only[] = {"storage.disks",  "storage.raid",  "storage.filesystems",
                                               "storage.luks",   "passwd.groups", "kernelArguments",
                                               "ignition.config"};

    if (!check_counts(ignition, reading))
        ignition = NULL;

    config->install_only = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (gsize i = 0; i < G_N_ELEMENTS(install_only); i++) {
        g_autofree char *part = g_strconcat("config.", install_only[i], NULL);
        note_install_only(config, part, mca_json_get(ignition, install_only[i]));
    }

    config->entries = sort_by(read_storage(mca_json_get(ignition, "storage"), budget, reading),
                              G_STRUCT_OFFSET(McaEntry, path));
    config->units =
        sort_by(read_units(mca_json_get(ignition, "systemd.units"), reading), G_STRUCT_OFFSET(McaUnit, name));
    config->users = sort_by(read_users(config, mca_json_get(ignition, "passwd.users"), reading),
                            G_STRUCT_OFFSET(McaUser, name));
}
