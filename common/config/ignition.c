#include "common/config/ignition.h"

#include "common/collections.h"
#include "common/config/ignition-rules.h"
#include "common/config/ignition-v2.h"

#define V2 22

/* clang-format off */
static const McaField header[] = {
    {"name", MCA_FIELD_STRING},
    {"value", MCA_FIELD_STRING},
    {NULL},
};

static const McaField verification[] = {
    {"hash", MCA_FIELD_STRING},
    {NULL},
};

static const McaField resource[] = {
    {"source", MCA_FIELD_STRING},
    {"compression", MCA_FIELD_STRING},
    {"verification", MCA_FIELD_OBJECT, verification},
    {"httpHeaders", MCA_FIELD_OBJECTS, header, "name", MCA_MERGE_ERASING, .since = 31},
    {NULL},
};

static const McaField owner[] = {
    {"id", MCA_FIELD_INTEGER},
    {"name", MCA_FIELD_STRING},
    {NULL},
};

#define NODE_FIELDS \
    {"path", MCA_FIELD_STRING}, \
    {"overwrite", MCA_FIELD_BOOLEAN}, \
    {"user", MCA_FIELD_OBJECT, owner, .merge = MCA_MERGE_WHOLE}, \
    {"group", MCA_FIELD_OBJECT, owner, .merge = MCA_MERGE_WHOLE}, \
    {"filesystem", MCA_FIELD_STRING, .until = V2}

static const McaField file[] = {
    NODE_FIELDS,
    {"mode", MCA_FIELD_INTEGER},
    {"contents", MCA_FIELD_OBJECT, resource, "source", MCA_MERGE_WHOLE},
    {"append", MCA_FIELD_BOOLEAN, .until = V2},
    {"append", MCA_FIELD_OBJECTS, resource, .merge = MCA_MERGE_APPEND, .since = 30},
    {NULL},
};

static const McaField directory[] = {
    NODE_FIELDS,
    {"mode", MCA_FIELD_INTEGER},
    {NULL},
};

static const McaField link_entry[] = {
    NODE_FIELDS,
    {"target", MCA_FIELD_STRING},
    {"hard", MCA_FIELD_BOOLEAN},
    {NULL},
};

static const McaField partition[] = {
    {"number", MCA_FIELD_INTEGER},
    {"label", MCA_FIELD_STRING},
    {"sizeMiB", MCA_FIELD_INTEGER, .since = 30},
    {"startMiB", MCA_FIELD_INTEGER, .since = 30},
    {"size", MCA_FIELD_INTEGER, .until = V2},
    {"start", MCA_FIELD_INTEGER, .until = V2},
    {"guid", MCA_FIELD_STRING},
    {"typeGuid", MCA_FIELD_STRING},
    {"shouldExist", MCA_FIELD_BOOLEAN, .since = 30},
    {"wipePartitionEntry", MCA_FIELD_BOOLEAN, .since = 30},
    {"resize", MCA_FIELD_BOOLEAN, .since = 32},
    {NULL},
};

static const McaField disk[] = {
    {"device", MCA_FIELD_STRING},
    {"wipeTable", MCA_FIELD_BOOLEAN},
    {"partitions", MCA_FIELD_OBJECTS, partition, "number"},
    {NULL},
};

static const McaField raid[] = {
    {"name", MCA_FIELD_STRING},
    {"level", MCA_FIELD_STRING},
    {"devices", MCA_FIELD_STRINGS},
    {"spares", MCA_FIELD_INTEGER},
    {"options", MCA_FIELD_STRINGS, .merge = MCA_MERGE_APPEND},
    {NULL},
};

static const McaField filesystem[] = {
    {"device", MCA_FIELD_STRING},
    {"format", MCA_FIELD_STRING},
    {"path", MCA_FIELD_STRING},
    {"label", MCA_FIELD_STRING},
    {"uuid", MCA_FIELD_STRING},
    {"wipeFilesystem", MCA_FIELD_BOOLEAN},
    {"options", MCA_FIELD_STRINGS, .merge = MCA_MERGE_APPEND},
    {"mountOptions", MCA_FIELD_STRINGS, .merge = MCA_MERGE_APPEND, .since = 31},
    {NULL},
};

static const McaField clevis[] = {
    {"tang", MCA_FIELD_OBJECTS, NULL, "url"},
    {"tpm2", MCA_FIELD_BOOLEAN},
    {"threshold", MCA_FIELD_INTEGER},
    {"custom", MCA_FIELD_OBJECT},
    {NULL},
};

static const McaField luks[] = {
    {"name", MCA_FIELD_STRING},
    {"device", MCA_FIELD_STRING},
    {"label", MCA_FIELD_STRING},
    {"uuid", MCA_FIELD_STRING},
    {"keyFile", MCA_FIELD_OBJECT, resource, "source", MCA_MERGE_WHOLE},
    {"clevis", MCA_FIELD_OBJECT, clevis},
    {"wipeVolume", MCA_FIELD_BOOLEAN},
    {"options", MCA_FIELD_STRINGS, .merge = MCA_MERGE_APPEND},
    {"discard", MCA_FIELD_BOOLEAN, .since = 34},
    {"openOptions", MCA_FIELD_STRINGS, .since = 34},
    {"cex", MCA_FIELD_OBJECT, .since = 35},
    {NULL},
};

static const McaField storage[] = {
    {"files", MCA_FIELD_OBJECTS, file, "path"},
    {"directories", MCA_FIELD_OBJECTS, directory, "path"},
    {"links", MCA_FIELD_OBJECTS, link_entry, "path"},
    {"disks", MCA_FIELD_OBJECTS, disk, "device"},
    {"raid", MCA_FIELD_OBJECTS, raid, "name"},
    {"filesystems", MCA_FIELD_OBJECTS, .until = V2},
    {"filesystems", MCA_FIELD_OBJECTS, filesystem, "device", .since = 30},
    {"luks", MCA_FIELD_OBJECTS, luks, "name", .since = 32},
    {NULL},
};

static const McaField dropin[] = {
    {"name", MCA_FIELD_STRING},
    {"contents", MCA_FIELD_STRING},
    {NULL},
};

static const McaField unit[] = {
    {"name", MCA_FIELD_STRING},
    {"contents", MCA_FIELD_STRING},
    {"enabled", MCA_FIELD_BOOLEAN},
    {"enable", MCA_FIELD_BOOLEAN, .until = V2},
    {"mask", MCA_FIELD_BOOLEAN},
    {"dropins", MCA_FIELD_OBJECTS, dropin, "name"},
    {NULL},
};

static const McaField units[] = {
    {"units", MCA_FIELD_OBJECTS, unit, "name"},
    {NULL},
};

static const McaField user[] = {
    {"name", MCA_FIELD_STRING},
    {"passwordHash", MCA_FIELD_STRING},
    {"sshAuthorizedKeys", MCA_FIELD_STRINGS},
    {"uid", MCA_FIELD_INTEGER},
    {"gecos", MCA_FIELD_STRING},
    {"homeDir", MCA_FIELD_STRING},
    {"shell", MCA_FIELD_STRING},
    {"primaryGroup", MCA_FIELD_STRING},
    {"groups", MCA_FIELD_STRINGS},
    {"noCreateHome", MCA_FIELD_BOOLEAN},
    {"noUserGroup", MCA_FIELD_BOOLEAN},
    {"noLogInit", MCA_FIELD_BOOLEAN},
    {"system", MCA_FIELD_BOOLEAN},
    {"shouldExist", MCA_FIELD_BOOLEAN, .since = 32},
    {"create", MCA_FIELD_OBJECT, .until = V2},
    {NULL},
};

static const McaField group[] = {
    {"name", MCA_FIELD_STRING},
    {"gid", MCA_FIELD_INTEGER},
    {"passwordHash", MCA_FIELD_STRING},
    {"system", MCA_FIELD_BOOLEAN},
    {"shouldExist", MCA_FIELD_BOOLEAN, .since = 32},
    {NULL},
};

static const McaField passwd[] = {
    {"users", MCA_FIELD_OBJECTS, user, "name"},
    {"groups", MCA_FIELD_OBJECTS, group, "name"},
    {NULL},
};

static const McaField references[] = {
    {"append", MCA_FIELD_OBJECTS, resource, .until = V2},
    {"merge", MCA_FIELD_OBJECTS, resource, "source", .since = 30},
    {"replace", MCA_FIELD_OBJECT, resource, "source", MCA_MERGE_WHOLE},
    {NULL},
};

static const McaField tls[] = {
    {"certificateAuthorities", MCA_FIELD_OBJECTS, resource, "source"},
    {NULL},
};

static const McaField security[] = {
    {"tls", MCA_FIELD_OBJECT, tls},
    {NULL},
};

static const McaField proxy[] = {
    {"httpProxy", MCA_FIELD_STRING},
    {"httpsProxy", MCA_FIELD_STRING},
    {"noProxy", MCA_FIELD_STRINGS},
    {NULL},
};

static const McaField timeouts[] = {
    {"httpResponseHeaders", MCA_FIELD_INTEGER},
    {"httpTotal", MCA_FIELD_INTEGER},
    {NULL},
};

static const McaField ignition[] = {
    {"version", MCA_FIELD_STRING},
    {"config", MCA_FIELD_OBJECT, references},
    {"security", MCA_FIELD_OBJECT, security},
    {"timeouts", MCA_FIELD_OBJECT, timeouts},
    {"proxy", MCA_FIELD_OBJECT, proxy, .since = 31},
    {NULL},
};

static const McaField kernel_arguments[] = {
    {"shouldExist", MCA_FIELD_STRINGS},
    {"shouldNotExist", MCA_FIELD_STRINGS},
    {NULL},
};

static const McaField top_level[] = {
    {"ignition", MCA_FIELD_OBJECT, ignition},
    {"passwd", MCA_FIELD_OBJECT, passwd},
    {"storage", MCA_FIELD_OBJECT, storage},
    {"systemd", MCA_FIELD_OBJECT, units},
    {"networkd", MCA_FIELD_OBJECT, units, .until = V2},
    {"kernelArguments", MCA_FIELD_OBJECT, kernel_arguments, .since = 33},
    {NULL},
};
/* clang-format on */

const McaField *
mca_ignition_schema(void)
{
    return top_level;
}

static json_t *
get_in_any_case(json_t *object, const char *name)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        if (g_ascii_strcasecmp(key, name) == 0)
            return value;
    return NULL;
}

/* 0 for a version that is not supported. What 2.0 and 2.1 have, 2.2 has too. */
static guint
parse_version(const char *text)
{
    if (text == NULL || !g_pattern_match_simple("?.?.0", text))
        return 0;
    if (text[0] == '2' && text[2] >= '0' && text[2] <= '2')
        return V2;
    if (text[0] == '3' && text[2] >= '0' && text[2] <= '5')
        return 30 + g_ascii_digit_value(text[2]);
    return 0;
}

static json_t *
get_version(json_t *config)
{
    return get_in_any_case(get_in_any_case(config, "ignition"), "version");
}

json_t *
mca_ignition_raise(json_t *config, const char *path, const McaReading *reading)
{
    json_t *stated = get_version(config);
    guint version = parse_version(json_string_value(stated));
    if (version == 0)
        return mca_null(mca_reading_refuse(
            reading, MCA_ERROR_INVALID_CONFIG, stated, config,
            "%s%signition.version is %s; write 2.2.0, or one of 3.0.0 to " MCA_IGNITION_VERSION, path,
            *path != '\0' ? "." : "",
            stated == NULL           ? "missing"
            : json_is_string(stated) ? json_string_value(stated)
                                     : "not a version"));

    json_t *raised = mca_schema_filter(top_level, version, config, path, reading);
    if (version == V2)
        mca_ignition_translate_v2(raised, reading);
    json_object_set_new(json_object_get(raised, "ignition"), "version", json_string(MCA_IGNITION_VERSION));
    return raised;
}

void
mca_ignition_check(json_t *config, json_t *raised, const char *path, const McaReading *reading)
{
    guint version = parse_version(json_string_value(get_version(config)));
    mca_ignition_check_rules(raised, version != V2 ? version : MCA_IGNITION_SCHEMA_VERSION, path, reading);
}

/* A field that @version lacks gives a warning, and a value a problem. */
static McaFindings *
try_version(json_t *raised, guint version)
{
    const McaReading reading = {NULL, mca_findings_new()};
    g_autoptr(json_t) filtered = mca_schema_filter(top_level, version, raised, "spec.config", &reading);
    mca_ignition_check_rules(filtered, version, "spec.config", &reading);
    return reading.findings;
}

gboolean
mca_ignition_lower(json_t *raised, const char *where, McaFindings *findings)
{
    g_autoptr(McaFindings) newest = try_version(raised, MCA_IGNITION_SCHEMA_VERSION);
    MCA_FOREACH (const GError, problem, newest->problems)
        mca_findings_refuse(findings, problem->code, "%s: %s", where, problem->message);

    guint version = MCA_IGNITION_SCHEMA_VERSION;
    for (; version > 30; version--) {
        g_autoptr(McaFindings) older = try_version(raised, version - 1);
        if (!mca_findings_ok(older) || older->warnings->len > newest->warnings->len)
            break;
    }
    json_object_set_new(json_object_get(raised, "ignition"), "version", json_sprintf("3.%u.0", version % 10));
    return mca_findings_ok(newest);
}
