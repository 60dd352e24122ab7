#include "daemon/source/checkout.h"

#include "common/text.h"

#define SHA1_DIGITS 40
#define SHA256_DIGITS 64

/* A lock stays if git is killed, and so do the others until a conflict is resolved. */
static const char *const obstacles[] = {"index.lock",  "HEAD.lock",    "MERGE_HEAD",  "CHERRY_PICK_HEAD",
                                        "REVERT_HEAD", "rebase-merge", "rebase-apply"};

static McaInode *
look_up(McaTree *tree, const char *directory, const char *name, McaLookup depth)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_TRUSTING, NULL);
    McaInode *inode = resolved != NULL ? mca_tree_lookup(tree, resolved, depth, NULL) : NULL;
    return inode != NULL ? inode : mca_inode_new_absent();
}

/* Empty if there is no such file. */
static char *
read_text(McaTree *tree, const char *directory, const char *name)
{
    g_autoptr(McaInode) file = look_up(tree, directory, name, MCA_LOOKUP_CONTENTS);
    return g_strstrip(mca_text_from_bytes(file->contents));
}

static char *
follow(const char *directory, const char *path)
{
    return g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(directory, path, NULL);
}

/* A repository of all /etc is etckeeper's, which records and does not feed. One that a third user has made
 * further up, as anyone may in /tmp, must not be able to hold updates. */
static char *
find_git_directory(McaTree *tree, const char *resolved)
{
    g_autoptr(McaInode) source = look_up(tree, resolved, NULL, MCA_LOOKUP_METADATA);
    g_autofree char *top = g_strdup(resolved);

    while (!g_str_equal(top, "/") && !g_str_equal(top, "/etc")) {
        g_autoptr(McaInode) git = look_up(tree, top, ".git", MCA_LOOKUP_METADATA);
        gboolean trusted = git->uid == 0 || git->uid == source->uid;
        if (trusted && git->type == MCA_INODE_DIRECTORY)
            return g_build_filename(top, ".git", NULL);
        if (trusted && git->type == MCA_INODE_FILE) {
            g_autofree char *text = read_text(tree, top, ".git");
            return g_str_has_prefix(text, "gitdir: ") ? follow(top, text + strlen("gitdir: ")) : NULL;
        }

        g_autofree char *below = top;
        top = g_path_get_dirname(below);
    }
    return NULL;
}

static char *
find_packed(McaTree *tree, const char *common, const char *name)
{
    g_autofree char *packed = read_text(tree, common, "packed-refs");
    g_autoptr(GString) line = g_string_new(NULL);

    for (const char *cursor = packed; mca_text_next_line(&cursor, line);) {
        const char *space = strchr(line->str, ' ');
        if (space != NULL && g_str_equal(space + 1, name))
            return g_strndup(line->str, space - line->str);
    }
    return g_strdup("");
}

/* A linked working tree has its own HEAD, and shares the branches. */
static char *
read_branch(McaTree *tree, const char *git, const char *name)
{
    g_autofree char *way = read_text(tree, git, "commondir");
    g_autofree char *common = follow(git, way);
    g_autofree char *loose = read_text(tree, common, name);
    return loose[0] != '\0' ? g_steal_pointer(&loose) : find_packed(tree, common, name);
}

static char *
read_revision(McaTree *tree, const char *git)
{
    g_autofree char *head = read_text(tree, git, "HEAD");
    g_autofree char *commit =
        g_str_has_prefix(head, "ref: ") ? read_branch(tree, git, head + strlen("ref: ")) : g_strdup(head);
    gsize digits = strspn(commit, "0123456789abcdef");

    return commit[digits] == '\0' && (digits == SHA1_DIGITS || digits == SHA256_DIGITS)
               ? g_steal_pointer(&commit)
               : NULL;
}

McaCheckout *
mca_checkout_new(McaTree *tree, const char *path)
{
    McaCheckout *checkout = g_new0(McaCheckout, 1);
    checkout->resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_TRUSTING, NULL);

    g_autofree char *git = checkout->resolved != NULL ? find_git_directory(tree, checkout->resolved) : NULL;
    if (git == NULL)
        return checkout;

    for (gsize i = 0; i < G_N_ELEMENTS(obstacles) && checkout->obstacle == NULL; i++) {
        g_autoptr(McaInode) mark = look_up(tree, git, obstacles[i], MCA_LOOKUP_METADATA);
        if (mark->type != MCA_INODE_ABSENT)
            checkout->obstacle = g_build_filename(git, obstacles[i], NULL);
    }

    g_autoptr(McaInode) index = look_up(tree, git, "index", MCA_LOOKUP_METADATA);
    checkout->index = index->number;
    checkout->revision = read_revision(tree, git);
    return checkout;
}

void
mca_checkout_free(McaCheckout *checkout)
{
    g_free(checkout->resolved);
    g_free(checkout->revision);
    g_free(checkout->obstacle);
    g_free(checkout);
}

gboolean
mca_checkout_is_steady(const McaCheckout *before, const McaCheckout *after)
{
    return before->obstacle == NULL && after->obstacle == NULL && before->index == after->index &&
           g_strcmp0(before->resolved, after->resolved) == 0 &&
           g_strcmp0(before->revision, after->revision) == 0;
}
