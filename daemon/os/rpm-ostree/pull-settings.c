#include "daemon/os/rpm-ostree/pull-settings.h"

#include "common/collections.h"
#include "common/document/json.h"
#include "common/error.h"
#include "common/image/trust-policy.h"
#include "common/limits.h"
#include "daemon/registry/endpoint.h"
#include "daemon/registry/tls.h"

#include <string.h>
#include <unistd.h>

#define MAX_ENTRIES 4096
#define MAX_BYTES (32 * MCA_MIB)
#define NO_REGISTRY "-" /* so that no registry's own CA is trusted for all */
#define CERTIFICATES MCA_PULL_DIRECTORY "/certs.d"

/* The unit may have a proxy from the booted /etc, which the new config drops. */
#define NO_PROXIES                                                                                           \
    "HTTP_PROXY=\nHTTPS_PROXY=\nALL_PROXY=\nNO_PROXY=\nhttp_proxy=\nhttps_proxy=\nall_proxy=\nno_proxy=\n"

typedef struct {
    McaTree *host;
    GHashTable *entries;
    gsize bytes;
    guint keys;
} Gatherer;

/* @contents is NULL for a directory. */
static gboolean
put(Gatherer *gatherer, const char *path, GBytes *contents, const McaInode *like, GError **error)
{
    gatherer->bytes += contents != NULL ? g_bytes_get_size(contents) : 0;
    if (gatherer->bytes > MAX_BYTES || g_hash_table_size(gatherer->entries) >= MAX_ENTRIES)
        return mca_fail(error, MCA_ERROR_HOST, "with %s they are above %d files or %zu MiB; remove some",
                        path, MAX_ENTRIES, MAX_BYTES / MCA_MIB);

    guint32 mode = like->mode & 0777;
    g_hash_table_insert(gatherer->entries, g_strdup(path),
                        contents != NULL ? mca_inode_new_file(contents, mode, like->uid, like->gid)
                                         : mca_inode_new(MCA_INODE_DIRECTORY, mode, like->uid, like->gid));
    return TRUE;
}

static gboolean
put_own(Gatherer *gatherer, const char *path, GBytes *contents, guint32 mode, GError **error)
{
    return put(gatherer, path, contents, &(McaInode){.mode = mode, .uid = geteuid(), .gid = getegid()},
               error);
}

/* Symlinks are followed, since their targets may be new too. What is at @to already stays. */
static gboolean
copy(Gatherer *gatherer, const char *from, const char *to, guint depth, GError **error)
{
    if (g_hash_table_contains(gatherer->entries, to))
        return TRUE;
    g_autoptr(McaInode) inode = mca_tree_follow(gatherer->host, from, MCA_LOOKUP_CONTENTS, error);
    if (inode == NULL)
        return FALSE;
    if (inode->type != MCA_INODE_DIRECTORY || depth == 0)
        return inode->contents == NULL || put(gatherer, to, inode->contents, inode, error);

    g_autoptr(GPtrArray) names = mca_tree_list_following(gatherer->host, from, error);
    if (names == NULL || !put(gatherer, to, NULL, inode, error))
        return FALSE;
    MCA_FOREACH (const char, name, names) {
        g_autofree char *source = g_build_filename(from, name, NULL);
        g_autofree char *target = g_build_filename(to, name, NULL);
        if (!copy(gatherer, source, target, depth - 1, error))
            return FALSE;
    }
    return TRUE;
}

/* Of the directories that a registry has, the first counts. */
static gboolean
add_certificates(Gatherer *gatherer, const char *directory, GError **error)
{
    g_autoptr(GPtrArray) registries = mca_tree_list_following(gatherer->host, directory, error);
    if (registries == NULL)
        return FALSE;
    MCA_FOREACH (const char, registry, registries) {
        g_autofree char *source = g_build_filename(directory, registry, NULL);
        g_autofree char *target = g_build_filename(CERTIFICATES, registry, NULL);
        if (!copy(gatherer, source, target, 1, error))
            return FALSE;
    }
    return TRUE;
}

/* A bind mount for each key would need a mount point in the booted /etc. Every field whose name ends
 * in Path or Paths names files. */
static gboolean
move_keys(Gatherer *gatherer, json_t *value, gboolean is_path, GError **error)
{
    if (is_path && json_is_string(value)) {
        g_autofree char *source = g_canonicalize_filename(json_string_value(value), "/");
        g_autofree char *target = g_strdup_printf(MCA_PULL_EXTRAS "/key-%u", gatherer->keys++);
        if (!copy(gatherer, source, target, 0, error))
            return FALSE;
        if (g_hash_table_contains(gatherer->entries, target))
            json_string_set(value, target);
        return TRUE;
    }

    size_t index;
    const char *field;
    json_t *member;
    json_array_foreach (value, index, member)
        if (!move_keys(gatherer, member, is_path, error))
            return FALSE;
    json_object_foreach (value, field, member)
        if (!move_keys(gatherer, member, g_str_has_suffix(field, "Path") || g_str_has_suffix(field, "Paths"),
                       error))
            return FALSE;
    return TRUE;
}

static gboolean
add_policy(Gatherer *gatherer, GError **error)
{
    g_autoptr(McaInode) file =
        mca_tree_follow(gatherer->host, MCA_TRUST_POLICY_FILE, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL || file->contents == NULL)
        return file != NULL;

    g_autoptr(json_t) policy = mca_json_load(file->contents, NULL);
    if (policy != NULL && !move_keys(gatherer, policy, FALSE, error))
        return FALSE;
    g_autoptr(GBytes) text = gatherer->keys > 0 ? mca_json_dump(policy, 0) : g_bytes_ref(file->contents);
    return put(gatherer, MCA_TRUST_POLICY_FILE, text, file, error);
}

static gboolean
add_authorities(Gatherer *gatherer, GError **error)
{
    g_autoptr(McaRegistryTls) tls = mca_registry_tls_read(gatherer->host, NO_REGISTRY, error);
    g_autoptr(GBytes) none = g_bytes_new_static("", 0);
    return tls != NULL && put_own(gatherer, MCA_PULL_AUTHORITIES,
                                  tls->authorities != NULL ? tls->authorities : none, 0644, error);
}

static gboolean
add_proxy(Gatherer *gatherer, GError **error)
{
    g_autofree char *given = mca_endpoints_read_proxy_file(gatherer->host, error);
    if (given == NULL)
        return FALSE;
    char *text = g_strconcat(NO_PROXIES, given, NULL);
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text));
    return put_own(gatherer, MCA_PULL_PROXY, bytes, 0600, error);
}

GHashTable *
mca_pull_settings_gather(McaTree *host, GError **error)
{
    static const char *const directories[] = {MCA_PULL_DIRECTORY, MCA_PULL_EXTRAS, CERTIFICATES};
    static const char *const copied[] = {MCA_PULL_DIRECTORY "/registries.conf",
                                         MCA_PULL_DIRECTORY "/registries.conf.d",
                                         MCA_PULL_DIRECTORY "/registries.d"};
    g_autoptr(GHashTable) entries =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)mca_inode_unref);
    Gatherer gatherer = {.host = host, .entries = entries};

    for (gsize i = 0; i < G_N_ELEMENTS(directories); i++)
        if (!put_own(&gatherer, directories[i], NULL, 0755, error))
            return NULL;
    for (gsize i = 0; i < G_N_ELEMENTS(copied); i++)
        if (!copy(&gatherer, copied[i], copied[i], 1, error))
            return NULL;
    if (!add_certificates(&gatherer, CERTIFICATES, error) ||
        !add_certificates(&gatherer, "/etc/docker/certs.d", error) || !add_policy(&gatherer, error) ||
        !add_authorities(&gatherer, error) || !add_proxy(&gatherer, error))
        return NULL;
    return g_steal_pointer(&entries);
}

gboolean
mca_pull_settings_differ(GHashTable *a, GHashTable *b, const char *path)
{
    if (path != NULL) {
        const McaInode *first = g_hash_table_lookup(a, path);
        const McaInode *second = g_hash_table_lookup(b, path);
        return first != NULL && second != NULL ? !mca_inode_equal(first, second) : first != second;
    }

    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(a);
    MCA_FOREACH (const char, each, paths)
        if (mca_pull_settings_differ(a, b, each))
            return TRUE;
    return g_hash_table_size(a) != g_hash_table_size(b);
}
