/* What the kernel and the dynamic loader read of an ELF file before they start it, for any architecture. */
#pragma once

#include <glib.h>

typedef struct {
    char *library; /* as it is named among the needed ones */
    char *name;    /* such as GLIBC_2.38 */
} McaElfVersion;

/* Each string may be NULL. */
typedef struct {
    gboolean is_64_bit;
    gboolean is_big_endian;
    guint machine; /* EM_X86_64 and the like */
    char *interpreter;
    char *soname;
    char *rpath;
    char *runpath;
    GPtrArray *needed;           /* char * */
    GPtrArray *needed_versions;  /* McaElfVersion; without the weak ones */
    GPtrArray *defined_versions; /* char * */
} McaElf;

/* NULL unless @bytes are an executable or a shared library with all of its segments and tables. */
McaElf *mca_elf_parse(GBytes *bytes);
void mca_elf_free(McaElf *elf);

/* Whether one process can hold both. */
gboolean mca_elf_same_architecture(const McaElf *a, const McaElf *b);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaElf, mca_elf_free)
