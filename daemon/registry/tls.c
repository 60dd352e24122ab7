#include "daemon/registry/tls.h"

#include "common/collections.h"
#include "common/error.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#define MAX_ANCHOR_DEPTH 3 /* of subdirectories */

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)

static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
};

static const char *const per_registry_directories[] = {
    "/root/.config/containers/certs.d",
    "/etc/containers/certs.d",
    "/etc/docker/certs.d",
};

typedef struct {
    McaTree *host;
    McaRegistryTls *tls;
    GString *extra; /* the host's authorities */
} Reader;

static gboolean
append_certificate(GString *pem, X509 *given)
{
    g_autoptr(X509) certificate = given;
    g_autoptr(BIO) output = BIO_new(BIO_s_mem());
    if (certificate == NULL || !PEM_write_bio_X509(output, certificate))
        return FALSE;
    char *text;
    long length = BIO_get_mem_data(output, &text);
    g_string_append_len(pem, text, length);
    return TRUE;
}

/* Each certificate is written anew, because libcurl refuses a whole bundle for one that is damaged. */
static void
add_authorities(const Reader *reader, const char *path, GBytes *contents)
{
    gsize size, before = reader->extra->len;
    const guchar *data = g_bytes_get_data(contents, &size);
    if (size == 0)
        return;

    g_autoptr(BIO) input = BIO_new_mem_buf(data, (int)size);
    /* Each call reads on to the end of a block, whether that is sound or not. */
    while (input != NULL && !BIO_eof(input))
        append_certificate(reader->extra, PEM_read_bio_X509_AUX(input, NULL, NULL, ""));
    if (reader->extra->len == before && !append_certificate(reader->extra, d2i_X509(NULL, &data, (long)size)))
        mca_string_set(&reader->tls->skipped, path);
    ERR_clear_error();
}

/* Takes the files whose names end in @suffix, down to @depth subdirectories. */
static gboolean
add_directory(const Reader *reader, const char *directory, const char *suffix, guint depth, GError **error)
{
    g_autoptr(GPtrArray) names = mca_tree_list_following(reader->host, directory, error);
    if (names == NULL)
        return FALSE;

    MCA_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        McaLookup wanted = g_str_has_suffix(name, suffix) ? MCA_LOOKUP_CONTENTS : MCA_LOOKUP_METADATA;
        g_autoptr(McaInode) inode = mca_tree_follow(reader->host, path, wanted, error);
        if (inode == NULL)
            return FALSE;
        if (wanted == MCA_LOOKUP_CONTENTS && inode->contents != NULL)
            add_authorities(reader, path, inode->contents);
        if (inode->type == MCA_INODE_DIRECTORY && depth > 0 &&
            !add_directory(reader, path, suffix, depth - 1, error))
            return FALSE;
    }
    return TRUE;
}

static GBytes *
read_half(const Reader *reader, const char *stem, const char *suffix, GError **error)
{
    g_autofree char *path = g_strconcat(stem, suffix, NULL);
    g_autoptr(McaInode) file = mca_tree_follow(reader->host, path, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return NULL;
    if (file->contents == NULL || g_bytes_get_size(file->contents) == 0)
        return mca_null(
            mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                     "%s is missing or empty; a client certificate needs both NAME.cert and NAME.key, "
                     "and a CA is called NAME.crt",
                     path));
    return g_bytes_ref(file->contents);
}

/* libcurl can offer only one, so the first is taken. */
static gboolean
read_client_certificate(const Reader *reader, const char *directory, const GPtrArray *names, GError **error)
{
    MCA_FOREACH (const char, name, names) {
        if (!g_str_has_suffix(name, ".cert") && !g_str_has_suffix(name, ".key"))
            continue;
        g_autofree char *stem = g_build_filename(directory, name, NULL);
        *strrchr(stem, '.') = '\0';
        return (reader->tls->certificate = read_half(reader, stem, ".cert", error)) != NULL &&
               (reader->tls->key = read_half(reader, stem, ".key", error)) != NULL;
    }
    return TRUE;
}

static gboolean
add_registry_directory(const Reader *reader, const char *registry, GError **error)
{
    for (gsize i = 0; i < G_N_ELEMENTS(per_registry_directories); i++) {
        g_autofree char *directory = g_build_filename(per_registry_directories[i], registry, NULL);
        /* Another user's dry run cannot look into root's home. */
        g_autoptr(GPtrArray) names = mca_tree_list_following(reader->host, directory, NULL);
        if (names != NULL && names->len > 0)
            return add_directory(reader, directory, ".crt", 0, error) &&
                   read_client_certificate(reader, directory, names, error);
    }
    return TRUE;
}

static char *
read_system_roots(void)
{
    const char *chosen = g_getenv("SSL_CERT_FILE");
    char *roots = NULL;
    if (chosen != NULL)
        g_file_get_contents(chosen, &roots, NULL, NULL);
    for (gsize i = 0; roots == NULL && i < G_N_ELEMENTS(bundles); i++)
        g_file_get_contents(bundles[i], &roots, NULL, NULL);
    return roots != NULL ? roots : g_strdup("");
}

/* It differs from the system's under --root, and when the config replaces it. */
static void
add_host_bundle(const Reader *reader, const char *system_roots)
{
    for (gsize i = 0; i < G_N_ELEMENTS(bundles); i++) {
        g_autoptr(McaInode) file = mca_tree_follow(reader->host, bundles[i], MCA_LOOKUP_CONTENTS, NULL);
        if (file == NULL || file->contents == NULL)
            continue;
        g_autoptr(GBytes) known = g_bytes_new_static(system_roots, strlen(system_roots));
        if (!g_bytes_equal(file->contents, known))
            add_authorities(reader, bundles[i], file->contents);
        return;
    }
}

McaRegistryTls *
mca_registry_tls_read(McaTree *host, const char *registry, GError **error)
{
    g_autoptr(McaRegistryTls) tls = g_new0(McaRegistryTls, 1);
    g_autoptr(GString) authorities = g_string_new(NULL);
    g_autofree char *system_roots = read_system_roots();
    const Reader reader = {host, tls, authorities};

    add_host_bundle(&reader, system_roots);
    if (!add_directory(&reader, "/etc/pki/ca-trust/source/anchors", "", 0, error) ||
        !add_directory(&reader, "/usr/local/share/ca-certificates", ".crt", MAX_ANCHOR_DEPTH, error) ||
        !add_registry_directory(&reader, registry, error))
        return NULL;

    if (g_string_append(authorities, system_roots)->len > 0)
        tls->authorities = g_string_free_to_bytes(g_steal_pointer(&authorities));
    return g_steal_pointer(&tls);
}

void
mca_registry_tls_free(McaRegistryTls *tls)
{
    g_clear_pointer(&tls->authorities, g_bytes_unref);
    g_free(tls->skipped);
    g_clear_pointer(&tls->certificate, g_bytes_unref);
    g_clear_pointer(&tls->key, g_bytes_unref);
    g_free(tls);
}
