#include "policy/plan/enablement.h"

#include "common/collections.h"
#include "common/paths.h"
#include "common/unit-file.h"
#include "policy/unit-search.h"

static const struct {
    const char *key;
    const char *suffix;
} dependencies[] = {{"WantedBy", ".wants"}, {"RequiredBy", ".requires"}, {"UpheldBy", ".upholds"}};

/* One config entry's walk through its unit and those that Also= names. */
typedef struct {
    McaDraft *draft;
    McaClaimant by;
    gboolean enable;
    GHashTable *visited;
} Walk;

/* The unit's file followed by its drop-ins, of which the first with each name counts. */
static char *
read_unit(McaDraft *draft, const char *name, const char *path)
{
    g_autoptr(GHashTable) dropins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree char *template = mca_unit_name_get_template(name);
    const char *const owners[] = {name, template, NULL};

    for (const char *const *directory = mca_unit_directories; *directory != NULL; directory++) {
        for (const char *const *owner = owners; *owner != NULL; owner++) {
            g_autofree char *parent = g_strdup_printf("%s/%s.d", *directory, *owner);
            g_autoptr(GPtrArray) files = mca_draft_list(draft, parent);
            MCA_FOREACH (const char, file, files)
                if (g_str_has_suffix(file, ".conf") && !g_hash_table_contains(dropins, file))
                    g_hash_table_insert(dropins, g_strdup(file), g_build_filename(parent, file, NULL));
        }
    }

    g_autofree char *main_text = mca_draft_read_text(draft, path);
    GString *text = g_string_new(main_text);
    g_autoptr(GPtrArray) files = mca_table_sorted_keys(dropins);
    MCA_FOREACH (const char, file, files) {
        g_autofree char *more = mca_draft_read_text(draft, g_hash_table_lookup(dropins, file));
        g_string_append_printf(text, "\n\n[Unit]\n%s", more);
    }
    return g_string_free(text, FALSE);
}

/* The unit names under @key, with their specifiers expanded for the unit @name. */
static GPtrArray *
read_names(const Walk *walk, const char *text, const char *key, const char *name)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) words = mca_unit_file_get_install(text, key);

    for (guint i = 0; words[i] != NULL; i++) {
        g_autofree char *expanded = mca_unit_name_expand(name, words[i]);
        if (expanded != NULL && mca_unit_name_is_valid(expanded))
            g_ptr_array_add(names, g_steal_pointer(&expanded));
        else
            mca_findings_warn(walk->draft->findings,
                              "%s: a word of %s= in %s gives no unit name, and is ignored", walk->by.where,
                              key, name);
    }
    return names;
}

static void
claim_link(const Walk *walk, const char *path, const char *target)
{
    /* Another spelling of the same link will do, such as one through /lib. */
    g_autofree char *found = mca_tree_resolve(walk->draft->tree, path, MCA_RESOLVE_ALL, NULL);
    g_autoptr(McaInode) reached = mca_draft_follow(walk->draft, path, MCA_LOOKUP_METADATA);
    if (found != NULL && reached->type == MCA_INODE_FILE &&
        g_str_equal(strrchr(found, '/'), strrchr(target, '/')))
        return;

    g_autoptr(McaInode) link = mca_draft_new_symlink(walk->draft, target);
    mca_draft_claim(walk->draft, &walk->by, path, link, NULL);
}

/* Returns how many links the unit asks for. */
static guint
link_dependencies(const Walk *walk, const char *name, const char *path, const char *text)
{
    g_auto(GStrv) defaults = mca_unit_file_get_install(text, "DefaultInstance");
    gboolean use_default = mca_unit_name_is_template(name) && defaults[0] != NULL;
    g_autofree char *linked =
        use_default ? mca_unit_name_instantiate(name, defaults[g_strv_length(defaults) - 1]) : g_strdup(name);
    guint count = 0;

    for (gsize i = 0; i < G_N_ELEMENTS(dependencies) && mca_unit_name_is_valid(linked); i++) {
        g_autoptr(GPtrArray) owners = read_names(walk, text, dependencies[i].key, linked);
        MCA_FOREACH (const char, owner, owners) {
            /* A bare template can only hang on another template, which lends it the instance. */
            if (mca_unit_name_is_template(linked) && strchr(owner, '@') == NULL)
                continue;
            g_autofree char *link =
                g_strdup_printf(MCA_UNITS_DIR "/%s%s/%s", owner, dependencies[i].suffix, linked);
            claim_link(walk, link, path);
            count++;
        }
    }
    return count;
}

static guint
link_aliases(const Walk *walk, const char *name, const char *path, const char *text)
{
    g_autoptr(GPtrArray) aliases = read_names(walk, text, "Alias", name);
    g_autofree char *instance = mca_unit_name_get_instance(name);

    MCA_FOREACH (const char, alias, aliases) {
        g_autofree char *full =
            mca_unit_name_is_template(alias) ? mca_unit_name_instantiate(alias, instance) : g_strdup(alias);
        g_autofree char *link = g_strconcat(MCA_UNITS_DIR "/", full, NULL);
        if (!g_str_equal(full, name))
            claim_link(walk, link, path);
    }
    return aliases->len;
}

static gboolean
is_dependency_directory(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(dependencies); i++)
        if (g_str_has_suffix(name, dependencies[i].suffix))
            return TRUE;
    return FALSE;
}

/* An instance's alias points to the template, and carries the instance in its own name. */
static gboolean
is_alias_of(const char *link, const char *pointee, const char *name)
{
    g_autofree char *instance = mca_unit_name_get_instance(link);
    g_autofree char *meant = mca_unit_name_is_valid(pointee) && mca_unit_name_is_template(pointee)
                                 ? mca_unit_name_instantiate(pointee, instance)
                                 : NULL;
    return g_str_equal(pointee, name) || g_strcmp0(meant, name) == 0;
}

static void
add_if_link_to(McaDraft *draft, GPtrArray *links, const char *directory, const char *file, const char *name)
{
    g_autofree char *path = g_build_filename(directory, file, NULL);
    g_autoptr(McaInode) inode = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_METADATA);
    if (inode->type != MCA_INODE_SYMLINK || g_str_equal(inode->target, "/dev/null") ||
        !mca_unit_name_is_valid(file))
        return;

    g_autofree char *template = mca_unit_name_get_template(file);
    g_autofree char *pointee = g_path_get_basename(inode->target);
    gboolean same_name = g_str_equal(file, name);
    /* At the top, a link with the unit's own name is the unit's file. */
    if (g_str_equal(directory, MCA_UNITS_DIR) ? !same_name && is_alias_of(file, pointee, name)
                                              : same_name || g_strcmp0(template, name) == 0)
        g_ptr_array_add(links, g_steal_pointer(&path));
}

GPtrArray *
mca_enablement_find_links(McaDraft *draft, const char *name)
{
    GPtrArray *links = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) top = mca_draft_list(draft, MCA_UNITS_DIR);

    MCA_FOREACH (const char, entry, top) {
        if (!is_dependency_directory(entry)) {
            add_if_link_to(draft, links, MCA_UNITS_DIR, entry, name);
            continue;
        }
        g_autofree char *directory = g_build_filename(MCA_UNITS_DIR, entry, NULL);
        g_autoptr(GPtrArray) files = mca_draft_list(draft, directory);
        MCA_FOREACH (const char, file, files)
            add_if_link_to(draft, links, directory, file, name);
    }
    return links;
}

/* Whether the config says itself if the unit @name is enabled. That outranks what another unit implies. */
static gboolean
is_decided(const McaDraft *draft, const char *name)
{
    MCA_FOREACH (const McaUnit, unit, draft->target->config->units)
        if (unit->enabled != MCA_CHOICE_UNSET && g_str_equal(unit->name, name))
            return TRUE;
    return FALSE;
}

static void
unlink_all(const Walk *walk, const char *name)
{
    g_autoptr(GPtrArray) links = mca_enablement_find_links(walk->draft, name);
    g_autoptr(McaInode) absent = mca_inode_new_absent();

    MCA_FOREACH (const char, link, links) {
        const char *file = strrchr(link, '/') + 1;
        if (g_str_equal(file, name) || !is_decided(walk->draft, file))
            mca_draft_claim(walk->draft, &walk->by, link, absent, NULL);
    }
}

static void
visit(const Walk *walk, const char *given)
{
    McaDraft *draft = walk->draft;
    g_autofree char *path = mca_unit_find(draft->tree, given);
    g_autofree char *real = path != NULL ? mca_tree_resolve(draft->tree, path, MCA_RESOLVE_ALL, NULL) : NULL;

    /* An alias, such as sshd.service for ssh.service, stands for the unit that it points to. */
    const char *name = given;
    if (real != NULL && strchr(given, '@') == NULL && mca_unit_name_is_valid(strrchr(real, '/') + 1) &&
        !g_str_has_suffix(real, strrchr(path, '/'))) {
        name = strrchr(real, '/') + 1;
        mca_string_set(&path, real);
    }
    if (!g_hash_table_add(walk->visited, g_strdup(name)))
        return;

    if (!walk->enable)
        unlink_all(walk, name);
    if (path == NULL) {
        if (walk->enable && !draft->os_unseen)
            mca_findings_warn(draft->findings,
                              "%s: not enabled, since %s is masked or the OS has no such unit",
                              walk->by.where, name);
        return;
    }

    g_autofree char *text = read_unit(draft, name, path);
    g_autoptr(GPtrArray) others = read_names(walk, text, "Also", name);
    if (walk->enable &&
        link_dependencies(walk, name, path, text) + link_aliases(walk, name, path, text) + others->len == 0)
        mca_findings_warn(
            draft->findings, "%s: enabling %s has no effect; give it an [Install] section with WantedBy=%s",
            walk->by.where, name, mca_unit_name_is_template(name) ? ", and name an instance" : "");
    MCA_FOREACH (const char, other, others)
        if (!is_decided(draft, other))
            visit(walk, other);
}

void
mca_enablement_claim(McaDraft *draft, const McaUnit *unit)
{
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    visit(&(Walk){draft, {MCA_KIND_UNIT, unit->name, unit->where}, unit->enabled == MCA_CHOICE_YES, visited},
          unit->name);
}
