/* From the drafted tree to steps, and from steps to the changes that a user reads. */
#include "common/collections.h"
#include "common/host/overlay.h"
#include "common/names.h"
#include "common/paths.h"
#include "policy/plan/draft.h"

#include <sys/stat.h>

/* A hard link of ours has to part from its target, even to become a file with the same bytes. */
static gboolean
stays(McaDraft *draft, const char *path, const McaInode *found, const McaInode *wanted)
{
    const McaRecord *record = g_hash_table_lookup(draft->old->records, path);
    gboolean hard_link = found->type == MCA_INODE_FILE && record != NULL && record->kind == MCA_KIND_LINK &&
                         record->fingerprint == NULL;
    return !hard_link && mca_inode_equal(found, wanted);
}

static gboolean
is_in_place(McaDraft *draft, const char *path, const McaInode *found, const McaInode *wanted)
{
    if (wanted->type != MCA_INODE_HARDLINK)
        return stays(draft, path, found, wanted);

    /* A target that is rewritten becomes another inode, which the link has to follow. */
    g_autoptr(McaInode) target =
        mca_draft_lookup(draft, draft->facts->tree, wanted->target, MCA_LOOKUP_CONTENTS);
    g_autoptr(McaInode) next = mca_draft_lookup(draft, draft->tree, wanted->target, MCA_LOOKUP_CONTENTS);
    return found->type == MCA_INODE_FILE && found->device == target->device &&
           found->number == target->number && stays(draft, wanted->target, target, next);
}

/* The kinds of difference, never the contents. */
static char *
describe_difference(const McaInode *before, const McaInode *after)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);

    if (before->type != after->type)
        return g_strdup_printf("%s -> %s", mca_inode_describe(before), mca_inode_describe(after));
    if (before->type == MCA_INODE_FILE && !g_bytes_equal(before->contents, after->contents))
        g_ptr_array_add(parts, g_strdup("contents"));
    if (g_strcmp0(before->target, after->target) != 0)
        g_ptr_array_add(parts, g_strdup_printf("target %s -> %s", before->target, after->target));
    if (before->mode != after->mode)
        g_ptr_array_add(parts, g_strdup_printf("mode %04o -> %04o", before->mode, after->mode));
    if (before->uid != after->uid || before->gid != after->gid)
        g_ptr_array_add(
            parts, g_strdup_printf("owner %u:%u -> %u:%u", before->uid, before->gid, after->uid, after->gid));
    if (parts->len == 0)
        return g_strdup("a hard link -> a file");
    g_ptr_array_add(parts, NULL);
    return g_strjoinv(", ", (GStrv)parts->pdata);
}

static char *
describe_unit_step(const McaStep *step, const char *name)
{
    const char *part =
        step->path + (mca_path_is_within(step->path, MCA_UNITS_DIR) ? strlen(MCA_UNITS_DIR "/") : 0);
    gboolean gone = step->after->type == MCA_INODE_ABSENT;

    if (g_strcmp0(step->after->target, "/dev/null") == 0)
        return g_strdup("mask");
    if (g_strcmp0(step->before->target, "/dev/null") == 0)
        return g_strdup("unmask");
    if (g_str_equal(part, name))
        return g_strdup(gone ? "remove the unit file" : "write the unit file");
    if (g_str_has_suffix(part, ".conf"))
        return g_strdup_printf("%s drop-in %s", gone ? "remove" : "write", strrchr(step->path, '/') + 1);
    return g_strdup_printf("%s %s", gone ? "unlink" : "link", part);
}

static const McaChange *
note_change(McaDraft *draft, const McaStep *step)
{
    const McaRecord *claimed = g_hash_table_lookup(draft->new->records, step->path);
    const McaRecord *known = g_hash_table_lookup(draft->old->records, step->path);
    const McaRecord *record = claimed != NULL && claimed->kind != MCA_KIND_PARENT ? claimed : known;
    if (record == NULL || record->kind == MCA_KIND_PARENT)
        return NULL;

    /* Ignition has enabled the unit. This is only the link that the first boot would make. */
    if (record == claimed && record->kind == MCA_KIND_UNIT && step->before->type == MCA_INODE_ABSENT &&
        step->after->type == MCA_INODE_SYMLINK && !g_str_equal(step->after->target, "/dev/null") &&
        mca_draft_awaits_preset(draft, record->name))
        return NULL;

    McaVerb verb = MCA_VERB_ADD;
    g_autofree char *detail = NULL;
    if (record->kind == MCA_KIND_UNIT || record->kind == MCA_KIND_USER) {
        verb = mca_draft_get_verb(draft, record->kind, record->name);
        detail =
            record->kind == MCA_KIND_UNIT ? describe_unit_step(step, record->name) : g_strdup("SSH keys");
    } else if (record != claimed) {
        verb = MCA_VERB_REMOVE;
        detail = g_strdup(step->after->type != MCA_INODE_ABSENT && claimed == NULL ? "the original comes back"
                                                                                   : NULL);
    } else if (step->before->type != MCA_INODE_ABSENT) {
        verb = MCA_VERB_CHANGE;
        detail = describe_difference(step->before, step->after);
    }
    return mca_draft_note_change(draft, record->kind, verb, record->name, detail);
}

static gboolean
is_closed(McaDraft *draft, McaTree *tree, const char *directory)
{
    g_autoptr(McaInode) inode = mca_draft_lookup(draft, tree, directory, MCA_LOOKUP_METADATA);
    return inode->type == MCA_INODE_DIRECTORY && (inode->mode & S_IXOTH) == 0;
}

/* @open holds the directories that are known to be open all the way down. */
static gboolean
is_guarded(McaDraft *draft, const char *path, GHashTable *open)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_str_equal(parent, "/") || g_hash_table_contains(open, parent))
        return FALSE;
    if (is_guarded(draft, parent, open) || is_closed(draft, draft->tree, parent) ||
        is_closed(draft, draft->facts->tree, parent))
        return TRUE;
    g_hash_table_add(open, g_steal_pointer(&parent));
    return FALSE;
}

static int
compare_changes(gconstpointer a, gconstpointer b)
{
    const McaChange *first = *(const McaChange *const *)a;
    const McaChange *second = *(const McaChange *const *)b;
    return first->kind != second->kind ? (int)first->kind - (int)second->kind
                                       : strcmp(first->name, second->name);
}

void
mca_draft_compare(McaDraft *draft)
{
    g_autoptr(GPtrArray) paths = mca_overlay_get_paths(draft->tree);
    g_autoptr(GHashTable) open = mca_names_new(NULL);

    MCA_FOREACH (const char, path, paths) {
        g_autoptr(McaInode) wanted = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_CONTENTS);
        if (g_hash_table_lookup(draft->intact, path) == wanted)
            continue;
        g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->facts->tree, path, MCA_LOOKUP_CONTENTS);
        if (is_in_place(draft, path, found, wanted))
            continue;

        McaStep *step = mca_steps_add_path(draft->plan->steps, path, found, wanted);
        step->change = note_change(draft, step);
        step->guarded = is_guarded(draft, path, open);
    }
    g_ptr_array_sort(draft->plan->changes, compare_changes);
}
