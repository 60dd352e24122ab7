#include "common/error.h"
#include "common/host/overlay.h"
#include "common/image/trust-policy.h"
#include "daemon/os/pull.h"
#include "daemon/registry/http.h"
#include "daemon/registry/lookup.h"

#include <string.h>

#define MACHINE "x86_64"
#define IMAGE "oci:/in-memory:stable"
#define SMALL_BYTES ((gsize)1024)
#define LARGE_BYTES ((gsize)300 * 1024)
#define BODY_BYTES ((gsize)32 * 1024 * 1024)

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

typedef struct {
    GSocketListener *listener;
    GBytes *answer;
} Server;

/* Sends as fast as the client takes it. */
static gpointer
answer_once(gpointer data)
{
    const Server *server = data;
    g_autoptr(GSocketConnection) connection = g_socket_listener_accept(server->listener, NULL, NULL, NULL);
    GInputStream *input = g_io_stream_get_input_stream(G_IO_STREAM(connection));
    char request[SMALL_BYTES];
    g_assert_cmpint(g_input_stream_read(input, request, sizeof request, NULL, NULL), >, 0);
    g_assert_true(g_output_stream_write_all(g_io_stream_get_output_stream(G_IO_STREAM(connection)),
                                            g_bytes_get_data(server->answer, NULL),
                                            g_bytes_get_size(server->answer), NULL, NULL, NULL));
    return NULL;
}

static char *
listen_on_loopback(GSocketListener *listener)
{
    g_autoptr(GSocketAddress) any_port = g_inet_socket_address_new_from_string("127.0.0.1", 0);
    g_autoptr(GSocketAddress) bound = NULL;
    g_assert_true(g_socket_listener_add_address(listener, any_port, G_SOCKET_TYPE_STREAM,
                                                G_SOCKET_PROTOCOL_TCP, NULL, &bound, NULL));
    return g_strdup_printf("http://127.0.0.1:%u/",
                           g_inet_socket_address_get_port(G_INET_SOCKET_ADDRESS(bound)));
}

/* The limit on a pull's rate waits between pieces, so a piece is its burst. */
static void
test_a_fast_server_is_read_whole_in_small_pieces(void)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", BODY_BYTES);
    gsize position = text->len;
    for (guint32 word = 0; word < BODY_BYTES / sizeof word; word++)
        g_string_append_len(text, (const char *)&word, sizeof word);
    g_autoptr(GBytes) answer = g_string_free_to_bytes(text);

    g_autoptr(GSocketListener) listener = g_socket_listener_new();
    g_autofree char *url = listen_on_loopback(listener);
    Server server = {listener, answer};
    GThread *thread = g_thread_new("server", answer_once, &server);
    g_autoptr(McaHttp) http =
        mca_http_new(g_new0(McaRegistryTls, 1), mca_proxies_new("", (const char *const[]){NULL}), TRUE, NULL);
    g_autoptr(McaHttpReply) reply = mca_http_send(http, &(McaHttpRequest){.url = url}, NULL);
    g_assert_nonnull(reply);

    const void *piece;
    for (gssize size; (size = mca_http_reply_read(reply, &piece, NULL)) != 0; position += size) {
        g_assert_cmpint(size, >, 0);
        g_assert_cmpint(size, <=, MCA_HTTP_PIECE_BYTES);
        g_assert_cmpmem(piece, size, (const char *)g_bytes_get_data(answer, NULL) + position, size);
    }
    g_assert_cmpuint(position, ==, g_bytes_get_size(answer));
    g_thread_join(thread);
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pull/reports-the-bytes-that-are-not-cached",
                    test_reports_the_bytes_that_are_not_cached);
    g_test_add_func("/pull/a-tags-digest-pins-the-content", test_a_tags_digest_pins_the_content);
    g_test_add_func("/pull/checking-asks-the-policy", test_checking_asks_the_policy_and_inspecting_does_not);
    g_test_add_func("/pull/a-fast-server-is-read-in-small-pieces",
                    test_a_fast_server_is_read_whole_in_small_pieces);
    return g_test_run();
}
