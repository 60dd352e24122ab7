#include "common/collections.h"
#include "common/error.h"
#include "common/host/overlay.h"
#include "common/image/attachments.h"
#include "common/text.h"
#include "daemon/registry/endpoint.h"
#include "daemon/registry/http.h"
#include "daemon/registry/secrets.h"

#include <string.h>

#define LOGIN "{'auth':'dTpwOnE='}" /* u:p:q */
#define AUTHS(entries) "{'auths':{" entries "}}"
#define ATTACH(value) "{use-sigstore-attachments: " #value "}"
#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* A host with the files of @pairs, each a path and a text in which ' stands for ". */
static McaTree *
make_host(const char *const *pairs)
{
    McaTree *host = mca_overlay_new(NULL);
    for (; pairs[0] != NULL && pairs[1] != NULL; pairs += 2) {
        g_autoptr(GBytes) text =
            g_bytes_new_take(g_strdelimit(g_strdup(pairs[1]), "'", '"'), strlen(pairs[1]));
        g_autoptr(McaInode) file = mca_inode_new_file(text, 0600, 0, 0);
        mca_overlay_set(host, pairs[0], file);
    }
    return host;
}

static void
assert_contains(const char *text, const char *part)
{
    if (strstr(text, part) == NULL)
        g_assert_cmpstr(text, ==, part);
}

static void
test_finds_the_logins_for_an_image(void)
{
    static const struct {
        const char *image, *file, *found, *note;
    } cases[] = {
        {"r.io/a/b", AUTHS("'r.io':" LOGIN), "r.io=dTpwOnE= "},
        {"r.io/a/b", AUTHS("'r.io':" LOGIN ",'r.io/a':{'auth':'YTpi'}"), "r.io/a=YTpi r.io=dTpwOnE= "},
        {"r.io/a/b", AUTHS("'r.io':" LOGIN ",'r.io/a/b':" LOGIN), "r.io/a/b=dTpwOnE= "},
        {"r.io/ab", AUTHS("'r.io/a':" LOGIN ",'r.io:5000':" LOGIN ",'io':" LOGIN ",'*.io':" LOGIN), ""},
        {"r.io:5000/a", AUTHS("'r.io':" LOGIN), ""},
        {"R.io/a", AUTHS("'https://r.IO/v2/':" LOGIN), "r.io=dTpwOnE= "},
        {"debian", AUTHS("'https://index.docker.io/v1/':" LOGIN), "docker.io=dTpwOnE= "},
        {"r.io/a", AUTHS("'r.io/':{'username':'u','password':'p:q'}"), "r.io=dTpwOnE= "},
        {"r.io/a", AUTHS("'r.io':{'auth':'dTpwOnEK'}"), "r.io=dTpwOnE= "},
        {"r.io/a", AUTHS("'r.io':{'auth':'dTpwOnE'}"), "r.io=dTpwOnE= "},
        {"r.io/a", "\xef\xbb\xbf{'r.io':" LOGIN "}", "r.io=dTpwOnE= "},
        {"r.io/a", "\n", ""},
        {"r.io/a", AUTHS("'r.io':{'auth':'u:hush'}"), "", "USER:PASSWORD in base64"},
        {"r.io/a", AUTHS("'r.io':{'auth':'aHVzaA=='}"), "", "USER:PASSWORD in base64"},
        {"r.io/a", AUTHS("'other.io':7"), ""},
        {"r.io/a", "{\n'auths':hush}", "", "not valid JSON at line 2"},
        {"r.io/a", "{'auths':[]}", "", "not of the form"},
        {"r.io/a", "{'credHelpers':{'r.io':'gcr'}}", "", "docker-credential-gcr"},
        {"r.io/a", "{'credHelpers':{'other.io':'gcr'}}", ""},
        {"r.io/a", "{'credsStore':'pass'}", "", "docker-credential-pass"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(McaTree) host = make_host((const char *[]){"/etc/ostree/auth.json", cases[i].file, NULL});
        g_autoptr(McaCredentials) credentials = mca_registry_read_credentials(host);
        g_autoptr(McaImageRef) ref = mca_image_ref_parse(cases[i].image, NULL);
        g_autoptr(GPtrArray) logins = mca_credentials_find(credentials, ref);
        g_autoptr(GString) found = g_string_new(NULL);
        MCA_FOREACH (const McaCredential, login, logins)
            g_string_append_printf(found, "%s=%s ", login->key, login->basic);
        g_assert_cmpstr(found->str, ==, cases[i].found);

        g_autofree char *notes = mca_credentials_explain(credentials, ref);
        g_assert_null(strstr(notes, "hush"));
        if (cases[i].note != NULL)
            assert_contains(notes, cases[i].note);
        else
            g_assert_cmpstr(notes, ==, "");
    }
}

static void
test_merges_pull_secrets_with_the_first_file_winning(void)
{
    g_autoptr(McaTree) host = make_host((const char *[]){
        "/var/lib/kubelet/config.json", AUTHS("'a.io':{'auth':'YTpi'},'b.io':{'identitytoken':'t'}"),
        "/etc/mco/internal-registry-pull-secret.json", "{", "/etc/ostree/auth.json",
        AUTHS("'https://a.io':" LOGIN), NULL});
    g_autoptr(GBytes) merged = mca_registry_merge_credentials(host, NULL);
    g_autofree char *text = g_strdelimit(mca_text_from_bytes(merged), "\"", '\'');
    g_assert_cmpstr(text, ==, AUTHS("'a.io':" LOGIN ",'b.io':{'auth':'Og==','identitytoken':'t'}") "\n");
}

static void
test_leaves_out_the_proxy_for_what_no_proxy_covers(void)
{
    static const struct {
        const char *no_proxy, *host;
        gboolean direct;
    } cases[] = {
        {"", "r.io", FALSE},
        {"*", "r.io", TRUE},
        {"a.io, R.io", "r.IO", TRUE},
        {"r.io", "x.r.io", TRUE},
        {"r.io", "xr.io", FALSE},
        {".r.io", "x.r.io", TRUE},
        {".r.io", "r.io", FALSE},
        {"*.r.io", "x.r.io", TRUE},
        {"r.io:443", "r.io", TRUE},
        {"r.io:5000", "r.io", FALSE},
        {"10.0.0.0/8", "10.1.2.3", TRUE},
        {"10.0.0.0/8", "11.1.2.3", FALSE},
        {"2.3", "10.1.2.3", FALSE},
        {"10.1.2.3:443", "10.1.2.3", TRUE},
        {"fd00::/8", "fd00::1", TRUE},
        {"[fd00::1]:443", "fd00::1", TRUE},
        {"fd00::1", "fd00::2", FALSE},
        {",[,:,/", "r.io", FALSE},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *variable = g_strconcat("no_proxy=", cases[i].no_proxy, NULL);
        g_autoptr(McaProxies) proxies =
            mca_proxies_new("", (const char *[]){"https_proxy=p", variable, NULL});
        g_assert_cmpstr(mca_proxies_choose(proxies, "https", cases[i].host, 443), ==,
                        cases[i].direct ? NULL : "p");
    }
}

static void
test_prefers_the_proxy_of_the_file(void)
{
    static const char *const cases[][3] = {
        {"", "s", "all"},
        {"#HTTPS_PROXY=f\nHTTP_PROXY=\nNO_PROXY=*\n", "s", "all"},
        {"HTTPS_PROXY=old\nHTTPS_PROXY=\"f\" \n", "f", NULL},
        {" export http_proxy = 'http://u:p=q@f'", NULL, "http://u:p=q@f"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(McaProxies) proxies =
            mca_proxies_new(cases[i][0], (const char *[]){"HTTPS_PROXY=s", "all_proxy=all", NULL});
        g_assert_cmpstr(mca_proxies_choose(proxies, "https", "r.io", 443), ==, cases[i][1]);
        g_assert_cmpstr(mca_proxies_choose(proxies, "http", "r.io", 80), ==, cases[i][2]);
    }
}

static void
test_lists_the_places_to_pull_from(void)
{
    static const char conf[] = "[[registry]]\nlocation = 'r.io/os'\n"
                               "[[registry.mirror]]\nlocation = 'tags.io'\npull-from-mirror = 'tag-only'\n"
                               "[[registry.mirror]]\nlocation = 'banned.io/m'\n"
                               "[[registry.mirror]]\nlocation = 'all.io/m'\ninsecure = true\n"
                               "[[registry]]\nlocation = 'banned.io'\nblocked = true\n"
                               "[[registry]]\nprefix = '*.w.io'\n[[registry.mirror]]\nlocation = 'all.io/w'\n"
                               "[[registry]]\nprefix = 'typo.io'\nlocation = 'mirror'\n";
    static const char *const cases[][2] = {
        {"r.io/os/a:1", "tags.io/a:1 all.io/m/a:1! r.io/os/a:1 "},
        {"r.io/os/a@" DIGEST, "all.io/m/a@" DIGEST "! r.io/os/a@" DIGEST " "},
        {"r.io/osx", "r.io/osx:latest "},
        {"a.w.io/b", "all.io/w/b:latest a.w.io/b:latest "},
        {"banned.io/a", "banned.io is blocked"},
        {"typo.io/a", "no image in a registry"},
    };
    g_autoptr(McaTree) host = make_host((const char *[]){"/etc/containers/registries.conf", conf, NULL});
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(McaImageRef) ref = mca_image_ref_parse(cases[i][0], NULL);
        g_autoptr(GPtrArray) endpoints = mca_endpoints_list(ref, host, &error);
        if (endpoints == NULL) {
            assert_contains(error->message, cases[i][1]);
            continue;
        }
        g_autoptr(GString) listed = g_string_new(NULL);
        MCA_FOREACH (const McaEndpoint, endpoint, endpoints) {
            g_autofree char *name = mca_image_ref_to_string(endpoint->ref);
            g_string_append_printf(listed, "%s%s ", name, endpoint->insecure ? "!" : "");
        }
        g_assert_cmpstr(listed->str, ==, cases[i][1]);
    }
}

static void
test_the_narrowest_scope_decides_about_attachments(void)
{
    static const struct {
        const char *refusal, *first, *second;
    } cases[] = {
        {NULL, "default-docker: " ATTACH(true)},
        {NULL, "default-docker: " ATTACH(false), "docker: {'*.io': " ATTACH(true) "}"},
        {NULL, "docker: {r.io: " ATTACH(true) ", r.io/a: {lookaside: x}, r.io/b: " ATTACH(false) "}",
         "# none"},
        {"not looked for", "docker: {r.io: " ATTACH(true) ", r.io/a: " ATTACH(false) "}"},
        {"not looked for", "default-docker:\ndocker:\n"},
        {"b.yaml: r.io: use-sigstore-attachments contradicts", "docker: {r.io: " ATTACH(true) "}",
         "docker: {r.io: " ATTACH(false) "}"},
        {"write true or false", "default-docker: " ATTACH(always)},
        {"docker is a list", "docker: [r.io]"},
        {"a.yaml:", "docker: {"},
    };
    g_autoptr(McaImageRef) ref = mca_image_ref_parse("r.io/a/b", NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(McaTree) host =
            make_host((const char *[]){MCA_ATTACHMENTS_DIRECTORY "/a.yaml", cases[i].first,
                                       MCA_ATTACHMENTS_DIRECTORY "/b.yaml", cases[i].second, NULL});
        g_assert_cmpint(mca_attachments_check_enabled(host, ref, &error), ==, cases[i].refusal == NULL);
        if (cases[i].refusal == NULL)
            continue;
        g_assert_error(error, MCA_ERROR, MCA_ERROR_IMAGE_NOT_TRUSTED);
        assert_contains(error->message, cases[i].refusal);
    }
}

static void
test_waits_as_retry_after_says_within_bounds(void)
{
    static const struct {
        const char *header;
        guint attempt, seconds;
    } cases[] = {
        {"", 1, 2},
        {"soon", 3, 8},
        {"0", 1, 0},
        {"7", 4, 7},
        {"86400", 1, 60},
        {"-5", 1, 2},
        {"Thu, 01 Jan 1970 00:02:00 GMT", 1, 20},
        {"Thu, 01 Jan 1970 00:00:01 GMT", 1, 0},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        g_assert_cmpuint(mca_http_retry_delay(cases[i].header, cases[i].attempt, 100), ==, cases[i].seconds);
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/credentials/finds-the-logins-for-an-image", test_finds_the_logins_for_an_image);
    g_test_add_func("/credentials/merges-with-the-first-file-winning",
                    test_merges_pull_secrets_with_the_first_file_winning);
    g_test_add_func("/proxy/leaves-out-what-no-proxy-covers",
                    test_leaves_out_the_proxy_for_what_no_proxy_covers);
    g_test_add_func("/proxy/prefers-the-file", test_prefers_the_proxy_of_the_file);
    g_test_add_func("/endpoints/lists-the-places-to-pull-from", test_lists_the_places_to_pull_from);
    g_test_add_func("/attachments/the-narrowest-scope-decides",
                    test_the_narrowest_scope_decides_about_attachments);
    g_test_add_func("/http/waits-as-retry-after-says", test_waits_as_retry_after_says_within_bounds);
    return g_test_run();
}
