#include "common/error.h"
#include "common/host/overlay.h"
#include "common/image/signature.h"
#include "common/image/trust-policy.h"
#include "policy/os/image-trust.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <string.h>

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define ACCEPT "[{'type':'insecureAcceptAnything'}]"
#define DEFAULT(requirement) "{'default':[" requirement "]}"
#define SIGNED(fields) DEFAULT("{'type':'sigstoreSigned'," fields "}")
#define BY_KEY "'keyPath':'/key'"
#define RULE(type) "{'type':'" type "'}"
#define REMAP(prefix, to) "{'type':'remapIdentity','prefix':'" prefix "','signedPrefix':'" to "'}"
#define CRITICAL(type, identity)                                                                             \
    "'critical':{'type':'" type "','image':{'docker-manifest-digest':'" DIGEST                               \
    "'},'identity':{'docker-reference':'" identity "'}}"
#define COSIGN "cosign container image signature"
#define PAYLOAD(identity) "{" CRITICAL(COSIGN, identity) ",'optional':null}"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)

static GBytes *
to_json(const char *text)
{
    return g_bytes_new_take(g_strdelimit(g_strdup(text), "'", '"'), strlen(text));
}

/* Takes @contents. */
static void
put(McaTree *host, const char *path, GBytes *contents)
{
    g_autoptr(McaInode) file = mca_inode_new_file(contents, 0644, 0, 0);
    mca_overlay_set(host, path, file);
    g_bytes_unref(contents);
}

static GBytes *
export_key(EVP_PKEY *key)
{
    g_autoptr(BIO) output = BIO_new(BIO_s_mem());
    char *pem;
    PEM_write_bio_PUBKEY(output, key);
    long size = BIO_get_mem_data(output, &pem);
    return g_bytes_new(pem, size);
}

static GPtrArray *
sign(EVP_PKEY *key, const char *text)
{
    g_autoptr(GBytes) payload = to_json(text);
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    guchar value[512];
    gsize size = sizeof value;
    EVP_DigestSignInit(context, NULL, EVP_PKEY_is_a(key, "ED25519") ? NULL : EVP_sha256(), NULL, key);
    g_assert_cmpint(EVP_DigestSign(context, value, &size, g_bytes_get_data(payload, NULL), strlen(text)), ==,
                    1);

    g_autofree char *encoded = g_base64_encode(value, size);
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_ptr_array_add(one, &(McaSignature){.payload = payload, .value = encoded});
    g_autoptr(GBytes) dumped = mca_signatures_dump(one);
    return mca_signatures_load(dumped);
}

/* @host must refuse @image with @refusal in the message, or with NULL accept it. */
static void
assert_verdict(McaTree *host, const char *image, const GPtrArray *signatures, const char *refusal)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(image, NULL);
    g_autoptr(McaImageTrust) trust = mca_image_trust_new(host, ref, &error);
    gboolean accepted =
        trust != NULL && mca_image_trust_judge(trust, signatures, (const char *[]){DIGEST, NULL}, &error);

    if (refusal == NULL) {
        g_assert_no_error(error);
        g_assert_true(accepted);
        return;
    }
    g_assert_false(accepted);
    g_assert_error(error, MCA_ERROR, MCA_ERROR_IMAGE_NOT_TRUSTED);
    if (strstr(error->message, refusal) == NULL)
        g_assert_cmpstr(error->message, ==, refusal);
}

/* With @key at /key, and one signature of @payload by it. */
static void
assert_signed_verdict(EVP_PKEY *key, const char *policy, const char *image, const char *payload,
                      const char *refusal)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autoptr(GPtrArray) signatures = sign(key, payload);
    put(host, MCA_TRUST_POLICY_FILE, to_json(policy));
    put(host, "/key", export_key(key));
    assert_verdict(host, image, signatures, refusal);
}

static EVP_PKEY *
make_key(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static void
test_the_narrowest_scope_applies(void)
{
    static const char text[] =
        "{'default':" ACCEPT ",'transports':{'dir':7,'oci':{'/a':" ACCEPT ",'/a/b':" ACCEPT
        "},'docker':{'':" ACCEPT ",'*.io':" ACCEPT ",'*.r.io':" ACCEPT ",'R.io':" ACCEPT ",'r.io/a':" ACCEPT
        ",'r.io/a/b:1':" ACCEPT ",'docker.io/library':" ACCEPT "}}}";
    static const char *const cases[][2] = {
        {"r.io/a/b:1", "transports.docker[\"r.io/a/b:1\"]"},
        {"r.io/a/b:2", "transports.docker[\"r.io/a\"]"},
        {"r.IO/ab", "transports.docker[\"r.io\"]"},
        {"r.io:5000/a", "transports.docker[\"*.io\"]"},
        {"x.y.r.io/a", "transports.docker[\"*.r.io\"]"},
        {"debian", "transports.docker[\"docker.io/library\"]"},
        {"r.com/a", "transports.docker[\"\"]"},
        {"oci:/a/b/c:1", "transports.oci[\"/a/b\"]"},
        {"oci:/a/bc", "transports.oci[\"/a\"]"},
        {"oci:/a/../b", "default"},
    };
    g_autoptr(GBytes) bytes = to_json(text);
    g_autoptr(McaTrustPolicy) policy = mca_trust_policy_parse(bytes, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(McaImageRef) ref = mca_image_ref_parse(cases[i][0], NULL);
        g_autofree char *place = NULL;
        g_assert_nonnull(mca_trust_policy_select(policy, ref, &place));
        g_assert_cmpstr(place, ==, cases[i][1]);
    }
}

static void
test_refuses_what_is_malformed_or_cannot_be_checked(void)
{
    static const char *const cases[][2] = {
        {"", "not valid JSON"},
        {"[]", "default has no list"},
        {"{'default':[]}", "default has no list"},
        {"{'default':" ACCEPT ",\n'default':" ACCEPT "}", "line 2: a key is repeated"},
        {"{'default':" ACCEPT ",'transport':{}}", "transport is unknown"},
        {"{'default':" ACCEPT ",'transports':[]}", "transports is a list"},
        {"{'default':" ACCEPT ",'transports':{'docker':[]}}", "transports.docker is a list"},
        {"{'default':" ACCEPT ",'transports':{'docker':{'r.io':null}}}", "has no list"},
        {"{'default':" ACCEPT ",'transports':{'docker':{'other.io':[" RULE("signedBy") "]}}}", NULL},
        {DEFAULT("'reject'"), "no type"},
        {DEFAULT(RULE("insecureAcceptAnything") "," RULE("reject")), "rejects"},
        {DEFAULT(RULE("signedBy")), "requires signedBy"},
        {DEFAULT("{'type':'insecureAcceptAnything'," BY_KEY "}"), "requires keyPath"},
        {DEFAULT(RULE("sigstoreSigned")), "exactly one of"},
        {SIGNED(BY_KEY ",'keyPaths':['/key']"), "exactly one of"},
        {SIGNED("'keyPaths':[]"), "keyPaths is no list"},
        {SIGNED("'keyPath':7"), "other than a string"},
        {SIGNED("'keyPath':'/absent'"), "/absent is missing"},
        {SIGNED("'keyData':'!'"), "no ECDSA, RSA or Ed25519"},
        {SIGNED("'fulcio':{}"), "requires fulcio"},
        {SIGNED(BY_KEY ",'rekorPublicKeyPath':'/key'"), "requires rekorPublicKeyPath"},
        {SIGNED(BY_KEY ",'signedIdentity':'matchRepository'"), "signedIdentity has no type"},
        {SIGNED(BY_KEY ",'signedIdentity':" RULE("matchAny")), "requires matchAny"},
        {SIGNED(BY_KEY ",'signedIdentity':" RULE("exactRepository")), "has no dockerRepository"},
        {SIGNED("'keyPaths':['/key']"), NULL},
    };
    g_autoptr(EVP_PKEY) key = make_key();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_signed_verdict(key, cases[i][0], "r.io/os:1", PAYLOAD("r.io/os:1"), cases[i][1]);
}

static void
test_only_no_policy_at_all_accepts_anything(void)
{
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autoptr(GPtrArray) none = mca_signatures_new();
    assert_verdict(host, "r.io/os", none, NULL);

    g_autoptr(McaInode) link = mca_inode_new_symlink("gone.json", 0, 0);
    mca_overlay_set(host, MCA_TRUST_POLICY_FILE, link);
    assert_verdict(host, "r.io/os", none, "leads to no file");
}

static void
test_matches_the_signed_identity(void)
{
    static const char *const cases[][4] = {
        {"null", "r.io/os:1", PAYLOAD("r.io/os:1")},
        {"null", "r.io/os:1", PAYLOAD("r.io/os:2"), "asks for r.io/os:1;"},
        {"null", "r.io/os@" DIGEST, PAYLOAD("r.io/os:2")},
        {"null", "r.io/os@" DIGEST, PAYLOAD("r.io/other:2"), "asks for r.io/os;"},
        {"null", "r.io/os@" DIGEST, PAYLOAD("r.io/os"), "no tag or digest"},
        {"null", "r.io:5000/os", PAYLOAD("r.io:5000/os"), "no tag or digest"},
        {"null", "oci:/os", PAYLOAD("oci:/os"), "has no name"},
        {RULE("matchExact"), "r.io/os@" DIGEST, PAYLOAD("r.io/os@" DIGEST)},
        {RULE("matchExact"), "r.io/os@" DIGEST, PAYLOAD("r.io/os:1"), "asks for"},
        {RULE("matchRepository"), "debian:1", PAYLOAD("index.docker.io/library/debian")},
        {RULE("matchRepository"), "r.io/os:1", PAYLOAD("r.io/os/more"), "asks for"},
        {RULE("matchRepository"), "r.io/os:1", PAYLOAD("???"), "asks for"},
        {"{'type':'exactReference','dockerReference':'v.io/a:7'}", "r.io/os:1", PAYLOAD("v.io/a:7")},
        {"{'type':'exactReference','dockerReference':'v.io/a:7'}", "v.io/a:1", PAYLOAD("v.io/a:1"),
         "asks for"},
        {"{'type':'exactReference','dockerReference':'v.io/a'}", "v.io/a", PAYLOAD("v.io/a:latest"),
         "dockerReference has no tag"},
        {"{'type':'exactRepository','dockerRepository':'v.io/a'}", "oci:/os", PAYLOAD("v.io/a:7")},
        {"{'type':'exactRepository','dockerRepository':'v.io/a'}", "r.io/os", PAYLOAD("r.io/os"), "asks for"},
        {REMAP("r.io/m", "v.io"), "r.io/m/os:1", PAYLOAD("v.io/os:1")},
        {REMAP("r.io/m", "v.io"), "r.io/m/os:1", PAYLOAD("r.io/m/os:1"), "asks for v.io/os:1"},
        {REMAP("r.io/m", "v.io/a"), "r.io/m@" DIGEST, PAYLOAD("v.io/a:1")},
        {REMAP("r.io/m", "v.io/a"), "r.io/mx:1", PAYLOAD("r.io/mx:1")},
        {REMAP("r.io", "v.io"), "r.io:5000/os:1", PAYLOAD("v.io:5000/os:1"), "asks for r.io:5000"},
    };
    g_autoptr(EVP_PKEY) key = make_key();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *policy = g_strdup_printf(SIGNED(BY_KEY ",'signedIdentity':%s"), cases[i][0]);
        assert_signed_verdict(key, policy, cases[i][1], cases[i][2], cases[i][3]);
    }
}

static void
test_takes_only_a_payload_that_signs_an_image(void)
{
    static const char *const cases[] = {
        "text",
        "{" CRITICAL(COSIGN, "r.io/os:1") "}",
        "{" CRITICAL(COSIGN, "r.io/os:1") ",'optional':7}",
        "{" CRITICAL(COSIGN, "r.io/os:1") ",'optional':null,'more':1}",
        "{" CRITICAL(COSIGN, "r.io/os:1',"
                             "'unless':'revoked") ",'optional':null}",
        "{" CRITICAL(COSIGN, "r.io/os:2") "," CRITICAL(COSIGN, "r.io/os:1") ",'optional':null}",
        "{" CRITICAL("atomic container signature", "r.io/os:1") ",'optional':null}",
    };
    g_autoptr(EVP_PKEY) key = make_key();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_signed_verdict(key, SIGNED(BY_KEY), "r.io/os:1", cases[i], "does not describe an image");
    assert_signed_verdict(key, SIGNED(BY_KEY), "r.io/os:1",
                          "{" CRITICAL(COSIGN, "r.io/os:1") ",'optional':{'a':1}}", NULL);
}

static void
test_each_kind_of_key_checks_its_own_signatures_alone(void)
{
    EVP_PKEY *keys[] = {make_key(), EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-384"),
                        EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)2048),
                        EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"), EVP_PKEY_Q_keygen(NULL, NULL, "ED25519")};
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    put(host, MCA_TRUST_POLICY_FILE, to_json(SIGNED("'keyPaths':['/first','/key']")));
    put(host, "/first", export_key(keys[0]));

    for (gsize listed = 1; listed < G_N_ELEMENTS(keys); listed++) {
        put(host, "/key", export_key(keys[listed]));
        for (gsize used = 0; used < G_N_ELEMENTS(keys); used++) {
            g_autoptr(GPtrArray) signatures = sign(keys[used], PAYLOAD("r.io/os:1"));
            assert_verdict(host, "r.io/os:1", signatures,
                           used == 0 || used == listed ? NULL : "not by a key");
        }
    }
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++)
        EVP_PKEY_free(keys[i]);
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/trust/the-narrowest-scope-applies", test_the_narrowest_scope_applies);
    g_test_add_func("/trust/refuses-what-cannot-be-checked",
                    test_refuses_what_is_malformed_or_cannot_be_checked);
    g_test_add_func("/trust/only-no-policy-accepts-anything", test_only_no_policy_at_all_accepts_anything);
    g_test_add_func("/trust/matches-the-signed-identity", test_matches_the_signed_identity);
    g_test_add_func("/trust/takes-only-an-images-payload", test_takes_only_a_payload_that_signs_an_image);
    g_test_add_func("/trust/each-key-checks-its-own", test_each_kind_of_key_checks_its_own_signatures_alone);
    return g_test_run();
}
