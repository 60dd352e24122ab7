#include "daemon/cli/once-from.h"

#include "common/document/document.h"
#include "common/update/ledger.h"
#include "daemon/kube/api.h"
#include "daemon/registry/http.h"
#include "policy/plan/installed.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* A config server answers in the version that is asked for. */
#define ACCEPT "application/vnd.coreos.ignition+json;version=3.2.0, */*;q=0.1"

static gboolean
is_url(const char *place)
{
    return g_str_has_prefix(place, "http://") || g_str_has_prefix(place, "https://");
}

static GBytes *
fetch(McaHost *host, const char *url, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    if (uri == NULL || g_uri_get_host(uri) == NULL || g_uri_get_host(uri)[0] == '\0')
        return mca_null(mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "not a URL; correct it"));

    McaRegistryTls *tls = mca_registry_tls_read(&host->disk->tree, g_uri_get_host(uri), error);
    g_auto(GStrv) environment = g_get_environ();
    /* Only for plain HTTP, since it would also accept any certificate. */
    gboolean insecure = g_str_has_prefix(url, "http://");
    g_autoptr(McaHttp) http =
        tls != NULL
            ? mca_http_new(tls, mca_proxies_new("", (const char *const *)environment), insecure, error)
            : NULL;
    g_autoptr(McaHttpReply) reply =
        http != NULL ? mca_http_send(http, &(McaHttpRequest){url, ACCEPT}, error) : NULL;
    if (reply == NULL)
        return NULL;
    if (mca_http_reply_status(reply) != MCA_HTTP_OK)
        return mca_null(mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "the server answers %u; check the URL",
                                 mca_http_reply_status(reply)));
    return mca_http_reply_read_all(reply, MCA_MAX_MANIFEST_BYTES, error);
}

static GBytes *
read_file(const char *path, GError **error)
{
    g_auto(McaFd) fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    GBytes *bytes = fd >= 0 ? mca_fd_read_all(fd, MCA_MAX_MANIFEST_BYTES) : NULL;

    if (bytes == NULL)
        mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "%s: %s; name an Ignition config or a MachineConfig",
                 path, g_strerror(errno));
    return bytes;
}

/* Upstream deletes that file after writing it. For us that would be drift, so it is not written. */
static gboolean
drop_first_boot_file(json_t *ignition)
{
    json_t *files = mca_json_get(ignition, "storage.files");
    size_t i;
    json_t *file;

    json_array_foreach (files, i, file)
        if (g_strcmp0(mca_json_get_string(file, "path"), MCA_FIRST_BOOT_FILE) == 0)
            return json_array_remove(files, i) == 0;
    return FALSE;
}

static gboolean
become_standard_input(GBytes *bytes, GError **error)
{
    g_auto(McaFd) fd = memfd_create("once-from", 0);

    if (fd < 0 || !mca_fd_write_all(fd, bytes) || lseek(fd, 0, SEEK_SET) < 0 || dup2(fd, STDIN_FILENO) < 0)
        return mca_fail_errno(error, "keeping the config of --once-from");
    if (fd == STDIN_FILENO)
        mca_fd_steal(&fd);
    return TRUE;
}

/* Whether the config at @record is the agent's own work, on a host that no config server has installed. The
 * install copy that an earlier --once-from wrote is in the ledger. */
static gboolean
is_own_config(McaTree *tree, const char *record)
{
    g_autoptr(McaInode) file = mca_tree_follow(tree, MCA_LEDGER, MCA_LOOKUP_CONTENTS, NULL);
    if (file == NULL || file->contents == NULL)
        return FALSE;

    /* The planner refuses a damaged one, and names the cure. */
    g_autoptr(McaLedger) ledger = mca_ledger_parse(file->contents, NULL);
    if (ledger == NULL)
        return TRUE;

    g_autoptr(McaConfig) current = mca_installed_read(tree, record, NULL);
    return (current == NULL || g_strcmp0(current->name, ledger->config) == 0) &&
           (!mca_installed_has(tree, MCA_INSTALL_COPY) ||
            g_hash_table_contains(ledger->records, MCA_INSTALL_COPY));
}

/* Upstream adds to what a host has, so whoever asks for this does not expect that to go. */
static gboolean
check_nothing_is_lost(McaTree *tree, GError **error)
{
    const char *current = mca_installed_locate_current(tree);
    const char *record = mca_installed_has(tree, current) ? current : MCA_LEDGER;

    return !mca_installed_has(tree, record) || is_own_config(tree, current) ||
           mca_fail(error, MCA_ERROR_SOURCE_CONFLICT,
                    "the host has the config in %s, and all of it that --once-from lacks would be removed; "
                    "make the change in the cluster, or pass --force",
                    record);
}

gboolean
mca_once_from_translate(McaHost *host, const char *place, gboolean force, GStrvBuilder *words, GError **error)
{
    if (!force && !check_nothing_is_lost(&host->disk->tree, error))
        return FALSE;

    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) bytes = is_url(place) ? fetch(host, place, &cause) : read_file(place, &cause);
    if (bytes == NULL)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "--once-from: %s", cause->message);

    /* What does not parse is for --from to refuse. */
    g_autoptr(json_t) documents = mca_document_parse(bytes, "", NULL, NULL);
    json_t *document = json_array_size(documents) == 1 ? json_array_get(documents, 0) : NULL;
    g_autoptr(GBytes) edited = drop_first_boot_file(document) ? mca_json_dump(document, JSON_COMPACT) : NULL;
    gboolean piped = edited != NULL || is_url(place) || !g_file_test(place, G_FILE_TEST_IS_REGULAR);
    if (piped && !become_standard_input(edited != NULL ? edited : bytes, error))
        return FALSE;

    /* Upstream applies a MachineConfig whatever its role. */
    const char *role =
        json_string_value(json_object_get(mca_json_get(document, "metadata.labels"), MCA_API_GROUP "/role"));
    const char *const options[] = {
        "--once", "--apply", "--yes", "--from", piped ? "-" : place, role != NULL ? "--pool" : NULL,
        role,     NULL};
    for (const char *const *option = options; *option != NULL; option++)
        g_strv_builder_add(words, *option);
    return TRUE;
}
