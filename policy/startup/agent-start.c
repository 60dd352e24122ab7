#include "policy/startup/agent-start.h"

#include "common/collections.h"
#include "common/names.h"
#include "common/paths.h"
#include "policy/startup/loader.h"
#include "policy/startup/unit-programs.h"
#include "policy/startup/unit-search.h"

#define MAX_FAULTS_SHOWN 8

static const struct {
    const char *name;
    const char *key;       /* that runs the agent */
    const char *wanted_by; /* or NULL, if another of them pulls it in */
} units[] = {
    {"mcagent.service", "ExecStart", "multi-user.target"},
    {"mcagent-commit.service", "ExecStop", NULL},
    {"mcagent-repair.service", "ExecStart", "sysinit.target"},
};

/* Adds to the set @programs, or to @faults. */
static gboolean
add_programs(McaTree *tree, const char *name, const char *key, GHashTable *programs, GPtrArray *faults,
             GError **error)
{
    g_autofree char *path = mca_unit_find(tree, name);
    if (path == NULL) {
        g_ptr_array_add(faults, g_strdup_printf("%s is missing or masked", name));
        return TRUE;
    }

    g_autoptr(GPtrArray) found = mca_unit_programs_list(tree, name, key, error);
    if (found == NULL)
        return FALSE;
    if (found->len == 0)
        g_ptr_array_add(faults, g_strdup_printf("%s has no %s=", name, key));
    MCA_FOREACH (const char, program, found)
        g_hash_table_add(programs, g_strdup(program));
    return TRUE;
}

/* What cannot be judged is no fault. It earns a warning in @doubts, unless that is NULL. */
static void
doubt(McaFindings *doubts, const GError *cause)
{
    if (doubts != NULL)
        mca_findings_warn(doubts, "whether the agent runs in the new OS was not checked in full: %s",
                          cause->message);
}

static GPtrArray *
list_faults(McaTree *tree, const char *machine, McaFindings *doubts)
{
    GPtrArray *faults = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) programs = mca_names_new(NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(units); i++) {
        g_autoptr(GError) error = NULL;
        if (!add_programs(tree, units[i].name, units[i].key, programs, faults, &error))
            doubt(doubts, error);
    }

    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(programs);
    MCA_FOREACH (const char, program, paths) {
        g_autoptr(GError) error = NULL;
        GPtrArray *more = mca_loader_list_faults(tree, program, machine, &error);
        if (more != NULL)
            g_ptr_array_extend_and_steal(faults, more);
        else
            doubt(doubts, error);
    }
    return faults;
}

static void
drop_old_faults(GPtrArray *faults, McaTree *before, const char *machine)
{
    g_autoptr(GPtrArray) old = list_faults(before, machine, NULL);
    guint index;
    MCA_FOREACH (const char, fault, old)
        if (g_ptr_array_find_with_equal_func(faults, fault, g_str_equal, &index))
            g_ptr_array_remove_index(faults, index);
}

static gboolean
is_wanted(McaTree *tree, const char *name, const char *target)
{
    for (const char *const *directory = mca_unit_directories; *directory != NULL; directory++) {
        g_autofree char *path = g_strdup_printf("%s/%s.wants/%s", *directory, target, name);
        g_autofree char *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_PARENTS, NULL);
        g_autoptr(McaInode) inode =
            resolved != NULL ? mca_tree_lookup(tree, resolved, MCA_LOOKUP_METADATA, NULL) : NULL;
        if (inode != NULL && inode->type == MCA_INODE_SYMLINK)
            return TRUE;
    }
    return FALSE;
}

/* No fault, since an initramfs may mount /var. */
static void
warn_of_late_units(McaTree *tree, McaFindings *findings)
{
    for (gsize i = 0; i < G_N_ELEMENTS(units); i++) {
        g_autofree char *path = mca_unit_find(tree, units[i].name);
        g_autofree char *real = path != NULL ? mca_tree_resolve(tree, path, MCA_RESOLVE_ALL, NULL) : NULL;
        if (real != NULL && mca_path_is_within(real, "/var"))
            mca_findings_warn(
                findings,
                "%s is in /var, which is usually mounted only after systemd has read its units; "
                "move it to " MCA_UNITS_DIR,
                path);
    }
}

void
mca_agent_start_check(McaTree *before, McaTree *after, gboolean new_deployment, const char *machine,
                      McaFindings *findings)
{
    g_autoptr(GPtrArray) faults = list_faults(after, machine, new_deployment ? findings : NULL);
    if (faults->len > 0 && !new_deployment)
        drop_old_faults(faults, before, machine);
    if (new_deployment)
        warn_of_late_units(after, findings);

    /* An admin who runs only --once need not have the service enabled. */
    for (gsize i = 0; i < G_N_ELEMENTS(units); i++) {
        g_autofree char *path = mca_unit_find(after, units[i].name);
        if (path != NULL && units[i].wanted_by != NULL &&
            is_wanted(before, units[i].name, units[i].wanted_by) &&
            !is_wanted(after, units[i].name, units[i].wanted_by))
            g_ptr_array_add(faults, g_strdup_printf("%s is not enabled", units[i].name));
    }
    if (faults->len == 0)
        return;

    g_autoptr(GString) list = g_string_new(faults->pdata[0]);
    for (guint i = 1; i < MIN(faults->len, MAX_FAULTS_SHOWN); i++)
        g_string_append_printf(list, "; %s", (char *)faults->pdata[i]);
    if (faults->len > MAX_FAULTS_SHOWN)
        g_string_append_printf(list, "; and %u more", faults->len - MAX_FAULTS_SHOWN);
    mca_findings_refuse(findings, MCA_ERROR_AGENT_MISSING,
                        "the agent would not run after this update, so nothing could verify it (%s); %shave "
                        "the config leave the agent's files and units alone",
                        list->str,
                        new_deployment ? "add what is missing to the image, or install under /usr/local and "
                                         "/etc a build of mcagent that runs in both images, and "
                                       : "");
}
