/* What stands at one path: a value that is shared by reference and not changed once it is shared. */
#pragma once

#include <glib.h>

/* The journal stores these numbers. */
typedef enum {
    MCA_INODE_ABSENT = 0,
    MCA_INODE_FILE = 1,
    MCA_INODE_DIRECTORY = 2,
    MCA_INODE_SYMLINK = 3,
    MCA_INODE_HARDLINK = 4, /* only ever wanted: a tree shows it as a file */
    MCA_INODE_SPECIAL = 5,  /* only ever found: a device, socket or FIFO */
} McaInodeType;

typedef struct {
    McaInodeType type;
    guint32 mode; /* permission bits alone; 0777 for a symlink */
    guint32 uid;
    guint32 gid;
    GBytes *contents; /* of a file, if they were asked for */
    char *target;     /* of a link */
    GVariant *xattrs; /* a(ayay) or NULL; they return with an original, and are not compared */
    guint64 size;     /* of a file that was looked up */
    char *checksum;   /* or NULL; inodes with equal ones are equal, and so is all that is below them */
    guint64 device;   /* with @number, tells hard links of one file; 0 where there is no disk */
    guint64 number;
} McaInode;

McaInode *mca_inode_new(McaInodeType type, guint32 mode, guint32 uid, guint32 gid);
McaInode *mca_inode_new_absent(void);
McaInode *mca_inode_new_file(GBytes *contents, guint32 mode, guint32 uid, guint32 gid);
McaInode *mca_inode_new_symlink(const char *target, guint32 uid, guint32 gid);
McaInode *mca_inode_ref(McaInode *inode);
void mca_inode_unref(McaInode *inode);

/* Compares type, mode, owner, contents and target. Files must have their contents. */
gboolean mca_inode_equal(const McaInode *a, const McaInode *b);

/* A hash of what mca_inode_equal() compares. */
char *mca_inode_fingerprint(const McaInode *inode);

/* "a file", "a directory" and so on, for messages. */
const char *mca_inode_describe(const McaInode *inode);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaInode, mca_inode_unref)
