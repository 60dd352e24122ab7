#include "common/error.h"
#include "common/image/registries.h"
#include "policy/disruption/registries-change.h"

#include <string.h>
#include <time.h>

#define TABLE(location) "[[registry]]\nlocation = '" location "'\n"
#define MIRROR(location) "[[registry.mirror]]\nlocation = '" location "'\n"
#define FOR(use) "pull-from-mirror = '" use "'\n"
#define DIGESTS FOR("digest-only")
#define ALL_BY_DIGEST "mirror-by-digest-only = true\n"
#define SEARCH(list) "unqualified-search-registries = [" list "]\n"

static void
test_the_longest_prefix_of_whole_components_applies(void)
{
    static const char text[] = TABLE("one.test") "prefix = 'a.test'\n" TABLE(
        "two.test/x/") "prefix = 'a.test/team'\n"
                       "[[registry]]\nprefix = '*.wild.test'\n" TABLE(
                           "three.test") "prefix = '*.moved.test'\n";
    static const char *const cases[][2] = {
        {"a.test/os:9", "one.test/os:9"},
        {"a.test/team/os:9", "two.test/x/os:9"},
        {"a.test/team:9", "two.test/x:9"},
        {"a.test/teams/os:9", "one.test/teams/os:9"},
        {"a.testing/os:9", NULL},
        {"x.y.wild.test:5000/os:9", "x.y.wild.test:5000/os:9"},
        {"x.moved.test/os:9", "three.test/os:9"},
        {"wild.test/os:9", NULL},
        {"b.test/x.wild.test:9", NULL},
    };
    g_autoptr(McaRegistries) registries = mca_registries_parse(text, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        const McaRegistry *table = mca_registries_match(registries, cases[i][0]);
        g_autofree char *name =
            table != NULL ? mca_registry_rewrite(table, table->location, cases[i][0]) : NULL;
        g_assert_cmpstr(name, ==, cases[i][1]);
    }
}

static void
test_a_drop_in_replaces_whole_tables(void)
{
    g_autoptr(McaRegistries) registries =
        mca_registries_parse(TABLE("a") "blocked = true\n" TABLE("b"), NULL);
    g_autoptr(McaRegistries) drop_in = mca_registries_parse(TABLE("a") "insecure = true\n" TABLE("c"), NULL);
    mca_registries_take_tables(registries, drop_in);
    g_assert_cmpuint(registries->registries->len, ==, 3);
    g_assert_true(mca_registries_get(registries, "a")->insecure);
    g_assert_false(mca_registries_get(registries, "a")->blocked);
}

/* The processor time, which a busy machine does not stretch, of looking the last of @count tables up. */
static clock_t
measure_lookups(guint count)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = count; i-- > 0;)
        g_string_append_printf(text, TABLE("r%u"), i);
    g_autoptr(McaRegistries) registries = mca_registries_parse(text->str, NULL);

    clock_t start = clock();
    for (guint i = 0; i < 200000; i++)
        g_assert_nonnull(mca_registries_get(registries, "r0"));
    return clock() - start;
}

static void
test_a_lookup_does_not_go_through_all_tables(void)
{
    g_assert_cmpint(measure_lookups(5000), <, 50 * measure_lookups(5) + CLOCKS_PER_SEC / 10);
}

static void
test_names_what_is_invalid(void)
{
    static const char *const cases[][2] = {
        {"[registry]", "registry is a mapping"},
        {"registry = [1]", "no location"},
        {TABLE("a") TABLE("b") "insecure = 'true'", "number 2: insecure is a string"},
        {TABLE("https://a"), "has a scheme"},
        {TABLE("a") "[[registry.mirror]]", "a mirror has no location"},
        {TABLE("a") MIRROR("m") FOR("some"), "pull-from-mirror is unknown"},
        {TABLE("a") ALL_BY_DIGEST MIRROR("m") DIGESTS, "both set"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(mca_registries_parse(cases[i][0], &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_INVALID_CONFIG);
        g_assert_nonnull(strstr(error->message, cases[i][1]));
    }
}

static void
test_a_change_that_keeps_every_name_its_image_is_safe(void)
{
    static const char *const cases[][2] = {
        {NULL, "# a comment\nshort-name-mode = ''"},
        {SEARCH("'a'"), SEARCH("'a', 'b'")},
        {TABLE("a") TABLE("b"), TABLE("b") "prefix = ''\n" TABLE("a")},
        {"", TABLE("a") MIRROR("m") DIGESTS},
        {"", TABLE("a") ALL_BY_DIGEST},
        {TABLE("a") MIRROR("m"), TABLE("a") MIRROR("m") DIGESTS},
        {TABLE("a") MIRROR("m"), TABLE("a") MIRROR("n") DIGESTS MIRROR("m")},
        {TABLE("a") ALL_BY_DIGEST MIRROR("m"), TABLE("a") ALL_BY_DIGEST MIRROR("m") MIRROR("n")},
        {TABLE("a") ALL_BY_DIGEST MIRROR("m"), TABLE("a") MIRROR("m") DIGESTS},
        {TABLE("a"), TABLE("a") TABLE("a/team") MIRROR("m") DIGESTS},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("case %zu", i);
        g_assert_true(mca_registries_change_is_safe(cases[i][0], cases[i][1]));
    }
}

static void
test_any_other_change_is_unsafe(void)
{
    static const char *const cases[][2] = {
        {"", "not toml"},
        {"not toml", ""},
        {SEARCH("'a'"), SEARCH("'b', 'a'")},
        {SEARCH("'a'"), NULL},
        {"", "[aliases]\nos = 'a/os'"},
        {TABLE("a"), ""},
        {TABLE("a"), TABLE("a") "blocked = true"},
        {TABLE("a"), TABLE("a") "insecure = true"},
        {TABLE("a"), TABLE("b") "prefix = 'a'"},
        {TABLE("a"), TABLE("a") MIRROR("m")},
        {TABLE("a") MIRROR("m") DIGESTS, TABLE("a")},
        {TABLE("a") MIRROR("m") DIGESTS, TABLE("a") MIRROR("m") FOR("tag-only")},
        {TABLE("a") MIRROR("m"), TABLE("a") MIRROR("m") "insecure = true"},
        {TABLE("a") MIRROR("m") MIRROR("n"), TABLE("a") MIRROR("n") MIRROR("m")},
        {TABLE("a") ALL_BY_DIGEST MIRROR("m"), TABLE("a") MIRROR("m")},
        {"", TABLE("a")},
        {"", TABLE("a") MIRROR("m")},
        {"", TABLE("a") "blocked = true\n" MIRROR("m") DIGESTS},
        {"", TABLE("b") "prefix = 'a'\n" MIRROR("m") DIGESTS},
        {TABLE("a") MIRROR("m"), TABLE("a") MIRROR("m") TABLE("a/team") MIRROR("n") DIGESTS},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("case %zu", i);
        g_assert_false(mca_registries_change_is_safe(cases[i][0], cases[i][1]));
    }
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/registries/the-longest-prefix-of-whole-components-applies",
                    test_the_longest_prefix_of_whole_components_applies);
    g_test_add_func("/registries/a-drop-in-replaces-whole-tables", test_a_drop_in_replaces_whole_tables);
    g_test_add_func("/registries/a-lookup-does-not-go-through-all-tables",
                    test_a_lookup_does_not_go_through_all_tables);
    g_test_add_func("/registries/names-what-is-invalid", test_names_what_is_invalid);
    g_test_add_func("/registries/a-change-that-keeps-every-name-its-image-is-safe",
                    test_a_change_that_keeps_every_name_its_image_is_safe);
    g_test_add_func("/registries/any-other-change-is-unsafe", test_any_other_change_is_unsafe);
    return g_test_run();
}
