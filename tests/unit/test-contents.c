#include "common/config/contents.h"
#include "common/error.h"

#include <string.h>

#define LIMIT_BYTES 16
#define GZIP_HI "H4sIAAAAAAACA8vIBACsKpPYAgAAAA=="
#define GZIP_HI_TWICE "H4sIAAAAAAACA8vIBACsKpPYAgAAAB+LCAAAAAAAAgPLyAQArCqT2AIAAAA="
#define SHA256_HI "sha256-8f434346648f6b96df89dda901c5176b10a6d83961dd3c1ac88b59b2dc327aa4"

typedef struct {
    const char *source;
    const char *expected;
    const char *compression;
    const char *hash;
} Case;

static void
test_decodes_what_ignition_does(void)
{
    static const Case cases[] = {
        {"data:,", ""},
        {"data:;base64,", ""},
        {"data:,a%20b+c%0a,;?=", "a b+c\n,;?="},
        {"data:text/plain;charset=utf-8;base64,aGk=", "hi"},
        {"data:;name=\"a,b\",hi", "hi"},
        {"data:;name=\"a,b\";base64,aGk=", "hi"},
        {"data:x-own/type,hi", "hi", ""},
        {"data:;base64," GZIP_HI, "hi", "gzip", SHA256_HI},
        {"data:;base64," GZIP_HI_TWICE, "hihi", "gzip"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) bytes = mca_contents_decode(cases[i].source, cases[i].compression, cases[i].hash,
                                                      &(gsize){LIMIT_BYTES}, &error);
        g_assert_no_error(error);
        g_assert_cmpmem(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), cases[i].expected,
                        strlen(cases[i].expected));
    }
}

static void
test_refuses_with_the_fault_and_its_place(void)
{
    static const Case cases[] = {
        {"", "*source is \"\"*data:,*"},
        {"data:,max poll", "*space*offset 9*%20*"},
        {"data:,[a]", "*'['*offset 6*%5B*"},
        {"data:,5%", "*'%'*offset 7*%25*"},
        {"data:,\xc3\xa9", "*byte 0xc3*offset 6*"},
        {"data:;base64,aGk", "*ends early*padded*"},
        {"data:;base64,aGk%3D", "*'%'*offset 16*"},
        {"data:;base64", "*ends early*"},
        {"data:;BASE64,aGk=", "*','*"},
        {"data:foo/bar,x", "*media type*"},
        {"DATA:,x", "*not a data URL*"},
        {"https://user:password@example.com/x", "*remote source (https), and those are not fetched; put the "
                                                "file in the config as data:;base64,DATA"},
        {"data:,plain", "*not gzip*", "gzip"},
        {"data:,", "*not gzip*", "gzip"},
        {"data:;base64,H4sIAAAAAAACA8vIBACs", "*not gzip*", "gzip"},
        {"data:,x", "*\"xz\" is unknown*", "xz"},
        {"data:,ho", "*does not match*", NULL, SHA256_HI},
        {"data:,hi", "*malformed*", NULL, "md5-1"},
        {"data:,seventeen-letters", "*exceed*"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(mca_contents_decode(cases[i].source, cases[i].compression, cases[i].hash,
                                          &(gsize){LIMIT_BYTES}, &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_INVALID_CONFIG);
        g_test_message("%s", error->message);
        g_assert_true(g_pattern_match_simple(cases[i].expected, error->message));
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/contents/decodes-what-ignition-does", test_decodes_what_ignition_does);
    g_test_add_func("/contents/refuses-with-the-fault-and-its-place",
                    test_refuses_with_the_fault_and_its_place);
    return g_test_run();
}
