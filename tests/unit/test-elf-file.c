#include "common/collections.h"
#include "common/host/elf-file.h"

#include <elf.h>
#include <string.h>

#define MUTATED_BYTES 8192 /* the headers, and the start of the tables */

static GBytes *
read_self(void)
{
    char *data;
    gsize size;
    g_assert_true(g_file_get_contents("/proc/self/exe", &data, &size, NULL));
    return g_bytes_new_take(data, size);
}

static void
test_reads_this_program(void)
{
    g_autoptr(GBytes) bytes = read_self();
    g_autoptr(McaElf) elf = mca_elf_parse(bytes);
    g_assert_true(g_file_test(elf->interpreter, G_FILE_TEST_IS_EXECUTABLE));
    g_assert_true(g_ptr_array_find_with_equal_func(elf->needed, "libglib-2.0.so.0", g_str_equal, NULL));

    guint of_libc = 0;
    MCA_FOREACH (const McaElfVersion, version, elf->needed_versions)
        of_libc += g_str_equal(version->library, "libc.so.6") && g_str_has_prefix(version->name, "GLIBC_2.");
    g_assert_cmpuint(of_libc, >, 0);
}

typedef struct {
    Elf32_Ehdr header;
    Elf32_Phdr segments[2];
    Elf32_Dyn dynamic[5];
    Elf32_Verneed library;
    Elf32_Vernaux versions[2];
    char strings[24];
} Small;

#define BASE 0x1000
#define BE16 GUINT16_TO_BE
#define BE32 GUINT32_TO_BE
#define ADDRESS(field) BE32(BASE + offsetof(Small, field))

static Small
make_small(void)
{
    return (Small){
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2MSB},
                   .e_type = BE16(ET_DYN),
                   .e_machine = BE16(EM_PPC),
                   .e_phoff = BE32(offsetof(Small, segments)),
                   .e_phnum = BE16(2)},
        .segments = {{.p_type = BE32(PT_LOAD), .p_vaddr = BE32(BASE), .p_filesz = BE32(sizeof(Small))},
                     {.p_type = BE32(PT_DYNAMIC), .p_vaddr = ADDRESS(dynamic)}},
        .dynamic = {{(gint32)BE32(DT_NEEDED), {BE32(1)}},
                    {(gint32)BE32(DT_RUNPATH), {BE32(9)}},
                    {(gint32)BE32(DT_VERNEED), {ADDRESS(library)}},
                    {(gint32)BE32(DT_STRTAB), {ADDRESS(strings)}}},
        .library = {.vn_file = BE32(1), .vn_aux = BE32(sizeof(Elf32_Verneed))},
        .versions = {{.vna_flags = BE16(VER_FLG_WEAK),
                      .vna_name = BE32(14),
                      .vna_next = BE32(sizeof(Elf32_Vernaux))},
                     {.vna_name = BE32(18)}},
        .strings = "\0liba.so\0/own\0A_1\0A_2",
    };
}

/* From a copy of just that size, so that the sanitizers see a read beyond it. */
static McaElf *
parse(gconstpointer data, gsize size)
{
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    return mca_elf_parse(bytes);
}

static void
test_reads_another_word_size_and_byte_order(void)
{
    Small small = make_small();
    g_autoptr(McaElf) elf = parse(&small, sizeof(small));
    g_assert_cmpuint(elf->machine, ==, EM_PPC);
    g_assert_cmpstr(elf->needed->pdata[0], ==, "liba.so");
    g_assert_cmpstr(elf->runpath, ==, "/own");
    g_assert_cmpuint(elf->needed_versions->len, ==, 1);
    g_assert_cmpstr(((McaElfVersion *)elf->needed_versions->pdata[0])->name, ==, "A_2");
}

static void
test_refuses_every_truncation(void)
{
    Small small = make_small();
    for (gsize size = 0; size < sizeof(small); size++)
        g_assert_null(parse(&small, size));
}

static void
test_refuses_a_name_with_no_end(void)
{
    Small small = make_small();
    memset(small.strings + 18, 'x', sizeof(small.strings) - 18);
    g_assert_null(parse(&small, sizeof(small)));
}

static void
mutate(guint8 *data, gsize size)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    guint refused = 0;
    for (gsize at = 0; at < MIN(size, MUTATED_BYTES); at++) {
        data[at] ^= 0xff;
        g_autoptr(McaElf) elf = mca_elf_parse(bytes);
        refused += elf == NULL;
        data[at] ^= 0xff;
    }
    g_assert_cmpuint(refused, >, SELFMAG);
}

static void
test_survives_any_damaged_byte(void)
{
    Small small = make_small();
    mutate((guint8 *)&small, sizeof(small));

    gsize size;
    g_autofree guint8 *self = g_bytes_unref_to_data(read_self(), &size);
    mutate(self, size);
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/elf/reads-this-program", test_reads_this_program);
    g_test_add_func("/elf/reads-another-word-size-and-byte-order",
                    test_reads_another_word_size_and_byte_order);
    g_test_add_func("/elf/refuses-every-truncation", test_refuses_every_truncation);
    g_test_add_func("/elf/refuses-a-name-with-no-end", test_refuses_a_name_with_no_end);
    g_test_add_func("/elf/survives-any-damaged-byte", test_survives_any_damaged_byte);
    return g_test_run();
}
