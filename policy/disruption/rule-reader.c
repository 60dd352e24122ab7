#include "policy/disruption/rule-reader.h"

#include "common/collections.h"
#include "common/host/unit-name.h"
#include "common/paths.h"
#include "policy/disruption/default-rules.h"

#define TYPES "Reboot, Drain, Reload, Restart, DaemonReload or None"

/* clang-format off */
static const McaField service_fields[] = {
    {"serviceName", MCA_FIELD_STRING},
    {NULL},
};

static const McaField action_fields[] = {
    {"type", MCA_FIELD_STRING},
    {"reload", MCA_FIELD_OBJECT, service_fields},
    {"restart", MCA_FIELD_OBJECT, service_fields},
    {NULL},
};

#define ACTIONS {"actions", MCA_FIELD_OBJECTS, action_fields}

static const McaField file_fields[] = {{"path", MCA_FIELD_STRING}, ACTIONS, {NULL}};
static const McaField unit_fields[] = {{"name", MCA_FIELD_STRING}, ACTIONS, {NULL}};
static const McaField sshkey_fields[] = {ACTIONS, {NULL}};

static const McaField policy_fields[] = {
    {"files", MCA_FIELD_OBJECTS, file_fields},
    {"units", MCA_FIELD_OBJECTS, unit_fields},
    {"sshkey", MCA_FIELD_OBJECT, sshkey_fields},
    {NULL},
};
/* clang-format on */

typedef struct {
    const McaReading *reading;
    gboolean status;
    GPtrArray *rules;
} Reader;

/* @complaint follows the place of the member @key of @object, which is at @path. */
static void
refuse(const Reader *reader, const json_t *object, const char *path, const char *key, const char *complaint)
{
    mca_reading_refuse(reader->reading, MCA_ERROR_INVALID_MANIFEST, mca_json_get(object, key), object,
                       "%s.%s %s", path, key, complaint);
}

static const char *
read_unit_name(const Reader *reader, const json_t *object, const char *path, const char *key)
{
    const char *name = mca_json_get_string(object, key);
    if (name != NULL && mca_unit_name_is_valid(name))
        return name;
    refuse(reader, object, path, key,
           name == NULL ? "is missing; name a unit, such as crio.service"
                        : "is no unit's name; write it in full, such as crio.service");
    return NULL;
}

static void
read_service_action(const Reader *reader, const json_t *action, const char *path, McaActionType type,
                    McaRule *rule)
{
    const char *key = type == MCA_ACTION_RELOAD ? "reload.serviceName" : "restart.serviceName";
    const char *name = read_unit_name(reader, action, path, key);

    if (name != NULL && mca_unit_name_is_template(name))
        refuse(reader, action, path, key, "is a template; name one of its instances");
    else if (name != NULL)
        mca_actions_add(rule->actions, type, name, NULL);
}

static void
read_action(const Reader *reader, const json_t *action, const char *path, gboolean alone, McaRule *rule)
{
    const char *name = mca_json_get_string(action, "type");
    int type = mca_names_find(mca_action_names, name);
    gboolean none = g_strcmp0(name, "None") == 0;

    if (type != MCA_ACTION_RELOAD && mca_json_get(action, "reload") != NULL)
        refuse(reader, action, path, "reload", "goes with type Reload; make it an action of its own");
    if (type != MCA_ACTION_RESTART && mca_json_get(action, "restart") != NULL)
        refuse(reader, action, path, "restart", "goes with type Restart; make it an action of its own");

    if ((none || type == MCA_ACTION_REBOOT) && !alone) {
        refuse(reader, action, path, "type", "must stand alone; remove it, or the other actions");
    } else if (type == MCA_ACTION_RELOAD || type == MCA_ACTION_RESTART) {
        read_service_action(reader, action, path, type, rule);
    } else if (type >= 0) {
        mca_actions_add(rule->actions, type, NULL, NULL);
    } else if (reader->status && g_strcmp0(name, "Special") == 0) {
        rule->special = TRUE;
        mca_actions_add(rule->actions, MCA_ACTION_RELOAD, MCA_CRIO_UNIT, NULL);
    } else if (reader->status && !none) {
        mca_reading_warn(reader->reading, action, NULL, "%s.type is unknown, so it counts as Reboot", path);
        mca_actions_add(rule->actions, MCA_ACTION_REBOOT, NULL, NULL);
    } else if (!none) {
        refuse(reader, action, path, "type",
               name == NULL ? "is missing; write " TYPES : "is unknown; write " TYPES);
    }
}

static void
read_rule(const Reader *reader, const json_t *item, const char *path, McaRuleKind kind, const char *subject)
{
    g_autoptr(McaRule) rule = mca_rule_new(kind, subject);
    json_t *actions = json_object_get(item, "actions");
    size_t count = json_array_size(actions);

    /* A slip of the pen must not read as "this costs nothing". */
    if (count == 0 && !reader->status)
        refuse(reader, item, path, "actions", "is missing; for no action, write [{type: None}]");
    if (count > MCA_MAX_RULE_ACTIONS)
        refuse(
            reader, item, path, "actions",
            "has more than " G_STRINGIFY(MCA_MAX_RULE_ACTIONS) " items; restart a target that groups them");
    for (size_t i = 0; i < MIN(count, MCA_MAX_RULE_ACTIONS); i++) {
        g_autofree char *at = g_strdup_printf("%s.actions[%zu]", path, i);
        read_action(reader, json_array_get(actions, i), at, count == 1, rule);
    }

    MCA_FOREACH (const McaRule, earlier, reader->rules)
        if (!reader->status && earlier->kind == kind && g_strcmp0(earlier->subject, subject) == 0)
            refuse(reader, item, path, kind == MCA_RULE_FILE ? "path" : "name",
                   "has a rule already; join the two");
    g_ptr_array_add(reader->rules, g_steal_pointer(&rule));
}

static void
read_file_rule(const Reader *reader, const json_t *item, const char *path)
{
    const char *given = mca_json_get_string(item, "path");

    if (given == NULL || given[0] != '/') {
        if (reader->status)
            mca_reading_warn(reader->reading, item, NULL, "%s.path is not absolute, so it covers no file",
                             path);
        else
            refuse(reader, item, path, "path",
                   "is not an absolute path; write one, such as /etc/chrony.conf");
        return;
    }
    if (strchr(given, '*') != NULL)
        mca_reading_warn(reader->reading, json_object_get(item, "path"), item,
                         "%s.path is no pattern, so * matches only itself; a directory covers all below it",
                         path);

    g_autofree char *rooted = g_strconcat("/.", given, NULL);
    g_autofree char *clean = g_canonicalize_filename(rooted, "/");
    read_rule(reader, item, path, MCA_RULE_FILE, clean);
}

static void
read_unit_rule(const Reader *reader, const json_t *item, const char *path)
{
    const char *name = read_unit_name(reader, item, path, "name");
    if (name != NULL)
        read_rule(reader, item, path, MCA_RULE_UNIT, name);
}

static void
read_list(const Reader *reader, const json_t *policy, const char *path, const char *key,
          void (*read_item)(const Reader *reader, const json_t *item, const char *path))
{
    json_t *list = json_object_get(policy, key);

    if (json_array_size(list) > MCA_MAX_RULES) {
        refuse(
            reader, policy, path, key,
            "has more than " G_STRINGIFY(MCA_MAX_RULES) " rules; let one for a directory stand for several");
        return;
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        g_autofree char *at = g_strdup_printf("%s.%s[%zu]", path, key, i);
        read_item(reader, json_array_get(list, i), at);
    }
}

GPtrArray *
mca_rules_read(json_t *object, const char *path, const McaReading *reading)
{
    const Reader reader = {reading, g_str_equal(path, MCA_RULES_IN_STATUS),
                           g_ptr_array_new_with_free_func((GDestroyNotify)mca_rule_free)};
    json_t *given = mca_json_get(object, path);

    if (given != NULL && !json_is_object(given) && reader.status)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, given, object,
                           "%s is no mapping; remove the status", path);
    if (!json_is_object(given))
        return reader.rules;

    g_autoptr(json_t) policy = mca_schema_filter(policy_fields, 0, given, path, reading);
    g_autofree char *at = g_strconcat(path, ".sshkey", NULL);
    read_list(&reader, policy, path, "files", read_file_rule);
    read_list(&reader, policy, path, "units", read_unit_rule);
    /* Upstream takes an sshkey with no actions for one that costs nothing. */
    if (json_object_get(policy, "sshkey") != NULL || reader.status)
        read_rule(&reader, json_object_get(policy, "sshkey"), at, MCA_RULE_SSHKEY, NULL);
    return reader.rules;
}
