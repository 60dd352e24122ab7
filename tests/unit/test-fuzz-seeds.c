/* Replays the fuzzers' seeds, among them each input that once crashed. Those named bad-* must be refused, and
 * all others accepted, so that a target which no longer reaches its parser shows. */
#include "common/collections.h"
#include "tests/fuzz/targets.h"

static void
test_target(gconstpointer data)
{
    const McaFuzzTarget *target = data;
    g_autofree char *seeds = g_test_build_filename(G_TEST_DIST, "..", "fuzz", "seeds", target->name, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) directory = g_dir_open(seeds, 0, &error);
    guint accepted = 0;

    g_assert_no_error(error);
    for (const char *name; (name = g_dir_read_name(directory)) != NULL;) {
        g_autofree char *path = g_build_filename(seeds, name, NULL);
        g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, &error);
        g_assert_no_error(error);

        /* A copy of the exact size, so that ASan sees a read beyond it. */
        g_autoptr(GBytes) input =
            g_bytes_new(g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
        gboolean good = !g_str_has_prefix(name, "bad-");
        g_test_message("%s", name);
        g_assert_cmpint(target->run(input), ==, good);
        accepted += good;
    }
    g_assert_cmpuint(accepted, >, 0);

    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    target->run(nothing);
}

int
main(int argc, char **argv)
{
    g_setenv("GIO_USE_VFS", "local", TRUE);
    g_test_init(&argc, &argv, NULL);

    g_autoptr(GPtrArray) targets = mca_fuzz_list_targets();
    MCA_FOREACH (const McaFuzzTarget, target, targets) {
        g_autofree char *path = g_strconcat("/fuzz-seeds/", target->name, NULL);
        g_test_add_data_func(path, target, test_target);
    }
    return g_test_run();
}
