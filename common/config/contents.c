#include "common/config/contents.h"

#include "common/buffer.h"
#include "common/config/data-url.h"
#include "common/digest.h"
#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"

#include <gio/gio.h>
#include <string.h>

#define INFLATE_CHUNK_BYTES (64 * MCA_KIB)
#define MAX_SCHEME_BYTES 5

/* Stops as soon as @out is larger than @max_bytes. Members that follow each other are joined. */
static gboolean
inflate(GBytes *packed, gsize max_bytes, McaBuffer *out, GError **error)
{
    g_autoptr(GZlibDecompressor) zlib = g_zlib_decompressor_new(G_ZLIB_COMPRESSOR_FORMAT_GZIP);
    g_autofree guint8 *chunk = g_malloc(INFLATE_CHUNK_BYTES);
    gsize left;
    const char *in = g_bytes_get_data(packed, &left);
    GConverterResult result;

    do {
        gsize taken = 0;
        gsize given = 0;
        result = g_converter_convert(G_CONVERTER(zlib), left > 0 ? in : "", left, chunk, INFLATE_CHUNK_BYTES,
                                     G_CONVERTER_INPUT_AT_END, &taken, &given, NULL);
        if (result == G_CONVERTER_ERROR)
            return mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                            "contents.compression is gzip, but the data is not gzip or is damaged; "
                            "remove compression, or compress the data");
        mca_buffer_append(out, chunk, given);
        in += taken;
        left -= taken;
        if (result == G_CONVERTER_FINISHED)
            g_converter_reset(G_CONVERTER(zlib));
    } while ((result != G_CONVERTER_FINISHED || left > 0) && out->size <= max_bytes);

    return TRUE;
}

static gboolean
check_hash(GBytes *contents, const char *hash, GError **error)
{
    gsize digits = g_str_has_prefix(hash, "sha256-") ? 64 : g_str_has_prefix(hash, "sha512-") ? 128 : 0;
    gsize prefix = strlen("sha256-");
    if (digits == 0 || strlen(hash) != prefix + digits)
        return mca_fail(
            error, MCA_ERROR_INVALID_CONFIG,
            "contents.verification.hash is malformed; write sha256- and 64 hex digits, or sha512- and 128");

    /* The right hash is not shown: it would let a reader of the log test guesses at a short secret. */
    g_autofree char *algorithm = g_strndup(hash, prefix - 1);
    g_autofree char *actual = mca_digest_bytes(algorithm, contents);
    if (g_ascii_strcasecmp(actual, hash + prefix) != 0)
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                        "contents.verification.hash does not match the contents; correct the source, or give "
                        "what %ssum prints for the uncompressed file",
                        algorithm);
    return TRUE;
}

static GBytes *
decode_source(const char *source, GError **error)
{
    if (source[0] == '\0')
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                                 "contents.source is \"\"; for an empty file write \"data:,\""));

    /* The rest of a URL may hold a password. */
    g_autofree char *start = g_strndup(source, MAX_SCHEME_BYTES + strlen(":"));
    g_autofree char *scheme = g_uri_parse_scheme(start);
    if (scheme != NULL && g_str_has_prefix(source + strlen(scheme), strcmp(scheme, "arn") == 0 ? ":" : "://"))
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                                 "contents.source is a remote source (%s), and those are not fetched; "
                                 "put the file in the config as data:;base64,DATA",
                                 scheme));

    GBytes *contents = mca_data_url_decode(source, error);
    if (contents == NULL)
        mca_prefix_error(error, "contents.source");
    return contents;
}

GBytes *
mca_contents_decode(const char *source, const char *compression, const char *hash, gsize *budget,
                    GError **error)
{
    if (!mca_text_is_empty(compression) && !g_str_equal(compression, "gzip"))
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                                 "contents.compression \"%s\" is unknown; write gzip, or remove it",
                                 compression));

    g_autoptr(GBytes) contents = decode_source(source, error);
    if (contents == NULL)
        return NULL;

    gsize max_bytes = MIN(*budget, MCA_MAX_FILE_BYTES);
    gboolean intact = TRUE;
    if (!mca_text_is_empty(compression)) {
        g_autoptr(GBytes) packed = contents;
        McaBuffer inflated = {0};
        intact = inflate(packed, max_bytes, &inflated, error);
        contents = mca_buffer_steal(&inflated);
    }
    *budget -= MIN(*budget, g_bytes_get_size(contents));

    if (!intact)
        return NULL;
    if (g_bytes_get_size(contents) > max_bytes)
        return mca_null(mca_fail(
            error, MCA_ERROR_INVALID_CONFIG,
            "contents exceed %zu MiB for one file or %zu MiB for all; put large files in the OS image",
            MCA_MAX_FILE_BYTES / MCA_MIB, MCA_MAX_CONFIG_BYTES / MCA_MIB));
    if (hash != NULL && !check_hash(contents, hash, error))
        return NULL;
    return g_steal_pointer(&contents);
}

char *
mca_contents_pack(GBytes *contents)
{
    g_autoptr(GZlibCompressor) zlib = g_zlib_compressor_new(G_ZLIB_COMPRESSOR_FORMAT_GZIP, -1);
    g_autoptr(GOutputStream) memory = g_memory_output_stream_new_resizable();
    g_autoptr(GOutputStream) stream = g_converter_output_stream_new(memory, G_CONVERTER(zlib));

    /* Neither can fail in memory. */
    g_output_stream_write_all(stream, g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), NULL,
                              NULL, NULL);
    g_output_stream_close(stream, NULL, NULL);

    g_autoptr(GBytes) packed = g_memory_output_stream_steal_as_bytes(G_MEMORY_OUTPUT_STREAM(memory));
    g_autofree char *text = g_base64_encode(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    return g_strconcat("data:;base64,", text, NULL);
}
