#include "policy/render/provision.h"

#include "common/collections.h"
#include "common/config/contents.h"
#include "common/config/ignition.h"
#include "common/paths.h"
#include "policy/plan/reserved.h"

#define LOWER_MODE_BITS 0777

typedef struct {
    const McaConfig *config;
    json_t *spec; /* a copy of the config's, which loses what Ignition cannot do */
    McaFindings *findings;
    gboolean incomplete;
} Provision;

static void
leave_to_agent(Provision *provision, const char *field, const char *what)
{
    mca_findings_warn(
        provision->findings,
        "%s: spec.%s: Ignition cannot %s; unless the machine is installed with that, the agent's "
        "first update brings it, and reboots",
        provision->config->where, field, what);
    json_object_del(provision->spec, field);
    provision->incomplete = TRUE;
}

static gboolean
has_repeats(GStrv strings)
{
    for (; *strings != NULL; strings++)
        if (g_strv_contains((const char *const *)strings + 1, *strings))
            return TRUE;
    return FALSE;
}

static void
leave_os(Provision *provision, const char *layered_image)
{
    const McaOsSpec *os = provision->config->os;

    if (os->image != NULL || layered_image != NULL)
        leave_to_agent(provision, "osImageURL", "change the OS image");
    if (!g_str_equal(os->kernel_type, MCA_KERNEL_DEFAULT))
        leave_to_agent(provision, "kernelType", "change the kernel");
    if (os->extensions[0] != NULL)
        leave_to_agent(provision, "extensions", "add extensions");
    /* Repeats carry meaning, as in hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4. */
    if (has_repeats(os->kargs))
        leave_to_agent(provision, "kernelArguments", "give a kernel argument twice");
    if (provision->config->fips)
        mca_findings_warn(provision->findings,
                          "%s: spec.fips: neither Ignition nor the agent turns FIPS on; install the machine "
                          "with fips=1",
                          provision->config->where);
}

static void
leave_special_bits(Provision *provision)
{
    size_t i;
    json_t *directory;

    json_array_foreach (mca_json_get(provision->spec, "config.storage.directories"), i, directory) {
        json_int_t mode = json_integer_value(json_object_get(directory, "mode"));
        if (mode <= LOWER_MODE_BITS)
            continue;
        mca_findings_warn(provision->findings,
                          "%s: directory %s: Ignition sets no setuid, setgid or sticky bit, so the agent's "
                          "first update does",
                          provision->config->where, mca_json_get_string(directory, "path"));
        /* Without its sticky bit, a directory that all may write would be open until then. */
        json_object_set_new(directory, "mode", json_integer(mode & ((mode & 01000) != 0 ? 0755 : 0777)));
        provision->incomplete = TRUE;
    }
}

/* The agent replaces whatever is at the path of a file or link, and keeps what is in a directory. Ignition
 * does the first only with overwrite, and the second only without. */
static void
adapt_storage(json_t *storage)
{
    size_t i;
    json_t *entry;

    json_array_foreach (json_object_get(storage, "files"), i, entry)
        if (mca_json_get(entry, "contents.source") != NULL)
            json_object_set_new(entry, "overwrite", json_true());
    json_array_foreach (json_object_get(storage, "directories"), i, entry)
        json_object_del(entry, "overwrite");
    json_array_foreach (json_object_get(storage, "links"), i, entry) {
        json_object_set_new(entry, "overwrite", json_true());
        if (!json_is_true(json_object_get(entry, "hard")))
            continue;
        /* Ignition starts a relative target at the root. */
        g_autofree char *parent = g_path_get_dirname(mca_json_get_string(entry, "path"));
        g_autofree char *target = g_canonicalize_filename(mca_json_get_string(entry, "target"), parent);
        json_object_set_new(entry, "target", json_string(target));
    }
}

/* The agent ends each key with a line feed, and Ignition the last only if it has none. */
static void
adapt_keys(json_t *keys)
{
    size_t count = json_array_size(keys);
    const char *last = count > 0 ? json_string_value(json_array_get(keys, count - 1)) : NULL;
    if (last != NULL && (last[0] == '\0' || g_str_has_suffix(last, "\n")))
        json_array_set_new(keys, count - 1, json_sprintf("%s\n", last));
}

static json_t *
ensure_list(json_t *ignition, const char *section, const char *name)
{
    if (json_object_get(ignition, section) == NULL)
        json_object_set_new(ignition, section, json_object());
    json_t *parent = json_object_get(ignition, section);
    if (json_object_get(parent, name) == NULL)
        json_object_set_new(parent, name, json_array());
    return json_object_get(parent, name);
}

static void
add_kargs(json_t *ignition, GStrv kargs)
{
    g_auto(GStrv) own = mca_json_to_strv(mca_json_get(ignition, "kernelArguments.shouldExist"));

    for (; *kargs != NULL; kargs++)
        if (!g_strv_contains((const char *const *)own, *kargs))
            json_array_append_new(ensure_list(ignition, "kernelArguments", "shouldExist"),
                                  json_string(*kargs));
}

/* With no record, the agent would save Ignition's files as the originals, and could never remove them. With
 * one of more than was done, it would report the rest as drift instead of doing it. */
static GBytes *
make_record(const Provision *provision)
{
    if (!provision->incomplete)
        return mca_config_serialize(provision->config);

    g_autofree char *whole = g_strconcat("part-of-", provision->config->name, NULL);
    const char *name = strlen(whole) <= MCA_MAX_OBJECT_NAME_BYTES ? whole : "provisioned";
    g_autoptr(json_t) manifest =
        json_pack("{s:s, s:s, s:{s:s}, s:O}", "apiVersion", MCA_API_GROUP "/v1", "kind", "MachineConfig",
                  "metadata", "name", name, "spec", provision->spec);
    return mca_json_dump(manifest, JSON_COMPACT);
}

static void
add_record(json_t *ignition, GBytes *record)
{
    g_autofree char *source = mca_contents_pack(record);
    json_array_append_new(ensure_list(ignition, "storage", "files"),
                          json_pack("{s:s, s:i, s:b, s:{s:s, s:s}}", "path", MCA_CURRENT_CONFIG, "mode", 0600,
                                    "overwrite", TRUE, "contents", "compression", "gzip", "source", source));
}

static void
refuse_reserved(const McaEntry *entry, McaFindings *findings)
{
    for (const char *const *own = mca_reserved_paths; *own != NULL; own++) {
        if (!mca_reserved_is_hit(*own, entry->path, entry->type))
            continue;
        mca_findings_refuse(findings, MCA_ERROR_RESERVED_PATH,
                            "%s: %s is the agent's own; choose another path", entry->where, *own);
        return;
    }
}

/* Whether @entry is what a unit puts at its path: a file of @contents, or with NULL a mask. */
static gboolean
says_the_same(const McaEntry *entry, GBytes *contents)
{
    if (!mca_entry_is_roots(entry))
        return FALSE;
    if (contents == NULL)
        return entry->type == MCA_INODE_SYMLINK && g_str_equal(entry->target, "/dev/null");
    return entry->contents != NULL && g_bytes_equal(entry->contents, contents) &&
           (entry->mode == MCA_UNSET || entry->mode == 0644);
}

static void
refuse_rival(const McaEntry *entry, const McaUnit *unit, McaFindings *findings)
{
    mca_findings_refuse(findings, MCA_ERROR_PATH_CONFLICT, "%s: %s is also claimed by %s; keep one of them",
                        unit->where, entry->path, entry->where);
}

/* Ignition would write one over the other, and the agent would then refuse every plan. */
static void
refuse_rivals(const McaConfig *config, const McaUnit *unit, McaFindings *findings)
{
    g_autofree char *path = g_strconcat(MCA_UNITS_DIR "/", unit->name, NULL);
    const McaEntry *entry = mca_config_find_entry(config, path);
    GBytes *contents = unit->mask == MCA_CHOICE_YES ? NULL : unit->contents;
    gboolean writes = unit->mask == MCA_CHOICE_YES || contents != NULL;

    if (entry != NULL && (writes ? !says_the_same(entry, contents)
                                 : unit->mask == MCA_CHOICE_NO && says_the_same(entry, NULL)))
        refuse_rival(entry, unit, findings);

    MCA_FOREACH (const McaDropin, dropin, unit->dropins) {
        g_autofree char *dropin_path = g_strconcat(path, ".d/", dropin->name, NULL);
        entry = mca_config_find_entry(config, dropin_path);
        if (entry != NULL && dropin->contents != NULL && !says_the_same(entry, dropin->contents))
            refuse_rival(entry, unit, findings);
    }
}

static void
refuse_obstacles(const McaConfig *config, McaFindings *findings)
{
    if (mca_json_get_string(config->spec, "config.ignition.config.replace.source") != NULL)
        mca_findings_refuse(
            findings, MCA_ERROR_UNSUPPORTED_FIELD,
            "%s: with spec.config.ignition.config.replace, Ignition would drop the rest of the "
            "config; use merge, or remove it",
            config->where);

    MCA_FOREACH (const McaEntry, entry, config->entries)
        refuse_reserved(entry, findings);
    MCA_FOREACH (const McaUnit, unit, config->units)
        refuse_rivals(config, unit, findings);

    g_auto(GStrv) unwanted =
        mca_json_to_strv(mca_json_get(config->spec, "config.kernelArguments.shouldNotExist"));
    for (GStrv argument = config->os->kargs; *argument != NULL; argument++)
        if (g_strv_contains((const char *const *)unwanted, *argument))
            mca_findings_refuse(findings, MCA_ERROR_INVALID_CONFIG,
                                "%s: %s is in spec.kernelArguments and in "
                                "spec.config.kernelArguments.shouldNotExist; keep one",
                                config->where, *argument);
}

json_t *
mca_provision_render(const McaConfig *config, const char *layered_image, McaFindings *findings)
{
    refuse_obstacles(config, findings);
    if (!mca_findings_ok(findings))
        return NULL;

    g_autoptr(json_t) spec = json_deep_copy(config->spec);
    Provision provision = {config, spec, findings};
    leave_os(&provision, layered_image);
    leave_special_bits(&provision);
    g_autoptr(GBytes) record = make_record(&provision);

    json_t *given = json_object_get(spec, "config");
    g_autoptr(json_t) ignition = given != NULL ? json_incref(given) : json_pack("{s:{}}", "ignition");
    size_t i;
    json_t *user;
    adapt_storage(json_object_get(ignition, "storage"));
    json_array_foreach (mca_json_get(ignition, "passwd.users"), i, user)
        adapt_keys(json_object_get(user, "sshAuthorizedKeys"));
    if (json_object_get(spec, "kernelArguments") != NULL)
        add_kargs(ignition, config->os->kargs);
    add_record(ignition, record);

    return mca_ignition_lower(ignition, config->where, findings) ? g_steal_pointer(&ignition) : NULL;
}
