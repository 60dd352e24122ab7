#include "policy/node/certificates.h"

#include "common/collections.h"
#include "common/digest.h"
#include "common/host/overlay.h"
#include "common/text.h"
#include "common/update/ledger.h"

#include <sys/stat.h>

#define REGISTRIES_DIR "/etc/docker/certs.d"
#define USUAL_NAME "ca.crt"
/* Clients trust every *.crt of a registry's directory. */
#define SECOND_NAME "cluster-ca.crt"
#define RECORD_FORMAT 1

typedef struct {
    const McaFacts *facts;
    McaFindings *findings;
    McaTree *result;
    const McaLedger *ledger; /* or NULL */
    json_t *known;           /* the path of each registry's CA that we wrote, to the set of its hashes */
    json_t *written;         /* the same, once the steps are done */
} Draft;

static McaInode *
look_up(const Draft *draft, McaTree *tree, const char *path)
{
    g_autoptr(GError) error = NULL;
    McaInode *inode = mca_tree_lookup(tree, path, MCA_LOOKUP_CONTENTS, &error);
    if (inode == NULL)
        mca_findings_add_error(draft->findings, error);
    return inode;
}

static char *
resolve(const Draft *draft, const char *path)
{
    g_autoptr(GError) error = NULL;
    char *resolved = mca_tree_resolve(draft->facts->tree, path, MCA_RESOLVE_PARENTS, &error);
    if (resolved == NULL)
        mca_findings_add_error(draft->findings, error);
    return resolved;
}

static void
make_parents(const Draft *draft, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autoptr(McaInode) found = look_up(draft, draft->result, parent);
    if (found == NULL || found->type != MCA_INODE_ABSENT)
        return;

    g_autoptr(McaInode) directory =
        mca_inode_new(MCA_INODE_DIRECTORY, 0755, draft->facts->root_uid, draft->facts->root_gid);
    make_parents(draft, parent);
    mca_overlay_set(draft->result, parent, directory);
}

/* A file that is there keeps its owner, and its mode unless that shows a secret to everyone. */
static void
put(const Draft *draft, const char *spelling, GBytes *contents, guint32 mode)
{
    g_autofree char *path = resolve(draft, spelling);
    g_autoptr(McaInode) found = path != NULL ? look_up(draft, draft->result, path) : NULL;
    if (found == NULL)
        return;
    if (found->type == MCA_INODE_DIRECTORY || found->type == MCA_INODE_SPECIAL) {
        mca_findings_refuse(draft->findings, MCA_ERROR_PATH_CONFLICT, "%s is %s; move it away", path,
                            mca_inode_describe(found));
        return;
    }

    gboolean exposed = (found->mode & ~mode & S_IROTH) != 0;
    g_autoptr(McaInode) file =
        found->type == MCA_INODE_FILE
            ? mca_inode_new_file(contents, exposed ? mode : found->mode, found->uid, found->gid)
            : mca_inode_new_file(contents, mode, draft->facts->root_uid, draft->facts->root_gid);
    make_parents(draft, path);
    mca_overlay_set(draft->result, path, file);
}

static void
put_lines(const Draft *draft, const char *path, GBytes *contents, guint32 mode)
{
    gsize size = 0;
    const char *data = contents != NULL ? g_bytes_get_data(contents, &size) : NULL;
    GString *text = g_string_new_len(data, (gssize)size);

    if (size == 0 || data[size - 1] != '\n')
        g_string_append_c(text, '\n');
    g_autoptr(GBytes) lines = g_string_free_to_bytes(text);
    put(draft, path, lines, mode);
}

static gboolean
is_a_configs(const Draft *draft, const char *path)
{
    return draft->ledger != NULL && g_hash_table_contains(draft->ledger->records, path);
}

static gboolean
is_ours(const Draft *draft, const char *path, const McaInode *found)
{
    g_autofree char *hash =
        found->type == MCA_INODE_FILE ? mca_digest_bytes("sha256", found->contents) : NULL;
    return hash != NULL && !is_a_configs(draft, path) &&
           json_object_get(json_object_get(draft->known, path), hash) != NULL;
}

/* One that has these very bytes is taken over, as from machine-config-daemon. */
static gboolean
put_if_free(const Draft *draft, const char *directory, const char *name, GBytes *pem)
{
    g_autofree char *spelling = g_build_filename(directory, name, NULL);
    g_autofree char *path = resolve(draft, spelling);
    g_autoptr(McaInode) found = path != NULL ? look_up(draft, draft->facts->tree, path) : NULL;
    if (found == NULL || is_a_configs(draft, path))
        return FALSE;
    if (found->type != MCA_INODE_ABSENT && !is_ours(draft, path, found) &&
        (found->type != MCA_INODE_FILE || !g_bytes_equal(found->contents, pem)))
        return FALSE;

    g_autofree char *hash = mca_digest_bytes("sha256", pem);
    json_object_set_new(draft->written, path, json_pack("{s:b}", hash, TRUE));
    put(draft, path, pem, 0644);
    return TRUE;
}

static void
put_registry(const Draft *draft, const char *name, GBytes *pem)
{
    g_autoptr(GString) host = g_string_new(name);
    g_string_replace(host, "..", ":", 0);
    if (!g_ascii_isalnum(name[0]) || host->len > MCA_MAX_NAME_BYTES ||
        host->str[strspn(host->str, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:")] != '\0') {
        mca_findings_refuse(draft->findings, MCA_ERROR_INVALID_MANIFEST,
                            "ControllerConfig: the registry bundle's file \"%s\" is not HOST or HOST..PORT; "
                            "correct that key in the ConfigMap that it comes from",
                            name);
        return;
    }

    g_autofree char *directory = g_build_filename(REGISTRIES_DIR, host->str, NULL);
    if (!put_if_free(draft, directory, USUAL_NAME, pem) && !put_if_free(draft, directory, SECOND_NAME, pem))
        mca_findings_refuse(draft->findings, MCA_ERROR_PATH_CONFLICT,
                            "%s has room for the cluster's CA neither as " USUAL_NAME " nor as " SECOND_NAME
                            "; move one of them away",
                            directory);
}

static void
remove_if_ours(const Draft *draft, const char *path)
{
    g_autoptr(McaInode) absent = mca_inode_new_absent();
    g_autoptr(McaInode) found = mca_path_is_clean(path) ? look_up(draft, draft->facts->tree, path) : NULL;
    if (found == NULL || !is_ours(draft, path, found))
        return;
    mca_overlay_set(draft->result, path, absent);

    g_autofree char *directory = g_path_get_dirname(path);
    g_autoptr(GPtrArray) names = mca_tree_list(draft->result, directory, NULL);
    if (names != NULL && names->len == 0 && !is_a_configs(draft, directory))
        mca_overlay_set(draft->result, directory, absent);
}

static void
put_files(const Draft *draft, const McaCertificates *wanted)
{
    /* With none, the kubelet would not start. */
    if (wanted->kubelet_ca != NULL && g_bytes_get_size(wanted->kubelet_ca) > 0)
        put_lines(draft, MCA_KUBELET_CA, wanted->kubelet_ca, 0644);
    put_lines(draft, MCA_CLOUD_CA, wanted->cloud_ca, 0644);
    put_lines(draft, MCA_INTERNAL_PULL_SECRET, wanted->pull_secret, 0600);

    g_autoptr(GPtrArray) names =
        wanted->registries != NULL ? mca_table_sorted_keys(wanted->registries) : g_ptr_array_new();
    MCA_FOREACH (const char, name, names)
        put_registry(draft, name, g_hash_table_lookup(wanted->registries, name));

    const char *path;
    json_t *hashes;
    json_object_foreach (draft->known, path, hashes) {
        /* Ours is its saved original, and comes back when the config's entry goes. */
        if (is_a_configs(draft, path))
            json_object_set(draft->written, path, hashes);
        else if (json_object_get(draft->written, path) == NULL)
            remove_if_ours(draft, path);
    }
}

static McaSteps *
compare(const Draft *draft)
{
    McaSteps *steps = mca_steps_new();
    g_autoptr(GPtrArray) paths = mca_overlay_get_paths(draft->result);

    MCA_FOREACH (const char, path, paths) {
        g_autoptr(McaInode) before = look_up(draft, draft->facts->tree, path);
        g_autoptr(McaInode) after = look_up(draft, draft->result, path);
        if (before != NULL && after != NULL && !mca_inode_equal(before, after))
            mca_steps_add_path(steps, path, before, after);
    }
    return steps;
}

static McaSteps *
plan_record(const Draft *draft, json_t *files)
{
    g_autoptr(McaTree) result = mca_overlay_new(draft->facts->tree);
    g_autoptr(json_t) record = json_pack("{s:i, s:O}", "format", RECORD_FORMAT, "registries", files);
    g_autoptr(GBytes) bytes = mca_json_dump(record, JSON_COMPACT | JSON_SORT_KEYS);
    const Draft alone = {draft->facts, draft->findings, result};

    put(&alone, MCA_CERTIFICATES_RECORD, bytes, 0644);
    return compare(&alone);
}

static GBytes *
read_file(McaTree *tree, const char *path)
{
    g_autoptr(McaInode) file = mca_tree_follow(tree, path, MCA_LOOKUP_CONTENTS, NULL);
    return file != NULL && file->contents != NULL ? g_bytes_ref(file->contents) : NULL;
}

/* A record that cannot be read costs only the removal of CAs that were withdrawn meanwhile. */
static json_t *
read_known(McaTree *tree)
{
    g_autoptr(GBytes) bytes = read_file(tree, MCA_CERTIFICATES_RECORD);
    g_autoptr(json_t) record = bytes != NULL ? mca_json_load(bytes, NULL) : NULL;
    json_t *known = mca_json_get(record, "registries");

    return json_integer_value(mca_json_get(record, "format")) == RECORD_FORMAT && json_is_object(known)
               ? json_incref(known)
               : json_object();
}

McaSteps *
mca_certificates_plan(const McaCertificates *wanted, const McaFacts *facts, McaFindings *findings)
{
    g_autoptr(GBytes) ledger_bytes = read_file(facts->tree, MCA_LEDGER);
    g_autoptr(McaLedger) ledger = ledger_bytes != NULL ? mca_ledger_parse(ledger_bytes, NULL) : NULL;
    g_autoptr(McaTree) result = mca_overlay_new(facts->tree);
    g_autoptr(json_t) known = read_known(facts->tree);
    g_autoptr(json_t) written = json_object();
    const Draft draft = {facts, findings, result, ledger, known, written};

    put_files(&draft, wanted);
    g_autoptr(McaSteps) files = compare(&draft);
    if (files->paths->len == 0)
        return plan_record(&draft, written);

    /* The record goes first, and owns up to both the old files and the new. */
    g_autoptr(json_t) both = json_deep_copy(known);
    json_object_update_recursive(both, written);
    g_autoptr(McaSteps) record = plan_record(&draft, both);
    return record->paths->len > 0 ? g_steal_pointer(&record) : g_steal_pointer(&files);
}
