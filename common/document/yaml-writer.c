#include "common/document/yaml-writer.h"

#include "common/document/yaml-reader.h"
#include "common/text.h"

#include <string.h>
#include <yaml.h>

static int
append_output(void *text, unsigned char *buffer, size_t size)
{
    g_string_append_len(text, (const char *)buffer, (gssize)size);
    return 1;
}

static int
add_string(yaml_document_t *document, const char *text)
{
    /* What starts like a number is a date or a time to some readers. */
    g_autoptr(json_t) unquoted = mca_yaml_read_plain(text);
    gboolean ambiguous = !json_is_string(unquoted) || g_str_equal(text, "<<") || g_str_equal(text, "=") ||
                         (text[0] == '.' && strlen(text) == strlen(".inf")) ||
                         (g_ascii_isdigit(text[0]) &&
                          (strchr(text, ':') != NULL || g_pattern_match_simple("?\?\?\?-?\?-?\?", text)));

    yaml_scalar_style_t style = YAML_ANY_SCALAR_STYLE;
    if (strchr(text, '\n') != NULL)
        style = YAML_LITERAL_SCALAR_STYLE;
    else if (ambiguous)
        style = YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1, style);
}

static int
add_value(yaml_document_t *document, json_t *value)
{
    const char *key;
    size_t i;
    json_t *child;

    if (json_is_string(value))
        return add_string(document, json_string_value(value));
    if (json_is_array(value)) {
        int sequence = yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
        json_array_foreach (value, i, child)
            yaml_document_append_sequence_item(document, sequence, add_value(document, child));
        return sequence;
    }
    if (json_is_object(value)) {
        int mapping = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
        json_object_foreach (value, key, child) {
            int name = add_string(document, key);
            yaml_document_append_mapping_pair(document, mapping, name, add_value(document, child));
        }
        return mapping;
    }

    g_autoptr(GBytes) dumped = mca_json_dump(value, 0);
    g_autofree char *text = mca_text_from_bytes(dumped);
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)g_strchomp(text), -1,
                                    YAML_PLAIN_SCALAR_STYLE);
}

char *
mca_yaml_write(json_t *value)
{
    GString *text = g_string_new(NULL);
    yaml_document_t document;
    yaml_emitter_t emitter;

    if (!yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1) || !yaml_emitter_initialize(&emitter))
        g_error("out of memory");
    add_value(&document, value);

    yaml_emitter_set_output(&emitter, append_output, text);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    /* This also frees the document. jansson's strings are valid UTF-8, which leaves only memory to fail on.
     */
    if (!yaml_emitter_dump(&emitter, &document) || !yaml_emitter_close(&emitter))
        g_error("writing YAML: %s", emitter.problem);
    yaml_emitter_delete(&emitter);
    return g_string_free(text, FALSE);
}
