#include "common/error.h"
#include "common/image/image-ref.h"

#include <string.h>

#define HEX_32 "0123456789abcdef0123456789abcdef"
#define ONE "sha256:" HEX_32 HEX_32
#define OTHER "sha256:" HEX_32 "ffffffffffffffffffffffffffffffff"

static void
test_normalises_as_container_tools_do(void)
{
    static const char *const cases[][2] = {
        {"os", "docker.io/library/os:latest"},
        {"os:5000", "docker.io/library/os:5000"},
        {"team/os.img", "docker.io/team/os.img:latest"},
        {"index.docker.io/os:9", "docker.io/library/os:9"},
        {"localhost/os", "localhost/os:latest"},
        {"[::1]:5000/os", "[::1]:5000/os:latest"},
        {"example.com:5000/a/b__c--d:V_1.2", "example.com:5000/a/b__c--d:V_1.2"},
        {"example.com/os:9@" ONE, "example.com/os@" ONE},
        {"oci:5000/os", "oci:5000/os:latest"},
        {"oci://var//My Images/./a@b/c/", "oci:/var/My Images/a@b/c"},
        {"oci:/os:site/os:9", "oci:/os:site/os:9"},
        {"oci:/os:9@" ONE, "oci:/os@" ONE},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(McaImageRef) ref = mca_image_ref_parse(cases[i][0], &error);
        g_assert_no_error(error);
        g_autofree char *text = mca_image_ref_to_string(ref);
        g_assert_cmpstr(text, ==, cases[i][1]);
    }
}

static void
test_names_the_malformed_part(void)
{
    static const char *const cases[][2] = {
        {"", "the path"},
        {"example.com/OS", "the path"},
        {"example.com/a/../b", "the path"},
        {"example.com/os\n", "the path"},
        {"example.com/os?x", "the path"},
        {"example.com/os:", "the tag"},
        {"example.com/os:-1", "the tag"},
        {"example.com/os@sha256:abc", "the digest"},
        {"example.com/os@md5:" HEX_32, "the digest"},
        {"example.com:port/os", "the host"},
        {"oci:os", "absolute"},
        {"oci:/os\n", "absolute"},
        {"oci:/os:", "the tag"},
        {"oci:/os@sha256:abc", "the digest"},
        {"docker://example.com/os", "a scheme"},
        {HEX_32 HEX_32, "a digest alone"},
        {ONE, "a digest alone"},
        {"example.com/" HEX_32 HEX_32 HEX_32 HEX_32 HEX_32 HEX_32 HEX_32 HEX_32, "too long"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(mca_image_ref_parse(cases[i][0], &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_INVALID_IMAGE_REFERENCE);
        g_assert_nonnull(strstr(error->message, cases[i][1]));
    }
}

static void
test_compares_by_digest_or_else_by_normal_form(void)
{
    static const struct {
        const char *a;
        const char *b;
        gboolean same;
    } cases[] = {
        {NULL, NULL, TRUE},
        {NULL, "os", FALSE},
        {"a.test/os@" ONE, "b.test/other:9@" ONE, TRUE},
        {"a.test/os@" ONE, "a.test/os@" OTHER, FALSE},
        {"a.test/os:9@" ONE, "a.test/os:9", FALSE},
        {"os", "docker.io/library/os:latest", TRUE},
        {"a.test/os:9", "b.test/os:9", FALSE},
        {"a.test/os:9", "a.test/os:10", FALSE},
        {"oci:/os/", "oci:/os", TRUE},
        {"oci:/os:9", "oci:/os", FALSE},
        {"oci:/os:latest", "os", FALSE},
        {"oci:/os@" ONE, "a.test/os@" ONE, TRUE},
        {"not valid", "not valid", TRUE},
        {"not valid", "os", FALSE},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_cmpint(mca_image_ref_same(cases[i].a, cases[i].b), ==, cases[i].same);
        g_assert_cmpint(mca_image_ref_same(cases[i].b, cases[i].a), ==, cases[i].same);
    }
}

static void
test_finds_the_image_in_an_ostree_origin(void)
{
    static const char *const cases[][2] = {
        {"ostree-unverified-registry:a.test/os:9", "a.test/os:9"},
        {"ostree-unverified-image:registry:a.test/os:9", "a.test/os:9"},
        {"ostree-image-signed:docker://a.test/os:9", "a.test/os:9"},
        {"ostree-remote-registry:fedora:a.test/os:9", "a.test/os:9"},
        {"ostree-remote-image:fedora:docker://a.test/os:9", "a.test/os:9"},
        {"ostree-unverified-image:oci:/os:9", "oci:/os:9"},
        {"ostree-unverified-image:oci-archive:/os.tar", NULL},
        {"a.test/os:9", NULL},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *image = mca_image_ref_from_ostree(cases[i][0]);
        g_assert_cmpstr(image, ==, cases[i][1]);
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/image-ref/normalises-as-container-tools-do", test_normalises_as_container_tools_do);
    g_test_add_func("/image-ref/names-the-malformed-part", test_names_the_malformed_part);
    g_test_add_func("/image-ref/compares-by-digest-or-else-by-normal-form",
                    test_compares_by_digest_or_else_by_normal_form);
    g_test_add_func("/image-ref/finds-the-image-in-an-ostree-origin",
                    test_finds_the_image_in_an_ostree_origin);
    return g_test_run();
}
