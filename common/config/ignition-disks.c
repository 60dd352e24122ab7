#include "common/config/ignition-disks.h"

#include "common/paths.h"

#define MAX_PARTITION_LABEL_BYTES 36
#define MAX_LUKS_LABEL_BYTES 47

static gboolean
is_clean(const char *path)
{
    return path != NULL && (g_str_equal(path, "/") || mca_path_is_clean(path));
}

static void
check_path(const McaIgnitionPart *part, const char *field)
{
    if (!is_clean(mca_json_get_string(part->json, field)))
        mca_ignition_refuse(
            part, field,
            "is missing, relative or not in clean form; write an absolute path without //, ., "
            ".. and a final /");
}

static void
check_label(const McaIgnitionPart *part, gsize max_bytes)
{
    if (json_string_length(json_object_get(part->json, "label")) > max_bytes)
        mca_ignition_refuse(part, "label", "is longer than %zu bytes; shorten it", max_bytes);
}

static json_int_t
get_number(const json_t *object, const char *field)
{
    return json_integer_value(json_object_get(object, field));
}

/* A size of 0 means "as large as fits", so only the start is known to be taken. */
static double
get_last_mib(const json_t *partition)
{
    json_int_t size = get_number(partition, "sizeMiB");
    return (double)get_number(partition, "startMiB") + (size != 0 ? (double)size - 1 : 0);
}

static int
compare_starts(gconstpointer a, gconstpointer b)
{
    json_int_t first = get_number(*(json_t *const *)a, "startMiB");
    json_int_t second = get_number(*(json_t *const *)b, "startMiB");
    return (first > second) - (first < second);
}

static gboolean
has_overlap(json_t *partitions)
{
    g_autoptr(GPtrArray) placed = g_ptr_array_new();
    size_t i;
    json_t *partition;

    json_array_foreach (partitions, i, partition)
        if (get_number(partition, "startMiB") != 0 && json_object_get(partition, "sizeMiB") != NULL)
            g_ptr_array_add(placed, partition);
    g_ptr_array_sort(placed, compare_starts);
    for (i = 1; i < placed->len; i++)
        if ((double)get_number(placed->pdata[i], "startMiB") <= get_last_mib(placed->pdata[i - 1]))
            return TRUE;
    return FALSE;
}

void
mca_ignition_check_disk(const McaIgnitionPart *disk)
{
    g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
    json_t *partitions = json_object_get(disk->json, "partitions");
    gboolean deletes = FALSE;
    gboolean unnumbered = FALSE;
    size_t i;
    json_t *partition;

    check_path(disk, "device");
    json_array_foreach (partitions, i, partition) {
        const char *label = json_string_value(json_object_get(partition, "label"));
        if (label != NULL && !g_hash_table_add(labels, (gpointer)label))
            mca_ignition_refuse(disk, "partitions", "has the label \"%s\" twice; rename one", label);
        deletes |= json_is_false(json_object_get(partition, "shouldExist"));
        unnumbered |= get_number(partition, "number") == 0;
    }
    if (deletes && unnumbered)
        mca_ignition_refuse(disk, "partitions",
                            "has one with shouldExist: false and one with no number; number them all");
    if (has_overlap(partitions))
        mca_ignition_refuse(disk, "partitions", "overlap; correct their startMiB and sizeMiB");
}

void
mca_ignition_check_partition(const McaIgnitionPart *partition)
{
    static const char *const guids[] = {"guid", "typeGuid"};
    json_t *json = partition->json;
    const char *label = json_string_value(json_object_get(json, "label"));
    gboolean described = label != NULL || json_object_get(json, "startMiB") != NULL ||
                         json_object_get(json, "sizeMiB") != NULL;

    for (gsize i = 0; i < G_N_ELEMENTS(guids); i++) {
        const char *guid = mca_json_get_string(json, guids[i]);
        if (guid != NULL && !g_uuid_string_is_valid(guid))
            mca_ignition_refuse(partition, guids[i], "is no GUID; write hex digits in groups of 8-4-4-4-12");
        described |= guid != NULL;
    }
    if (described && json_is_false(json_object_get(json, "shouldExist")))
        mca_ignition_refuse(partition, "shouldExist", "is false; remove the label, GUIDs, start and size");
    if (label == NULL && get_number(json, "number") == 0)
        mca_ignition_refuse(partition, "number", "is missing or 0; give a number or a label");
    if (label != NULL && strchr(label, ':') != NULL)
        mca_ignition_refuse(partition, "label", "holds a colon; remove it");
    check_label(partition, MAX_PARTITION_LABEL_BYTES);
}

void
mca_ignition_check_raid(const McaIgnitionPart *raid)
{
    static const char *const plain[] = {"linear", "raid0", "0", "stripe", NULL};
    static const char *const redundant[] = {"raid1", "1",     "mirror", "raid4",  "4",  "raid5",
                                            "5",     "raid6", "6",      "raid10", "10", NULL};
    const char *level = mca_json_get_string(raid->json, "level");
    json_t *devices = json_object_get(raid->json, "devices");
    size_t i;
    json_t *device;

    if (level == NULL || !(g_strv_contains(plain, level) || g_strv_contains(redundant, level)))
        mca_ignition_refuse(
            raid, "level",
            "is missing or unknown; write linear, raid0, raid1, raid4, raid5, raid6 or raid10");
    else if (g_strv_contains(plain, level) && get_number(raid->json, "spares") != 0)
        mca_ignition_refuse(raid, "spares", "do not go with the level %s; remove them", level);

    if (devices == NULL)
        mca_ignition_refuse(raid, "devices", "are missing; list those of the array");
    json_array_foreach (devices, i, device)
        if (!is_clean(json_string_value(device)))
            mca_ignition_refuse(raid, "devices", "has \"%s\"; write an absolute path in clean form",
                                json_string_value(device));
}

static gboolean
asks_for_format(const McaIgnitionPart *filesystem)
{
    json_t *json = filesystem->json;
    return mca_json_get_string(json, "path") != NULL || mca_json_get_string(json, "label") != NULL ||
           mca_json_get_string(json, "uuid") != NULL ||
           json_is_true(json_object_get(json, "wipeFilesystem")) ||
           json_object_get(json, "options") != NULL || json_object_get(json, "mountOptions") != NULL;
}

void
mca_ignition_check_filesystem(const McaIgnitionPart *filesystem)
{
    static const struct {
        const char *name;
        gsize max_label_bytes;
        guint since;
    } formats[] = {{"ext4", 16}, {"btrfs", 256}, {"xfs", 12},
                   {"swap", 15}, {"vfat", 11},   {"none", G_MAXSIZE, 33}};
    const char *format = mca_json_get_string(filesystem->json, "format");

    check_path(filesystem, "device");
    if (mca_json_get_string(filesystem->json, "path") != NULL)
        check_path(filesystem, "path");

    for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_strcmp0(format, formats[i].name) == 0) {
            mca_ignition_require(filesystem, "format", format, formats[i].since);
            check_label(filesystem, formats[i].max_label_bytes);
            return;
        }
    }
    if (format != NULL || asks_for_format(filesystem))
        mca_ignition_refuse(filesystem, "format",
                            "is missing or unknown; write ext4, btrfs, xfs, vfat or swap");
}

void
mca_ignition_check_luks(const McaIgnitionPart *luks)
{
    const char *name = mca_json_get_string(luks->json, "name");

    if (name != NULL && strchr(name, '/') != NULL)
        mca_ignition_refuse(luks, "name", "holds a slash; write what goes after /dev/mapper/");
    check_path(luks, "device");
    check_label(luks, MAX_LUKS_LABEL_BYTES);
}

/* The config's schema lets these two through as they are, as configs that are stored on hosts have them. */
static const McaField tang_fields[] = {
    {"url", MCA_FIELD_STRING},
    {"thumbprint", MCA_FIELD_STRING},
    {"advertisement", MCA_FIELD_STRING, .since = 34},
    {NULL},
};

static const McaField custom_fields[] = {
    {"pin", MCA_FIELD_STRING},
    {"config", MCA_FIELD_STRING},
    {"needsNetwork", MCA_FIELD_BOOLEAN},
    {NULL},
};

static void
check_tang(const McaIgnitionPart *clevis, size_t index, json_t *given)
{
    g_autofree char *path = g_strdup_printf("%s.tang[%zu]", clevis->path, index);
    g_autoptr(json_t) json = mca_schema_filter(tang_fields, clevis->version, given, path, clevis->reading);
    const McaIgnitionPart tang = {json, path, clevis->version, clevis->reading};

    if (!mca_ignition_is_http(mca_json_get_string(json, "url")))
        mca_ignition_refuse(&tang, "url", "is missing or unusable; write the server's http or https URL");
    if (mca_json_get_string(json, "thumbprint") == NULL)
        mca_ignition_refuse(&tang, "thumbprint", "is missing; give what tang-show-keys prints");
}

static void
check_custom(const McaIgnitionPart *clevis, json_t *given)
{
    static const char *const pins[] = {"tpm2", "tang", "sss", NULL};
    g_autofree char *path = g_strconcat(clevis->path, ".custom", NULL);
    g_autoptr(json_t) json = mca_schema_filter(custom_fields, clevis->version, given, path, clevis->reading);
    const McaIgnitionPart custom = {json, path, clevis->version, clevis->reading};
    const char *pin = mca_json_get_string(json, "pin");
    const char *config = mca_json_get_string(json, "config");

    if (pin == NULL && config == NULL && !json_is_true(json_object_get(json, "needsNetwork")))
        return;
    if (pin == NULL || !g_strv_contains(pins, pin))
        mca_ignition_refuse(&custom, "pin", "is missing or unknown; write tpm2, tang or sss");
    if (config == NULL)
        mca_ignition_refuse(&custom, "config", "is missing; give the pin's JSON");
    if (json_object_get(clevis->json, "tang") != NULL ||
        json_is_true(json_object_get(clevis->json, "tpm2")) || get_number(clevis->json, "threshold") != 0)
        mca_ignition_refuse(clevis, "custom", "does not go with tang, tpm2 and threshold; keep one side");
}

void
mca_ignition_check_clevis(const McaIgnitionPart *clevis)
{
    size_t i;
    json_t *tang;

    json_array_foreach (json_object_get(clevis->json, "tang"), i, tang)
        check_tang(clevis, i, tang);
    if (json_object_get(clevis->json, "custom") != NULL)
        check_custom(clevis, json_object_get(clevis->json, "custom"));
}
