#include "common/host/elf-file.h"

#include <elf.h>
#include <stddef.h>
#include <string.h>

#define MAX_NAMES 4096 /* of libraries and versions together; glibc has some dozens */
#define MAX_NAME_BYTES 16384

/* A read out of bounds gives zero and marks the file as damaged, so only loops need to look. */
typedef struct {
    const guint8 *data;
    gsize size;
    gboolean damaged;
    guint names;
    guint64 strings; /* where the dynamic string table is in the file */
    McaElf *elf;
} Reader;

typedef struct {
    guint64 type;
    guint64 offset;
    guint64 address;
    guint64 size;
} Segment;

static gboolean
holds(Reader *reader, guint64 offset, guint64 size)
{
    reader->damaged |= offset > reader->size || size > reader->size - offset;
    return !reader->damaged;
}

static guint64
read_number(Reader *reader, guint64 start, gsize offset, gsize size)
{
    if (!holds(reader, start, offset + size))
        return 0;
    guint64 number = 0;
    for (gsize i = 0; i < size; i++)
        number = number << 8 | reader->data[start + offset + (reader->elf->is_big_endian ? i : size - 1 - i)];
    return number;
}

#define READ_AS(reader, start, type, field)                                                                  \
    read_number(reader, start, offsetof(type, field), sizeof(((type *)NULL)->field))
#define READ(reader, start, type, field)                                                                     \
    ((reader)->elf->is_64_bit ? READ_AS(reader, start, Elf64_##type, field)                                  \
                              : READ_AS(reader, start, Elf32_##type, field))

static char *
read_string(Reader *reader, guint64 start, guint64 offset)
{
    reader->damaged |= ++reader->names > MAX_NAMES;
    if (!holds(reader, start, offset))
        return g_strdup("");
    const char *text = (const char *)reader->data + start + offset;
    reader->damaged |= memchr(text, '\0', MIN(reader->size - start - offset, MAX_NAME_BYTES)) == NULL;
    return g_strdup(reader->damaged ? "" : text);
}

static void
replace_string(Reader *reader, char **field, guint64 start, guint64 offset)
{
    g_free(*field);
    *field = read_string(reader, start, offset);
}

static GArray *
read_segments(Reader *reader)
{
    GArray *segments = g_array_new(FALSE, FALSE, sizeof(Segment));
    guint64 at = READ(reader, 0, Ehdr, e_phoff);
    for (guint64 left = READ(reader, 0, Ehdr, e_phnum); left > 0 && !reader->damaged; left--) {
        Segment segment = {READ(reader, at, Phdr, p_type), READ(reader, at, Phdr, p_offset),
                           READ(reader, at, Phdr, p_vaddr), READ(reader, at, Phdr, p_filesz)};
        if (segment.type == PT_LOAD && segment.size > 0)
            holds(reader, segment.offset, segment.size);
        g_array_append_val(segments, segment);
        at += reader->elf->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    }
    return segments;
}

/* From an address in memory to an offset in the file. */
static guint64
locate(Reader *reader, const GArray *segments, guint64 address)
{
    for (guint i = 0; i < segments->len; i++) {
        const Segment *segment = &g_array_index(segments, Segment, i);
        if (segment->type == PT_LOAD && address >= segment->address &&
            address - segment->address < segment->size)
            return segment->offset + (address - segment->address);
    }
    reader->damaged = TRUE;
    return 0;
}

static void
version_free(gpointer data)
{
    McaElfVersion *version = data;
    g_free(version->library);
    g_free(version->name);
    g_free(version);
}

/* The lists of versions are chains of distances, which end with zero. They are alike in both word sizes. */
static void
read_versions_of_library(Reader *reader, guint64 library)
{
    guint64 at = library + READ_AS(reader, library, Elf64_Verneed, vn_aux);
    for (guint64 step = 1; step != 0 && !reader->damaged; at += step) {
        McaElfVersion *version = g_new(McaElfVersion, 1);
        version->library =
            read_string(reader, reader->strings, READ_AS(reader, library, Elf64_Verneed, vn_file));
        version->name = read_string(reader, reader->strings, READ_AS(reader, at, Elf64_Vernaux, vna_name));
        if (READ_AS(reader, at, Elf64_Vernaux, vna_flags) & VER_FLG_WEAK)
            version_free(version);
        else
            g_ptr_array_add(reader->elf->needed_versions, version);
        step = READ_AS(reader, at, Elf64_Vernaux, vna_next);
    }
}

static void
read_needed_versions(Reader *reader, guint64 at)
{
    for (guint64 step = 1; step != 0 && !reader->damaged; at += step) {
        read_versions_of_library(reader, at);
        step = READ_AS(reader, at, Elf64_Verneed, vn_next);
    }
}

static void
read_defined_versions(Reader *reader, guint64 at)
{
    for (guint64 step = 1; step != 0 && !reader->damaged; at += step) {
        guint64 first = at + READ_AS(reader, at, Elf64_Verdef, vd_aux);
        guint64 name = READ_AS(reader, first, Elf64_Verdaux, vda_name);
        g_ptr_array_add(reader->elf->defined_versions, read_string(reader, reader->strings, name));
        step = READ_AS(reader, at, Elf64_Verdef, vd_next);
    }
}

static void
read_dynamic_entry(Reader *reader, const GArray *segments, guint64 tag, guint64 value)
{
    McaElf *elf = reader->elf;
    if (tag == DT_NEEDED)
        g_ptr_array_add(elf->needed, read_string(reader, reader->strings, value));
    else if (tag == DT_SONAME)
        replace_string(reader, &elf->soname, reader->strings, value);
    else if (tag == DT_RPATH)
        replace_string(reader, &elf->rpath, reader->strings, value);
    else if (tag == DT_RUNPATH)
        replace_string(reader, &elf->runpath, reader->strings, value);
    else if (tag == DT_VERNEED)
        read_needed_versions(reader, locate(reader, segments, value));
    else if (tag == DT_VERDEF)
        read_defined_versions(reader, locate(reader, segments, value));
}

static void
read_dynamic(Reader *reader, const GArray *segments, guint64 start)
{
    gsize step = reader->elf->is_64_bit ? sizeof(Elf64_Dyn) : sizeof(Elf32_Dyn);
    guint64 end = start;
    guint64 strings = 0;
    for (; READ(reader, end, Dyn, d_tag) != DT_NULL; end += step)
        if (READ(reader, end, Dyn, d_tag) == DT_STRTAB)
            strings = READ(reader, end, Dyn, d_un);

    reader->strings = locate(reader, segments, strings);
    for (guint64 at = start; at < end && !reader->damaged; at += step)
        read_dynamic_entry(reader, segments, READ(reader, at, Dyn, d_tag), READ(reader, at, Dyn, d_un));
}

static const Segment *
find_segment(const GArray *segments, guint64 type)
{
    for (guint i = 0; i < segments->len; i++)
        if (g_array_index(segments, Segment, i).type == type)
            return &g_array_index(segments, Segment, i);
    return NULL;
}

McaElf *
mca_elf_parse(GBytes *bytes)
{
    Reader reader = {0};
    reader.data = g_bytes_get_data(bytes, &reader.size);
    if (!holds(&reader, 0, EI_NIDENT) || memcmp(reader.data, ELFMAG, SELFMAG) != 0)
        return NULL;

    g_autoptr(McaElf) elf = g_new0(McaElf, 1);
    reader.elf = elf;
    elf->is_64_bit = reader.data[EI_CLASS] == ELFCLASS64;
    elf->is_big_endian = reader.data[EI_DATA] == ELFDATA2MSB;
    elf->machine = READ(&reader, 0, Ehdr, e_machine);
    elf->needed = g_ptr_array_new_with_free_func(g_free);
    elf->needed_versions = g_ptr_array_new_with_free_func(version_free);
    elf->defined_versions = g_ptr_array_new_with_free_func(g_free);
    guint64 type = READ(&reader, 0, Ehdr, e_type);
    if (type != ET_EXEC && type != ET_DYN)
        return NULL;

    g_autoptr(GArray) segments = read_segments(&reader);
    const Segment *interpreter = find_segment(segments, PT_INTERP);
    if (interpreter != NULL)
        elf->interpreter = read_string(&reader, interpreter->offset, 0);
    const Segment *dynamic = find_segment(segments, PT_DYNAMIC);
    if (dynamic != NULL)
        read_dynamic(&reader, segments, locate(&reader, segments, dynamic->address));
    return reader.damaged ? NULL : g_steal_pointer(&elf);
}

void
mca_elf_free(McaElf *elf)
{
    g_free(elf->interpreter);
    g_free(elf->soname);
    g_free(elf->rpath);
    g_free(elf->runpath);
    g_ptr_array_unref(elf->needed);
    g_ptr_array_unref(elf->needed_versions);
    g_ptr_array_unref(elf->defined_versions);
    g_free(elf);
}

gboolean
mca_elf_same_architecture(const McaElf *a, const McaElf *b)
{
    return a->machine == b->machine && a->is_64_bit == b->is_64_bit && a->is_big_endian == b->is_big_endian;
}
