/* What an image holds, and what says where it comes from and whether to trust it. */
#include "common/host/elf-file.h"
#include "common/image/attachments.h"
#include "common/image/credentials.h"
#include "common/image/proxy.h"
#include "common/image/registries.h"
#include "common/image/signature.h"
#include "common/image/trust-policy.h"
#include "common/text.h"
#include "daemon/os/layer.h"
#include "daemon/registry/auth.h"
#include "policy/disruption/registries-change.h"
#include "policy/render/release.h"
#include "policy/startup/loader.h"
#include "tests/fuzz/stage.h"
#include "tests/fuzz/targets.h"

#define IMAGE "registry.example/os/base:1"
#define MACHINE "x86_64"
#define LAYOUT "/layout"

static gboolean
run_image_ref(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_free(mca_image_ref_from_ostree(text));
    g_free(mca_image_scope_normalise(text));
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(text, NULL);
    if (ref == NULL)
        return FALSE;

    g_autofree char *normal = mca_image_ref_to_string(ref);
    g_assert_true(mca_image_ref_same(text, normal));
    g_ptr_array_unref(mca_image_ref_list_scopes(ref));
    return TRUE;
}

static gboolean
run_registries(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_autoptr(McaRegistries) registries = mca_registries_parse(text, NULL);
    if (registries == NULL)
        return FALSE;

    const McaRegistry *registry = mca_registries_match(registries, IMAGE);
    if (registry != NULL)
        g_free(mca_registry_rewrite(registry, registry->location, IMAGE));
    g_assert_true(mca_registries_change_is_safe(text, text));
    mca_registries_change_is_safe(NULL, text);
    return TRUE;
}

static gboolean
run_oci(GBytes *input)
{
    g_autoptr(McaOciManifest) manifest = mca_oci_manifest_parse(input, MACHINE, NULL);
    g_autoptr(McaOciConfig) config = mca_oci_config_parse(input, MACHINE, NULL);
    g_autoptr(McaOciBlob) entry = NULL;
    g_autofree char *offered = NULL;

    mca_oci_layout_find(input, "1", &entry, &offered, NULL);
    if (config != NULL)
        json_decref(mca_release_classify(config->labels));
    return manifest != NULL || config != NULL;
}

static gboolean
run_challenge(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_autoptr(GHashTable) parameters = mca_auth_parse_challenge(text, "Bearer");
    return parameters != NULL;
}

static gboolean
run_credentials(GBytes *input)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(IMAGE, NULL);
    g_autoptr(McaCredentials) credentials = mca_credentials_new();

    mca_credentials_add_file(credentials, "auth.json", input);
    g_free(mca_credentials_explain(credentials, ref));
    g_bytes_unref(mca_credentials_dump(credentials));
    g_autoptr(GPtrArray) found = mca_credentials_find(credentials, ref);
    return found->len > 0;
}

static gboolean
run_trust_policy(GBytes *input)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(IMAGE, NULL);
    g_autoptr(McaTrustPolicy) policy = mca_trust_policy_parse(input, NULL);
    g_autofree char *place = NULL;

    if (policy != NULL)
        g_assert_cmpuint(mca_trust_policy_select(policy, ref, &place)->len, >, 0);
    return policy != NULL;
}

static gboolean
run_attachments(GBytes *input)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(IMAGE, NULL);
    g_autoptr(McaTree) host = mca_fuzz_tree_new(MCA_ATTACHMENTS_DIRECTORY "/a.yaml", input);
    return mca_attachments_check_enabled(host, ref, NULL);
}

/* A payload, a manifest that lists signatures, or our cache of them. */
static gboolean
run_signature(GBytes *input)
{
    g_autoptr(McaSignedClaim) claim = mca_signed_claim_parse(input);
    g_autoptr(GPtrArray) signatures = mca_signatures_load(input);

    g_bytes_unref(mca_signatures_dump(signatures));
    mca_signatures_add_listed(signatures, input, NULL);
    return claim != NULL || signatures->len > 0;
}

static gboolean
run_proxy(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_autoptr(McaProxies) proxies = mca_proxies_new(text, (const char *const[]){NULL});

    mca_proxies_choose(proxies, "http", "192.0.2.1", 80);
    mca_proxies_choose(proxies, "https", "2001:db8::1", 443);
    return mca_proxies_choose(proxies, "https", "registry.example", 443) != NULL;
}

static gboolean
run_elf(GBytes *input)
{
    g_autoptr(McaElf) elf = mca_elf_parse(input);
    g_autoptr(McaTree) tree = mca_fuzz_tree_new("/usr/bin/a", input);
    G_GNUC_UNUSED g_autoptr(GPtrArray) faults = mca_loader_list_faults(tree, "/usr/bin/a", MACHINE, NULL);
    return elf != NULL;
}

static gboolean
run_image_stream(GBytes *input)
{
    g_autoptr(json_t) summary = mca_release_summarize(input, NULL);
    return summary != NULL;
}

/* Twice, so that the layer also meets a tree that is not empty. */
static gboolean
import_and_apply(McaDownload *download)
{
    g_autoptr(McaStore) store = mca_store_new_temporary(NULL, NULL);
    g_autofree char *commit = mca_layer_import(store, download, NULL);
    g_autoptr(OstreeMutableTree) root = mca_store_new_tree(store, NULL);
    return commit != NULL && mca_layer_apply(store, commit, root, NULL) &&
           mca_layer_apply(store, commit, root, NULL);
}

static gboolean
run_layer(GBytes *input)
{
    g_autofree char *digest = mca_oci_digest_of(input);
    g_autofree char *path = g_strconcat(LAYOUT "/blobs/sha256/", digest + strlen("sha256:"), NULL);
    g_autoptr(McaTree) host = mca_fuzz_tree_new(path, input);
    mca_fuzz_put_text(host, LAYOUT "/oci-layout", "{\"imageLayoutVersion\": \"1.0.0\"}");

    const McaOciBlob blob = {digest, g_bytes_get_size(input)};
    g_autoptr(McaImageRef) ref = mca_image_ref_parse("oci:" LAYOUT, NULL);
    g_autoptr(McaRegistryClient) client = mca_registry_client_new(ref, host, NULL);
    g_autoptr(McaDownload) download = mca_registry_client_download(client, &blob, NULL);
    return download != NULL && import_and_apply(download);
}

const McaFuzzTarget mca_fuzz_image_targets[] = {
    {"attachments", run_attachments},
    {"challenge", run_challenge},
    {"credentials", run_credentials},
    {"elf", run_elf},
    {"image-ref", run_image_ref},
    {"image-stream", run_image_stream},
    {"layer", run_layer},
    {"oci", run_oci},
    {"proxy", run_proxy},
    {"registries", run_registries},
    {"signature", run_signature},
    {"trust-policy", run_trust_policy},
    {NULL},
};
