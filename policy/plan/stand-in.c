#include "policy/plan/stand-in.h"

#include "common/collections.h"
#include "common/host/accounts.h"
#include "common/host/overlay.h"
#include "common/host/unit-name.h"
#include "common/paths.h"
#include "common/text.h"

#define OS_UNITS_DIR "/usr/lib/systemd/system"
#define WANTS_DIR MCA_UNITS_DIR "/multi-user.target.wants"
#define FIRST_ID 1000

/* A bare OS. */
typedef struct {
    McaTree tree;
    McaTree *files;
    GString *passwd;
    GString *group;
    GString *shadow;
    guint32 next_id;
} BareOs;

static McaInode *
new_file(const char *text, guint32 mode)
{
    g_autoptr(GBytes) contents = g_bytes_new(text, strlen(text));
    return mca_inode_new_file(contents, mode, 0, 0);
}

static McaInode *
bare_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    const char *name = g_str_has_prefix(path, OS_UNITS_DIR "/") ? path + strlen(OS_UNITS_DIR "/") : "";

    if (mca_unit_name_is_valid(name) && (strchr(name, '@') == NULL || mca_unit_name_is_template(name)))
        return new_file("[Install]\nWantedBy=multi-user.target\n", 0644);
    return mca_tree_lookup(((BareOs *)tree)->files, path, depth, error);
}

static GPtrArray *
bare_list(McaTree *tree, const char *path, GError **error)
{
    return mca_tree_list(((BareOs *)tree)->files, path, error);
}

static void
bare_clear(BareOs *os)
{
    mca_tree_free(os->files);
    g_string_free(os->passwd, TRUE);
    g_string_free(os->group, TRUE);
    g_string_free(os->shadow, TRUE);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BareOs, bare_clear)

/* Takes @inode. Whatever is at @path, or in the way of it, stays. */
static void
put(BareOs *os, const char *path, McaInode *inode)
{
    g_autoptr(McaInode) taken = inode;
    g_autofree char *resolved = mca_tree_resolve(os->files, path, MCA_RESOLVE_PARENTS, NULL);
    g_autoptr(McaInode) found =
        resolved != NULL ? mca_tree_lookup(os->files, resolved, MCA_LOOKUP_METADATA, NULL) : NULL;
    if (found == NULL || found->type != MCA_INODE_ABSENT)
        return;

    g_autofree char *parent = g_path_get_dirname(resolved);
    put(os, parent, mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0));
    mca_overlay_set(os->files, resolved, taken);
}

static void
add_ostree_links(BareOs *os)
{
    static const char *const links[][2] = {{"/home", "/var/home"}, {"/root", "/var/roothome"},
                                           {"/opt", "/var/opt"},   {"/srv", "/var/srv"},
                                           {"/mnt", "/var/mnt"},   {"/usr/local", "/var/usrlocal"}};

    for (gsize i = 0; i < G_N_ELEMENTS(links); i++) {
        put(os, links[i][1], mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0));
        put(os, links[i][0], mca_inode_new_symlink(links[i][1], 0, 0));
    }
}

static void
add_account(BareOs *os, const char *name)
{
    g_autofree char *known = name != NULL ? mca_accounts_get(os->passwd->str, name, MCA_ACCOUNT_ID) : NULL;
    if (name == NULL || known != NULL)
        return;

    guint32 id = os->next_id++;
    g_string_append_printf(os->passwd, "%s:x:%u:%u::/home/%s:/bin/sh\n", name, id, id, name);
    g_string_append_printf(os->group, "%s:x:%u:\n", name, id);
    g_string_append_printf(os->shadow, "%s:*:::::::\n", name);
}

/* Each entry is taken to be there for a reason, so a unit that is disabled was enabled before. */
static void
provide_for(BareOs *os, const McaConfig *config, const McaConfig *earlier)
{
    MCA_FOREACH (const McaUser, user, config->users)
        add_account(os, user->name);
    MCA_FOREACH (const McaEntry, entry, config->entries) {
        add_account(os, entry->user.name);
        add_account(os, entry->group.name);
        if (entry->type == MCA_INODE_HARDLINK && mca_path_is_clean(entry->target))
            put(os, entry->target, new_file("", 0644));
    }
    MCA_FOREACH (const McaUnit, unit, config->units) {
        const McaUnit *before = earlier != NULL ? mca_config_find_unit(earlier, unit->name) : NULL;
        if (unit->enabled != MCA_CHOICE_NO || unit->contents != NULL ||
            (before != NULL && (before->enabled != MCA_CHOICE_UNSET || before->contents != NULL)))
            continue;

        g_autofree char *link = g_build_filename(WANTS_DIR, unit->name, NULL);
        g_autofree char *file = g_build_filename(OS_UNITS_DIR, unit->name, NULL);
        put(os, link, mca_inode_new_symlink(file, 0, 0));
    }
}

static void
install_os(BareOs *os, const McaTarget *current, const McaTarget *target, gboolean image_based)
{
    static const McaTreeClass class = {bare_lookup, bare_list};

    *os = (BareOs){{&class},
                   mca_overlay_new(NULL),
                   g_string_new("root:x:0:0::/root:/bin/sh\n"),
                   g_string_new("root:x:0:\n"),
                   g_string_new("root:*:::::::\n"),
                   FIRST_ID};
    put(os, OS_UNITS_DIR, mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0));
    if (image_based)
        add_ostree_links(os);
    add_account(os, "core");
    provide_for(os, current->config, NULL);
    provide_for(os, target->config, current->config);
    put(os, "/etc/passwd", new_file(os->passwd->str, 0644));
    put(os, "/etc/group", new_file(os->group->str, 0644));
    put(os, MCA_SHADOW, new_file(os->shadow->str, 0600));
}

/* Two names of one file, which a disk would show by their inode's number. */
static void
make_hard_link(McaTree *tree, const McaStep *step, guint64 number)
{
    g_autoptr(McaInode) found = mca_tree_lookup(tree, step->after->target, MCA_LOOKUP_CONTENTS, NULL);
    if (found == NULL || found->type != MCA_INODE_FILE)
        return;

    g_autoptr(McaInode) file = mca_inode_new_file(found->contents, found->mode, found->uid, found->gid);
    file->device = 1;
    file->number = found->number != 0 ? found->number : number;
    mca_overlay_set(tree, step->after->target, file);
    mca_overlay_set(tree, step->path, file);
}

/* What a transaction does beyond what a plan's result shows. */
static void
complete(McaPlan *plan)
{
    for (guint i = 0; i < plan->steps->paths->len; i++) {
        const McaStep *step = plan->steps->paths->pdata[i];
        if (step->after->type == MCA_INODE_HARDLINK)
            make_hard_link(plan->result, step, i + 1);
    }
    MCA_FOREACH (const McaPasswordStep, step, plan->steps->passwords) {
        g_autofree char *before = mca_tree_read_text(plan->result, MCA_SHADOW, NULL);
        g_autofree char *after = mca_accounts_set_hash(before != NULL ? before : "", step->user, step->after);
        g_autoptr(McaInode) shadow = new_file(after, 0600);
        mca_overlay_set(plan->result, MCA_SHADOW, shadow);
    }
}

static McaRoom
measure(gpointer data, const char *path)
{
    return (McaRoom){.free_bytes = G_MAXUINT64};
}

McaPlan *
mca_stand_in_plan(const McaTarget *current, const McaTarget *target, gboolean with_os)
{
    gboolean image_based =
        with_os && (mca_target_get_image(current) != NULL || mca_target_get_image(target) != NULL);
    g_autoptr(McaOsSpec) unknown = mca_os_spec_new();
    g_auto(BareOs) os;
    install_os(&os, current, target, image_based);

    McaFacts facts = {&os.tree, measure, .image_based = image_based, .past_commit = TRUE,
                      .booted = with_os ? unknown : NULL};
    g_autoptr(McaPlan) first = mca_plan_new(current, &facts);
    if (!mca_findings_ok(first->findings)) {
        g_ptr_array_set_size(first->changes, 0);
        g_ptr_array_set_size(first->actions, 0);
        return g_steal_pointer(&first);
    }

    complete(first);
    facts.tree = first->result;
    facts.booted = first->os;
    facts.past_commit = FALSE;
    return mca_plan_new(target, &facts);
}
