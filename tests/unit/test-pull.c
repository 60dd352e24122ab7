#include "common/error.h"
#include "common/host/overlay.h"
#include "common/image/trust-policy.h"
#include "daemon/os/pull.h"
#include "daemon/registry/lookup.h"

#include <string.h>

#define MACHINE "x86_64"
#define IMAGE "oci:/in-memory:stable"
#define SMALL_BYTES ((gsize)1024)
#define LARGE_BYTES ((gsize)300 * 1024)

typedef struct {
    guint calls;
    guint64 done;
    guint64 total;
} Reports;

static void
put(McaTree *host, const char *path, GBytes *contents)
{
    g_autoptr(McaInode) file = mca_inode_new_file(contents, 0644, 0, 0);
    mca_overlay_set(host, path, file);
}

/* These two take what they are given, and return its descriptor. */
static json_t *
add_blob(McaTree *host, GBytes *given)
{
    g_autoptr(GBytes) blob = given;
    g_autofree char *digest = mca_oci_digest_of(blob);
    g_autofree char *path = g_strconcat("/in-memory/blobs/sha256/", strchr(digest, ':') + 1, NULL);
    put(host, path, blob);
    return json_pack("{ss sI}", "digest", digest, "size", (json_int_t)g_bytes_get_size(blob));
}

static json_t *
add_document(McaTree *host, json_t *given)
{
    g_autoptr(json_t) document = given;
    return add_blob(host, mca_json_dump(document, 0));
}

/* Moves the tag to an index with one image, whose layers are empty archives of @sizes, up to a 0. Returns
 * the digest of the image's manifest. */
static char *
publish(McaTree *host, const char *version, const gsize *sizes)
{
    json_t *layers = json_array();
    for (; *sizes > 0; sizes++)
        json_array_append_new(layers, add_blob(host, g_bytes_new_take(g_malloc0(*sizes), *sizes)));
    json_t *config =
        add_document(host, json_pack("{s{s{ss si}}}", "config", "Labels", "version", version, "odd", 7));
    json_t *image =
        add_document(host, json_pack("{si so so}", "schemaVersion", 2, "config", config, "layers", layers));
    char *digest = g_strdup(mca_json_get_string(image, "digest"));

    json_t *index = add_document(host, json_pack("{si s[o]}", "schemaVersion", 2, "manifests", image));
    json_object_set_new(index, "annotations",
                        json_pack("{ss}", "org.opencontainers.image.ref.name", "stable"));
    g_autoptr(json_t) top = json_pack("{s[o]}", "manifests", index);
    g_autoptr(GBytes) text = mca_json_dump(top, 0);
    g_autoptr(McaInode) directory = mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0);
    mca_overlay_set(host, "/in-memory", directory);
    put(host, "/in-memory/index.json", text);
    return digest;
}

static void
note_report(gpointer data, const char *image, guint64 done, guint64 total)
{
    Reports *reports = data;
    g_assert_cmpstr(image, ==, IMAGE);
    g_assert_cmpuint(done, >=, reports->done);
    *reports = (Reports){reports->calls + 1, done, total};
}

static McaImage *
pull(McaStore *store, McaTree *host, const char *tag_digest, Reports *reports)
{
    g_autoptr(GError) error = NULL;
    const McaPuller puller = {
        .store = store, .host = host, .machine = MACHINE, .progress = {note_report, reports}};
    *reports = (Reports){0};
    McaImage *image = mca_pull(&puller, IMAGE, tag_digest, &error);
    g_assert_no_error(error);
    return image;
}

static void
test_reports_the_bytes_that_are_not_cached(void)
{
    g_autoptr(McaStore) store = mca_store_new_temporary(NULL, NULL);
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    Reports reports;

    g_free(publish(host, "1", (gsize[]){SMALL_BYTES, 0}));
    mca_image_free(pull(store, host, NULL, &reports));
    g_assert_cmpuint(reports.total, ==, SMALL_BYTES);

    g_free(publish(host, "2", (gsize[]){SMALL_BYTES, LARGE_BYTES, LARGE_BYTES, 0}));
    mca_image_free(pull(store, host, NULL, &reports));
    g_assert_cmpuint(reports.calls, >, 2);
    g_assert_cmpuint(reports.total, ==, LARGE_BYTES);
    g_assert_cmpuint(reports.done, ==, LARGE_BYTES);
}

static void
test_a_tags_digest_pins_the_content(void)
{
    g_autoptr(McaStore) store = mca_store_new_temporary(NULL, NULL);
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autofree char *manifest = publish(host, "1", (gsize[]){SMALL_BYTES, 0});
    g_autofree char *pinned = NULL;
    g_assert_true(mca_registry_look_up_tag(IMAGE, host, &pinned, NULL));
    g_free(publish(host, "2", (gsize[]){SMALL_BYTES, 0}));

    Reports reports;
    g_autoptr(McaImage) image = pull(store, host, pinned, &reports);
    g_assert_cmpstr(image->config->version, ==, "1");
    g_assert_cmpstr(image->digest, ==, pinned);
    g_assert_cmpstr(image->manifest_digest, ==, manifest);
}

static void
test_checking_asks_the_policy_and_inspecting_does_not(void)
{
    static const char rejection[] = "{\"default\": [{\"type\": \"reject\"}]}";
    g_autoptr(McaTree) host = mca_overlay_new(NULL);
    g_autofree char *manifest = publish(host, "1", (gsize[]){SMALL_BYTES, 0});
    g_autofree char *found = NULL;
    g_assert_true(mca_registry_check_image(IMAGE, NULL, host, MACHINE, &found, NULL));
    g_assert_cmpstr(found, ==, manifest);

    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) policy = g_bytes_new_static(rejection, strlen(rejection));
    put(host, MCA_TRUST_POLICY_FILE, policy);
    g_assert_false(mca_registry_check_image(IMAGE, NULL, host, MACHINE, NULL, &error));
    g_assert_error(error, MCA_ERROR, MCA_ERROR_IMAGE_NOT_TRUSTED);

    g_autoptr(McaOciConfig) config = mca_registry_inspect(IMAGE, host, MACHINE, NULL);
    g_assert_cmpuint(g_hash_table_size(config->labels), ==, 1);
    g_assert_cmpstr(g_hash_table_lookup(config->labels, "version"), ==, "1");
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pull/reports-the-bytes-that-are-not-cached",
                    test_reports_the_bytes_that_are_not_cached);
    g_test_add_func("/pull/a-tags-digest-pins-the-content", test_a_tags_digest_pins_the_content);
    g_test_add_func("/pull/checking-asks-the-policy", test_checking_asks_the_policy_and_inspecting_does_not);
    return g_test_run();
}
