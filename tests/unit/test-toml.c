#include "common/document/toml.h"
#include "common/error.h"

#include <string.h>

#define MUTATIONS 20000

static const char *const valid[][2] = {
    {"", "{}"},
    {"\xef\xbb\xbf# note\r\na = true # note\r\nb=false", "{\"a\":true,\"b\":false}"},
    {"a = [1_000, -7, 0x1f, 0o17, 0b11, 1.5, 0e1]", "{\"a\":[1000,-7,31,15,3,1.5,0.0]}"},
    {"a = \"t\\t\\\"\\u00e9#\"\nb = 'c:\\d'", "{\"a\":\"t\\t\\\"\\u00e9#\",\"b\":\"c:\\\\d\"}"},
    {"a = \"\"\"\none \\\n  two\"\"\"\"\nb = '''x\ny'''", "{\"a\":\"one two\\\"\",\"b\":\"x\\ny\"}"},
    {"a = 1979-05-27 07:32:00Z\nb = -inf", "{\"a\":\"1979-05-27 07:32:00Z\",\"b\":\"-inf\"}"},
    {"a = [\n 'x', # note\n [],\n]", "{\"a\":[\"x\",[]]}"},
    {"a . \"b.c\" = 1\na.d = {e.f = 2, g = {}}", "{\"a\":{\"b.c\":1,\"d\":{\"e\":{\"f\":2},\"g\":{}}}}"},
    {"[a.b]\nc = 1\n[a]\nd = 2", "{\"a\":{\"b\":{\"c\":1},\"d\":2}}"},
    {"[[r]]\n[[r.m]]\nx = 1\n[[r]]\n  [[r.m]]\nx = 2", "{\"r\":[{\"m\":[{\"x\":1}]},{\"m\":[{\"x\":2}]}]}"},
};

static void
test_reads_every_kind_of_value(void)
{
    for (gsize i = 0; i < G_N_ELEMENTS(valid); i++) {
        g_test_message("%s", valid[i][1]);
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) read = mca_toml_parse(valid[i][0], &error);
        g_autoptr(json_t) expected = json_loads(valid[i][1], 0, NULL);
        g_assert_no_error(error);
        g_assert_true(json_equal(read, expected));
    }
}

static void
test_names_the_line_and_the_fault(void)
{
    static const char *const cases[][2] = {
        {"a = 1\na = 2", "line 2: a key is defined twice"},
        {"a = {}\n[a.b]", "line 2: a key is defined twice"},
        {"[a]\n\n[a]", "line 3: a table is defined twice"},
        {"a = []\n[[a]]", "line 2: a table is defined twice"},
        {"[[a]]\n[a]", "line 2: a table is defined twice"},
        {"[a", "line 1: a table's header is not closed"},
        {"a = \"open\nb = 1", "line 1: a string is not closed"},
        {"a = '''open", "line 1: a string is not closed"},
        {"a = \"\\q\"", "line 1: a backslash"},
        {"a = \"\\ud800\"", "line 1: a \\u escape"},
        {"a = word", "line 1: a value is expected"},
        {"a = 012", "line 1: a value is expected"},
        {"a = 1__0", "line 1: a value is expected"},
        {"a = 99999999999999999999", "line 1: a value is expected"},
        {"a = [1 2]", "line 1: a comma or ]"},
        {"a = {b = 1 c = 2}", "line 1: a comma or }"},
        {"a = 1 b = 2", "line 1: the line should end"},
        {"a", "line 1: = is expected"},
        {"\na = '\xff'", "line 2: not text"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(mca_toml_parse(cases[i][0], &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_INVALID_CONFIG);
        g_autofree char *start = g_strndup(error->message, strlen(cases[i][1]));
        g_assert_cmpstr(start, ==, cases[i][1]);
    }
}

static void
test_bounds_each_kind_of_nesting(void)
{
    static const char *const cases[][2] = {{"a = ", "["}, {"a = ", "{a = "}, {"", "a."}, {"[", "a."}};
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(cases[i][0]);
        for (guint level = 0; level < 100000; level++)
            g_string_append(text, cases[i][1]);
        g_autoptr(GError) error = NULL;
        g_assert_null(mca_toml_parse(text->str, &error));
        g_assert_cmpstr(error->message, ==, "line 1: nested too deeply");
    }
}

static void
test_gives_a_tree_or_an_error_for_any_damage(void)
{
    static const char noise[] = "[]{}\"'\\=.,#\n\r u0_-:\xc3";
    for (guint i = 0; i < MUTATIONS; i++) {
        g_autoptr(GString) text = g_string_new(valid[i % G_N_ELEMENTS(valid)][0]);
        for (int edits = g_test_rand_int_range(1, 4); edits > 0; edits--)
            g_string_insert_c(text, g_test_rand_int_range(0, (gint32)text->len + 1),
                              noise[g_test_rand_int_range(0, sizeof noise)]);
        g_autofree char *exact = g_strdup(text->str);
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) read = mca_toml_parse(exact, &error);
        g_assert_true((read == NULL) != (error == NULL));
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/toml/reads-every-kind-of-value", test_reads_every_kind_of_value);
    g_test_add_func("/toml/names-the-line-and-the-fault", test_names_the_line_and_the_fault);
    g_test_add_func("/toml/bounds-each-kind-of-nesting", test_bounds_each_kind_of_nesting);
    g_test_add_func("/toml/gives-a-tree-or-an-error-for-any-damage",
                    test_gives_a_tree_or_an_error_for_any_damage);
    return g_test_run();
}
