#include "common/config/ignition-rules.h"

#include "common/config/data-url.h"
#include "common/config/ignition-disks.h"
#include "common/config/ignition.h"
#include "common/host/unit-file.h"
#include "common/names.h"
#include "common/paths.h"

static void
check_source(const McaIgnitionPart *resource, const char *source)
{
    static const struct {
        const char *name;
        guint since;
    } schemes[] = {{"http"}, {"https"}, {"tftp"}, {"s3"}, {"gs", 32}, {"arn", 34}};
    g_autofree char *scheme = mca_ignition_get_scheme(source);

    if (g_strcmp0(scheme, "data") == 0) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) data = mca_data_url_decode(source, &error);
        if (data == NULL)
            mca_ignition_refuse(resource, "source", "is unusable: %s", error->message);
        return;
    }
    if (g_strcmp0(scheme, "s3") == 0 && g_regex_match_simple("[?&]versionId=?(&|$)", source, 0, 0))
        mca_ignition_refuse(resource, "source", "has an empty versionId; fill it in, or remove it");
    for (gsize i = 0; i < G_N_ELEMENTS(schemes); i++) {
        if (g_strcmp0(scheme, schemes[i].name) == 0) {
            mca_ignition_require(resource, "source", "a scheme", schemes[i].since);
            return;
        }
    }
    mca_ignition_refuse(
        resource, "source",
        "is no URL that Ignition fetches; write one of data, http, https, tftp, s3, gs or arn");
}

/* All that goes with a source. */
static void
check_trimmings(const McaIgnitionPart *resource, gboolean compressible)
{
    const char *compression = mca_json_get_string(resource->json, "compression");
    const char *hash = mca_json_get_string(resource->json, "verification.hash");

    if (compression != NULL && !compressible)
        mca_reading_warn(resource->reading, json_object_get(resource->json, "compression"), NULL,
                         "%s.compression is unknown to Ignition 3.0; write the version 3.1.0",
                         resource->path);
    else if (compression != NULL && !g_str_equal(compression, "gzip"))
        mca_ignition_refuse(resource, "compression", "is unknown; write gzip, or remove it");
    if (hash != NULL && g_str_has_prefix(hash, "sha256-"))
        mca_ignition_require(resource, "verification.hash", "sha256", 31);
    if (json_object_get(resource->json, "httpHeaders") != NULL &&
        !mca_ignition_is_http(mca_json_get_string(resource->json, "source")))
        mca_ignition_refuse(resource, "httpHeaders", "go only with an http or https source; remove them");
}

/* The source and hash of a file are checked when it is decoded. */
static void
check_contents(const McaIgnitionPart *contents)
{
    const char *compression = mca_json_get_string(contents->json, "compression");
    gboolean decoded = json_object_get(contents->json, "source") != NULL;
    if (!decoded || compression == NULL || g_str_equal(compression, "gzip"))
        check_trimmings(contents, TRUE);
}

static void
check_resource(const McaIgnitionPart *resource)
{
    const char *source = mca_json_get_string(resource->json, "source");
    const char *hash = json_string_value(mca_json_get(resource->json, "verification.hash"));

    if (source != NULL)
        check_source(resource, source);
    if (hash != NULL && json_object_get(resource->json, "source") == NULL)
        mca_ignition_refuse(resource, "source", "is missing beside a hash; add it");
    if (hash != NULL && !g_regex_match_simple("^(sha256-.{64}|sha512-.{128})\\z", hash, G_REGEX_RAW, 0))
        mca_ignition_refuse(resource, "verification.hash",
                            "is malformed; write sha256- and 64 hex digits, or sha512- and 128");
    check_trimmings(resource, resource->version >= 31);
}

static void
check_reference(const McaIgnitionPart *resource)
{
    if (mca_json_get_string(resource->json, "source") == NULL)
        mca_ignition_refuse(resource, "source", "is missing; give a URL");
    else
        check_resource(resource);
}

static void
check_header(const McaIgnitionPart *header)
{
    json_t *value = json_object_get(header->json, "value");
    if (mca_json_get_string(header->json, "name") == NULL)
        mca_ignition_refuse(header, "name", "is missing; give it one");
    if (value != NULL && json_string_length(value) == 0)
        mca_ignition_refuse(header, "value", "is empty; give one, or remove it");
}

static void
check_proxy(const McaIgnitionPart *proxy)
{
    static const char *const fields[] = {"httpProxy", "httpsProxy"};

    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++) {
        const char *url = json_string_value(json_object_get(proxy->json, fields[i]));
        if (url != NULL && !mca_ignition_is_http(url))
            mca_ignition_refuse(proxy, fields[i], "is unusable; write an http or https URL");
    }
}

static GHashTable *
index_list(json_t *list, const char *key)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        const char *name = key != NULL ? mca_json_get_string(item, key) : json_string_value(item);
        if (name != NULL)
            g_hash_table_add(index, (gpointer)name);
    }
    return index;
}

static void
check_kernel_arguments(const McaIgnitionPart *arguments)
{
    g_autoptr(GHashTable) wanted = index_list(json_object_get(arguments->json, "shouldExist"), NULL);
    size_t i;
    json_t *item;

    json_array_foreach (json_object_get(arguments->json, "shouldNotExist"), i, item)
        if (g_hash_table_contains(wanted, json_string_value(item)))
            mca_ignition_refuse(arguments, "shouldNotExist",
                                "has at index %zu an argument that is also asked for; keep one", i);
}

/* The nearest parent of @path that is in @links, or NULL. */
static const char *
find_link_above(GHashTable *links, const char *path)
{
    if (path == NULL || g_hash_table_size(links) == 0 || strlen(path) > MCA_MAX_PATH_BYTES)
        return NULL;

    g_autofree char *parent = g_strdup(path);
    for (char *slash; (slash = strrchr(parent, '/')) != NULL;) {
        *slash = '\0';
        if (g_hash_table_contains(links, parent))
            return g_hash_table_lookup(links, parent);
    }
    return NULL;
}

static gboolean
is_hard_link_to(json_t *entry, GHashTable *paths)
{
    const char *path = mca_json_get_string(entry, "path");
    const char *target = mca_json_get_string(entry, "target");
    if (!json_is_true(json_object_get(entry, "hard")) || target == NULL || path == NULL || path[0] != '/')
        return FALSE;

    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *absolute = g_canonicalize_filename(target, parent);
    return g_hash_table_contains(paths, absolute);
}

static void
check_storage(const McaIgnitionPart *storage)
{
    static const char *const lists[] = {"files", "directories", "links"};
    g_autoptr(GHashTable) links = index_list(json_object_get(storage->json, "links"), "path");
    g_autoptr(GHashTable) directories = index_list(json_object_get(storage->json, "directories"), "path");
    size_t i;
    json_t *entry;

    for (gsize k = 0; k < G_N_ELEMENTS(lists); k++) {
        json_array_foreach (json_object_get(storage->json, lists[k]), i, entry) {
            const char *path = mca_json_get_string(entry, "path");
            const char *link = find_link_above(links, path);
            if (link != NULL)
                mca_reading_refuse(storage->reading, MCA_ERROR_INVALID_CONFIG, entry, NULL,
                                   "%s lies below the link %s; write the path that the link leads to", path,
                                   link);
            if (is_hard_link_to(entry, directories))
                mca_reading_refuse(storage->reading, MCA_ERROR_INVALID_CONFIG, entry, NULL,
                                   "link %s: target is a directory; drop hard: true", path);
        }
    }
}

/* Where the value or comment at @at ends. Only a backslash right before the line feed continues it. */
static const char *
skip_continued_lines(const char *at)
{
    const char *end = strchrnul(at, '\n');
    while (*end != '\0' && end[-1] == '\\')
        end = strchrnul(end + 1, '\n');
    return end;
}

/* Where Ignition gives up on a unit's text, or NULL. It knows less than systemd does: it takes no comment and
 * no space within a continued line, and any bracket before the first section for the start of one. */
static const char *
find_unit_fault(const char *at)
{
    gboolean in_section = FALSE;

    while (*at != '\0') {
        const char *start = at;
        if (*at == '[') {
            at = strchr(at, ']');
            if (at == NULL)
                return start;
            at += 1 + strspn(at + 1, " \t\r\f\v");
            if (*at != '\n' && *at != '\0')
                return start;
            in_section = TRUE;
        } else if (*at == '#' || *at == ';') {
            at = skip_continued_lines(at);
        } else if (in_section && !g_ascii_isspace(*at)) {
            at += strcspn(at, "=\r\n");
            if (*at != '=')
                return start;
            at = skip_continued_lines(at);
        } else {
            at++;
        }
    }
    return NULL;
}

static void
check_unit(const McaIgnitionPart *unit)
{
    const char *text = mca_json_get_string(unit->json, "contents");
    const char *fault = text != NULL && mca_unit_file_check(text, NULL) ? find_unit_fault(text) : NULL;
    guint line = 1;

    if (fault == NULL)
        return;
    for (; text < fault; text++)
        line += *text == '\n';
    mca_ignition_refuse(
        unit, "contents",
        "has at line %u what Ignition cannot read; put a section header alone on its line, and "
        "no comment, space or carriage return after a \\ that continues a line",
        line);
}

/* By the name of the member that holds the object. */
static const struct {
    const char *field;
    void (*check)(const McaIgnitionPart *part);
} rules[] = {
    {"certificateAuthorities", check_reference},
    {"clevis", mca_ignition_check_clevis},
    {"contents", check_contents},
    {"disks", mca_ignition_check_disk},
    {"dropins", check_unit},
    {"filesystems", mca_ignition_check_filesystem},
    {"httpHeaders", check_header},
    {"kernelArguments", check_kernel_arguments},
    {"keyFile", check_resource},
    {"luks", mca_ignition_check_luks},
    {"merge", check_reference},
    {"partitions", mca_ignition_check_partition},
    {"proxy", check_proxy},
    {"raid", mca_ignition_check_raid},
    {"replace", check_resource},
    {"storage", check_storage},
    {"units", check_unit},
};

/* NULL for an item that may be repeated: a partition with no number goes by its label. */
static char *
get_key(const McaField *field, const json_t *item)
{
    const json_t *key = json_is_string(item) ? item : json_object_get(item, field->key);
    if (g_str_equal(field->name, "partitions"))
        return json_integer_value(key) != 0
                   ? g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(key))
                   : NULL;
    return g_strdup(json_is_string(key) ? json_string_value(key) : "");
}

static void
check_repeats(const McaIgnitionPart *parent, const McaField *field, json_t *list)
{
    /* Their reader tells of repeats, by name. */
    static const char *const entries[] = {"files", "directories", "links", "units", "dropins", "users", NULL};
    if (field->merge == MCA_MERGE_APPEND || g_strv_contains(entries, field->name))
        return;

    g_autoptr(GHashTable) seen = mca_names_new(NULL);
    size_t i;
    json_t *item;
    json_array_foreach (list, i, item) {
        char *key = get_key(field, item);
        if (key != NULL && !g_hash_table_add(seen, key))
            mca_reading_refuse(parent->reading, MCA_ERROR_INVALID_CONFIG, item, list,
                               "%s.%s[%zu] repeats an earlier %s; keep one", parent->path, field->name, i,
                               field->key != NULL ? field->key : "item");
    }
}

static void check_members(const McaIgnitionPart *part, const McaField *fields);

static void
check_object(const McaIgnitionPart *parent, const McaField *field, json_t *json, const char *path)
{
    const McaIgnitionPart part = {json, path, parent->version, parent->reading};

    for (gsize i = 0; i < G_N_ELEMENTS(rules); i++)
        if (g_str_equal(rules[i].field, field->name))
            rules[i].check(&part);
    if (field->members != NULL)
        check_members(&part, field->members);
}

static void
check_members(const McaIgnitionPart *part, const McaField *fields)
{
    const char *name;
    json_t *value, *item;
    size_t i;

    json_object_foreach (part->json, name, value) {
        const McaField *field = mca_schema_find(fields, MCA_IGNITION_SCHEMA_VERSION, name);
        if (field == NULL || !(json_is_object(value) || json_is_array(value)))
            continue;

        g_autofree char *path = g_strconcat(part->path, part->path[0] != '\0' ? "." : "", name, NULL);
        if (json_is_object(value))
            check_object(part, field, value, path);
        else
            check_repeats(part, field, value);
        json_array_foreach (field->type == MCA_FIELD_OBJECTS ? value : NULL, i, item) {
            g_autofree char *item_path = g_strdup_printf("%s[%zu]", path, i);
            check_object(part, field, item, item_path);
        }
    }
}

void
mca_ignition_check_rules(json_t *config, guint version, const char *path, const McaReading *reading)
{
    check_members(&(McaIgnitionPart){config, path, version, reading}, mca_ignition_schema());
}
