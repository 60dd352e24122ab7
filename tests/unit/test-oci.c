#include "common/error.h"
#include "common/image/oci.h"
#include "daemon/registry/auth.h"

#include <string.h>

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define BLOB(size) "{'digest':'" DIGEST "','size':" #size "}"
#define ENTRY(size, platform) "{'digest':'" DIGEST "','size':" #size ",'platform':{" platform "}}"
#define LINUX(architecture) "'os':'linux','architecture':'" architecture "'"
#define INDEX(entries) "{'schemaVersion':2,'manifests':[" entries "]}"
#define MANIFEST(config, layers) "{'schemaVersion':2,'config':" config ",'layers':[" layers "]}"

static GBytes *
to_json(const char *text)
{
    return g_bytes_new_take(g_strdelimit(g_strdup(text), "'", '"'), strlen(text));
}

static void
test_takes_the_hosts_entry_from_an_index(void)
{
    static const struct {
        const char *machine;
        const char *index;
    } cases[] = {
        {"x86_64", INDEX(ENTRY(1, LINUX("arm64")) "," ENTRY(7, LINUX("amd64")))},
        {"x86_64", INDEX(ENTRY(1, LINUX("amd64") ",'variant':'v3'") "," ENTRY(7, LINUX("amd64")))},
        {"x86_64", INDEX(ENTRY(1, "'os':'windows','architecture':'amd64'") "," BLOB(7))},
        {"aarch64", INDEX(BLOB(1) "," ENTRY(7, LINUX("arm64") ",'variant':'v8'"))},
        {"s390x", INDEX(ENTRY(7, LINUX("s390x")))},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) bytes = to_json(cases[i].index);
        g_autoptr(McaOciManifest) manifest = mca_oci_manifest_parse(bytes, cases[i].machine, &error);
        g_assert_no_error(error);
        g_assert_cmpuint(manifest->for_platform->size, ==, 7);
    }
}

static void
test_refuses_a_malformed_manifest(void)
{
    static const char *const cases[] = {
        "<html>",
        "[]",
        "{'schemaVersion':1,'fsLayers':[]}",
        "{'schemaVersion':2,'config':" BLOB(1) "}",
        "{'schemaVersion':2,'config':" BLOB(1) ",'layers':[],'manifests':[" BLOB(1) "]}",
        MANIFEST("null", BLOB(1)),
        MANIFEST(BLOB(1), BLOB(-1)),
        MANIFEST(BLOB(1), "{'digest':'sha256:../../x','size':1}"),
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) bytes = to_json(cases[i]);
        g_assert_null(mca_oci_manifest_parse(bytes, "x86_64", &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_IMAGE_CORRUPT);
    }
}

static void
test_reads_stream_and_version_from_the_labels(void)
{
    static const char *const cases[][3] = {
        {"{}", NULL, NULL},
        {"{'config':{'Labels':{'io.openshift.os.streamclass':'nine','version':'9.6'}}}", "nine", "9.6"},
        {"{'config':{'Labels':{'org.opencontainers.image.version':'9.7','version':'9.6'}}}", NULL, "9.7"},
        {"{'config':{'Labels':{'io.openshift.os.streamclass':'','version':9}}}", NULL, NULL},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) bytes = to_json(cases[i][0]);
        g_autoptr(McaOciConfig) config = mca_oci_config_parse(bytes, "x86_64", NULL);
        g_assert_cmpstr(config->stream, ==, cases[i][1]);
        g_assert_cmpstr(config->version, ==, cases[i][2]);
    }
}

static void
test_finds_the_bearer_challenge_among_others(void)
{
    static const char *const cases[][2] = {
        {"Bearer realm=\"r\",service=\"s\"", "r"},
        {"bearer service=\"a, realm=b\", REALM = r", "r"},
        {"Basic realm=\"b\", Bearer realm=\"r\\\"\", Digest realm=\"d\"", "r\""},
        {"Negotiate abc==, Bearer realm=r,", "r"},
        {"Bearer realm=\"open\\", "open\\"},
        {"Basic realm=\"Bearer realm=r\"", NULL},
        {"Bearer", NULL},
        {"=,=", NULL},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GHashTable) challenge = mca_auth_parse_challenge(cases[i][0], "Bearer");
        const char *realm = challenge != NULL ? g_hash_table_lookup(challenge, "realm") : NULL;
        g_assert_cmpstr(realm, ==, cases[i][1]);
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/oci/takes-the-hosts-entry-from-an-index", test_takes_the_hosts_entry_from_an_index);
    g_test_add_func("/oci/refuses-a-malformed-manifest", test_refuses_a_malformed_manifest);
    g_test_add_func("/oci/reads-stream-and-version-from-the-labels",
                    test_reads_stream_and_version_from_the_labels);
    g_test_add_func("/oci/finds-the-bearer-challenge-among-others",
                    test_finds_the_bearer_challenge_among_others);
    return g_test_run();
}
