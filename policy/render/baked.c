#include "policy/render/baked.h"

#include "common/collections.h"
#include "common/paths.h"
#include "common/secrets.h"
#include "common/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#define ANCHORS_DIR "/etc/pki/ca-trust/source/anchors"
#define CERTIFICATE_PATTERN "-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\\s]++-----END CERTIFICATE-----"

typedef struct {
    struct archive *archive;
    GPtrArray *closed; /* the paths of the config's directories that not everyone may enter */
    McaBaked result;
} Baking;

static gboolean
is_in_closed_directory(const Baking *baking, const char *path)
{
    MCA_FOREACH (const char, directory, baking->closed)
        if (mca_path_is_within(path, directory))
            return TRUE;
    return FALSE;
}

/* Certificates are public, and among many, some spell a sign of a secret by chance. */
static char *
drop_certificates(const char *text)
{
    g_autoptr(GRegex) certificate = g_regex_new(CERTIFICATE_PATTERN, G_REGEX_RAW, 0, NULL);
    char *rest = g_regex_replace_literal(certificate, text, -1, 0, "", 0, NULL);

    return rest != NULL ? rest : g_strdup(text);
}

static gboolean
looks_secret(const char *text)
{
    g_autoptr(GString) line = g_string_new(NULL);

    for (const char *cursor = text; mca_text_next_line(&cursor, line);)
        if (mca_line_sets_environment(line->str))
            return TRUE;
    return mca_text_may_be_secret(text);
}

static gboolean
may_hold_secret(const McaEntry *file)
{
    g_autofree char *text = mca_text_from_bytes(file->contents);

    /* What is not text cannot be judged. */
    if (!g_utf8_validate_len(text, g_bytes_get_size(file->contents), NULL))
        return TRUE;

    /* OpenShift gives its bundle of CAs the mode 0600, and the user's steps may need them. */
    g_autofree char *rest = drop_certificates(text);
    gboolean is_anchor = mca_path_is_within(file->path, ANCHORS_DIR) && !g_str_equal(rest, text);
    gboolean is_private = file->mode != MCA_UNSET && (file->mode & S_IROTH) == 0;
    return (is_private && !is_anchor) || looks_secret(rest);
}

static const char *
find_objection(const Baking *baking, const McaEntry *entry)
{
    if (!mca_path_is_within(entry->path, "/etc") || mca_path_is_within(entry->path, MCA_RECORDS_DIR))
        return "no update brings that path from an image";
    if (entry->type != MCA_INODE_SYMLINK && entry->contents == NULL)
        return "it depends on what the host has";
    if (!mca_entry_is_roots(entry))
        return "it is not root's";
    if (is_in_closed_directory(baking, entry->path) || mca_path_may_be_secret(entry->path) ||
        (entry->contents != NULL && may_hold_secret(entry)))
        return "it may hold a secret";
    return NULL;
}

/* The archive has no directories, since those would replace the modes and owners of the OS's own. */
static void
add(Baking *baking, const McaEntry *entry)
{
    const char *objection = find_objection(baking, entry);
    if (objection != NULL) {
        g_ptr_array_add(baking->result.left_out, g_strdup_printf("%s: %s", entry->path, objection));
        return;
    }

    gsize size = 0;
    const void *data = entry->contents != NULL ? g_bytes_get_data(entry->contents, &size) : NULL;
    mode_t mode = entry->mode != MCA_UNSET ? (mode_t)entry->mode : 0644;
    struct archive_entry *header = archive_entry_new();

    archive_entry_copy_pathname(header, entry->path + 1);
    archive_entry_copy_symlink(header, entry->target);
    archive_entry_set_mode(header, entry->type == MCA_INODE_SYMLINK ? AE_IFLNK | 0777 : AE_IFREG | mode);
    archive_entry_set_size(header, (la_int64_t)size);
    archive_write_header(baking->archive, header);
    if (size > 0)
        archive_write_data(baking->archive, data, size);
    archive_entry_free(header);
    baking->result.has_anchors |= size > 0 && mca_path_is_within(entry->path, ANCHORS_DIR);
}

static void
add_unit_file(Baking *baking, const char *unit, const char *dropin, GBytes *contents)
{
    if (contents == NULL || g_bytes_get_size(contents) == 0)
        return;
    g_autofree char *path = g_strconcat(MCA_UNITS_DIR "/", unit, dropin != NULL ? ".d/" : NULL, dropin, NULL);
    add(baking, &(McaEntry){.path = path, .type = MCA_INODE_FILE, .mode = MCA_UNSET, .contents = contents});
}

static la_ssize_t
append(struct archive *archive, void *bytes, const void *data, size_t size)
{
    g_byte_array_append(bytes, data, (guint)size);
    return (la_ssize_t)size;
}

McaBaked
mca_bake(const McaConfig *config)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(GPtrArray) closed = g_ptr_array_new();
    Baking baking = {archive_write_new(), closed, {.left_out = g_ptr_array_new_with_free_func(g_free)}};

    /* This format takes any name as it is, so that writing to memory cannot fail. */
    archive_write_set_format_gnutar(baking.archive);
    archive_write_open(baking.archive, bytes, NULL, append, NULL);

    MCA_FOREACH (const McaEntry, entry, config->entries) {
        if (entry->type != MCA_INODE_DIRECTORY)
            add(&baking, entry);
        else if (entry->mode != MCA_UNSET && (entry->mode & S_IXOTH) == 0)
            g_ptr_array_add(closed, entry->path);
    }
    MCA_FOREACH (const McaUnit, unit, config->units) {
        if (unit->mask != MCA_CHOICE_YES)
            add_unit_file(&baking, unit->name, NULL, unit->contents);
        MCA_FOREACH (const McaDropin, dropin, unit->dropins)
            add_unit_file(&baking, unit->name, dropin->name, dropin->contents);
    }

    gboolean empty = archive_file_count(baking.archive) == 0;
    archive_write_free(baking.archive);
    baking.result.tar = empty ? NULL : g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
    return baking.result;
}

void
mca_baked_clear(McaBaked *baked)
{
    g_clear_pointer(&baked->tar, g_bytes_unref);
    g_clear_pointer(&baked->left_out, g_ptr_array_unref);
}
