#include "common/document/document.h"
#include "common/document/json-reader.h"
#include "common/document/yaml-writer.h"
#include "common/limits.h"

#include <string.h>

static json_t *
parse(const char *text, McaPlaces *places, GError **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    return mca_document_parse(bytes, "f", places, error);
}

static void
test_reads_yaml_and_json_alike(void)
{
    static const char *const cases[][2] = {
        {"", "[]"},
        {"---\n# nothing\n---\na: 1\n---\n", "[{\"a\":1}]"},
        {"[0644, 0o644, 420, 0x1a4, '0644', 1_0, 3.2.0, 1.5, 089]",
         "[[420,420,420,420,\"0644\",10,\"3.2.0\",1.5,89.0]]"},
        {"[yes, Off, ~, 'no', !!str 1, e]", "[[true,false,null,\"no\",\"1\",\"e\"]]"},
        {"a: &x {b: 1, c: 2}\nd: {c: 3, <<: *x}", "[{\"a\":{\"b\":1,\"c\":2},\"d\":{\"b\":1,\"c\":3}}]"},
        {"\xef\xbb\xbf"
         "a: |\r\n  x\r\n",
         "[{\"a\":\"x\\n\"}]"},
        {"{\"a\": \"\\ud83d\\ude00\"}\n{\"b\":\t2}", "[{\"a\":\"\\ud83d\\ude00\"},{\"b\":2}]"},
        {"a: |\n  x", "[{\"a\":\"x\\n\"}]"},
        {"a: |-\n  x", "[{\"a\":\"x\"}]"},
        {"a: |+\n  x\n", "[{\"a\":\"x\\n\"}]"},
        {"{\"a\": 1}\n---\n{\"b\": 2}", "[{\"a\":1},{\"b\":2}]"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) read = parse(cases[i][0], NULL, &error);
        g_autoptr(json_t) expected = json_loads(cases[i][1], 0, NULL);
        g_test_message("%s", cases[i][1]);
        g_assert_no_error(error);
        g_assert_true(json_equal(read, expected));
    }
}

static void
test_knows_the_line_of_each_value(void)
{
    static const char *const texts[] = {
        "x: [1]\na:\n  s: \"{\\\"\"\n  b: here\n",
        "{\"x\": [1, {}, true],\n \"a\": {\n\"s\": \"{\\\"\\\\\",\n \"b\": \"here\"}}",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(McaPlaces) places = mca_places_new();
        g_autoptr(json_t) documents = parse(texts[i], places, NULL);
        json_t *root = json_array_get(documents, 0);

        mca_places_name_object(places, root, "Thing t");
        g_autofree char *place = mca_places_describe(places, mca_json_get(root, "a.b"), NULL);
        g_assert_cmpstr(place, ==, "f:4: Thing t");
    }
}

static void
test_names_the_line_and_the_cause_but_no_value(void)
{
    g_autofree char *deep = g_strnfill(1000, '[');
    g_autoptr(GString) bomb = g_string_new("a0: &a0 [x, x, x, x, x, x, x, x]\n");
    for (int i = 1; i < 20; i++)
        g_string_append_printf(bomb, "a%d: &a%d [*a%d, *a%d, *a%d, *a%d]\n", i, i, i - 1, i - 1, i - 1,
                               i - 1);

    const char *const cases[][2] = {
        {"a: 1\na: secret", "f:2: *\"a\" is repeated*"},
        {"a:\n\tb: secret", "f:2: *tab*"},
        {"a: 1\nb: {{ secret }}", "f:2: *template*"},
        {"a: 1\nb: *secret", "f:2: *alias*"},
        {"a: 1\nb: secret\xff", "f:2: *UTF-8*"},
        {"{\"a\": 1,\n\"b\": \"secret}", "f:2: not valid JSON*"},
        {deep, "f:1: nested*"},
        {bomb->str, "f:*aliases expand*"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(parse(cases[i][0], NULL, &error));
        g_test_message("%s", error->message);
        g_assert_true(g_pattern_match_simple(cases[i][1], error->message));
        g_assert_null(strstr(error->message, "secret"));
    }
}

static void
test_limits_hold_for_all_files_together(void)
{
    g_autoptr(McaPlaces) places = mca_places_new();
    g_autoptr(GError) error = NULL;
    mca_places_get_tally(places)->used[MCA_TALLY_VALUES] = MCA_MAX_DOCUMENT_VALUES - 4;

    g_autoptr(json_t) first = parse("{\"a\": [\"1,2\\\",[\"]}", places, &error);
    g_assert_no_error(error);
    g_assert_null(parse("a: [1, 2]", places, &error));
    g_assert_true(g_pattern_match_simple("f:1: *values in all*", error->message));
}

static void
test_written_yaml_reads_back_the_same(void)
{
    g_autoptr(json_t) value = json_loads(
        "{\"s\": [\"\", \"no\", \"0644\", \"a: b\", \" x\\n\\ty \\n\\n\", \"\\r\\n\", \"\\u00e9\"],"
        " \"n\": [420, true, null, {}, []], \"1\": {\"k\": \"v\"}}",
        0, NULL);
    g_autofree char *text = mca_yaml_write(value);
    g_autoptr(json_t) documents = parse(text, NULL, NULL);

    g_assert_nonnull(value);
    g_assert_true(json_equal(json_array_get(documents, 0), value));
}

/* jansson's own reading of all the documents in @text. */
static json_t *
read_with_jansson(const char *text, guint *line)
{
    g_autoptr(json_t) documents = json_array();
    json_error_t cause;

    for (const char *at = text; *(at += strspn(at, " \t\n")) != '\0'; at += cause.position) {
        json_t *root = json_loads(at, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &cause);
        if (root == NULL) {
            for (*line = cause.line; text < at; text++)
                *line += *text == '\n';
            return NULL;
        }
        json_array_append_new(documents, root);
    }
    return g_steal_pointer(&documents);
}

/* Returns whether @text is valid. */
static gboolean
check_against_jansson(const GString *text)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text->str, text->len);
    g_autoptr(GError) error = NULL;
    guint line = 0;
    g_autoptr(json_t) expected = read_with_jansson(text->str, &line);
    g_autoptr(json_t) read = mca_json_read(bytes, "f", NULL, &(McaTally){0}, &error);

    if (expected != NULL) {
        g_assert_no_error(error);
        g_assert_true(json_equal(read, expected));
    } else {
        g_autofree char *start = g_strdup_printf("f:%u: not valid JSON", line);
        g_assert_null(read);
        g_assert_true(g_str_has_prefix(error->message, start));
    }
    return expected != NULL;
}

static void
test_json_with_any_slip_is_read_as_jansson_reads_it(void)
{
    static const char slips[] = "\"\\:,{}[] \n\tu1";
    g_autofree char *filler = g_strnfill(1100, 'x'); /* more than jansson takes at a time */
    g_autofree char *sound = g_strdup_printf("{\"a\" "
                                             ":\"\",\"\":[\"b\",\"\\\\\",\"\\\":\",[],{},-1,true],\n\"c\":\"%"
                                             "s\",\"d\":\"%s\\n\"}\n[\"e\"][{\"a\":2}]",
                                             filler, filler);
    guint valid = 0;
    guint all = 0;

    for (gssize at = 0; sound[at] != '\0'; at += g_str_has_prefix(sound + at, "xxxxxxxxx") ? 7 : 1) {
        g_autoptr(GString) shorter = g_string_erase(g_string_new(sound), at, 1);
        g_autoptr(GString) cut_off = g_string_new_len(sound, at + 1);
        valid += check_against_jansson(shorter) + check_against_jansson(cut_off);
        all += 2;
        for (const char *slip = slips; *slip != '\0'; slip++, all++) {
            g_autoptr(GString) longer = g_string_insert_c(g_string_new(sound), at, *slip);
            valid += check_against_jansson(longer);
        }
    }
    g_assert_cmpuint(valid, >, all / 4);
    g_assert_cmpuint(valid, <, all - all / 4);
}

static void
test_compact_json_is_what_jansson_writes(void)
{
    g_autoptr(json_t) value = json_loads(
        "{\"z\": [1, -1.5, true, null, {}, [], [[]], \"\", \"\\u00e9/\"], \"a\\n\": {\"\": 0}}", 0, NULL);
    for (char c = 0; c < G_MAXINT8; c++)
        json_array_append_new(json_object_get(value, "z"), json_stringn((char[]){'a', c, 0x7f}, 3));

    for (gsize at = 0; at < 200; at++) {
        g_autofree char *text = g_strnfill(200, 'x');
        text[at] = "\"\\\x1f"[at % 3];
        json_object_set_new(value, text, json_string(text));
    }
    json_object_set_new(value, "\xc3\xa9", json_pack("{s:i, s:i, s:i}", "ab", 1, "a", 2, "B", 3));

    for (size_t sorted = 0; sorted <= JSON_SORT_KEYS; sorted += JSON_SORT_KEYS) {
        g_autoptr(GBytes) ours = mca_json_dump(value, JSON_COMPACT | sorted);
        g_autofree char *text = json_dumps(value, JSON_COMPACT | sorted);
        g_autofree char *line = g_strconcat(text, "\n", NULL);
        g_assert_cmpmem(g_bytes_get_data(ours, NULL), g_bytes_get_size(ours), line, strlen(line));
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/document/reads-yaml-and-json-alike", test_reads_yaml_and_json_alike);
    g_test_add_func("/document/knows-the-line-of-each-value", test_knows_the_line_of_each_value);
    g_test_add_func("/document/names-the-line-and-the-cause-but-no-value",
                    test_names_the_line_and_the_cause_but_no_value);
    g_test_add_func("/document/limits-hold-for-all-files-together", test_limits_hold_for_all_files_together);
    g_test_add_func("/document/written-yaml-reads-back-the-same", test_written_yaml_reads_back_the_same);
    g_test_add_func("/document/json-with-any-slip-is-read-as-jansson-reads-it",
                    test_json_with_any_slip_is_read_as_jansson_reads_it);
    g_test_add_func("/document/compact-json-is-what-jansson-writes",
                    test_compact_json_is_what_jansson_writes);
    return g_test_run();
}
