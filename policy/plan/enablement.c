#include "policy/plan/enablement.h"

#include "common/collections.h"
#include "common/host/unit-file.h"
#include "common/host/unit-name.h"
#include "common/limits.h"
#include "common/names.h"
#include "common/paths.h"
#include "policy/startup/unit-search.h"

static const struct {
    const char *key;
    const char *suffix;
} dependencies[] = {{"WantedBy", ".wants"}, {"RequiredBy", ".requires"}, {"UpheldBy", ".upholds"}};

/* A walk through the config's units and those that Also= names. */
typedef struct {
    McaDraft *draft;
    McaClaimant by; /* the entry that led here */
    gboolean enable;
    GHashTable *visited;
    GHashTable *links; /* for disabling: see mca_enablement_index_links() */
    gsize steps;
    gsize bytes;
} Walk;

static gboolean
is_exhausted(const Walk *walk)
{
    return walk->steps > MCA_MAX_ENABLEMENT_STEPS || walk->bytes > MCA_MAX_ENABLEMENT_BYTES;
}

static void
append_file(Walk *walk, GString *text, const char *path)
{
    if (is_exhausted(walk))
        return;
    g_autofree char *more = mca_draft_read_text(walk->draft, path);
    walk->bytes += strlen(more);
    if (!is_exhausted(walk))
        g_string_append_printf(text, "%s\n\n[Unit]\n", more);
}

/* The unit's file followed by its drop-ins, of which the first with each name counts. */
static char *
read_unit(Walk *walk, const char *name, const char *path)
{
    g_autoptr(GHashTable) dropins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree char *template = mca_unit_name_get_template(name);
    const char *const owners[] = {name, template, NULL};

    for (const char *const *directory = mca_unit_directories; *directory != NULL; directory++) {
        for (const char *const *owner = owners; *owner != NULL; owner++) {
            g_autofree char *parent = g_strdup_printf("%s/%s.d", *directory, *owner);
            g_autoptr(GPtrArray) files = mca_draft_list(walk->draft, parent);
            walk->steps += files->len;
            MCA_FOREACH (const char, file, files)
                if (g_str_has_suffix(file, ".conf") && !g_hash_table_contains(dropins, file))
                    g_hash_table_insert(dropins, g_strdup(file), g_build_filename(parent, file, NULL));
        }
    }

    GString *text = g_string_new(NULL);
    g_autoptr(GPtrArray) files = mca_table_sorted_keys(dropins);
    append_file(walk, text, path);
    MCA_FOREACH (const char, file, files)
        append_file(walk, text, g_hash_table_lookup(dropins, file));
    return g_string_free(text, FALSE);
}

/* The unit names under @key, with their specifiers expanded for the unit @name. */
static GPtrArray *
read_names(Walk *walk, const char *text, const char *key, const char *name)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) words = mca_unit_file_get_install(text, key);

    walk->steps += g_strv_length(words);
    for (guint i = 0; words[i] != NULL && !is_exhausted(walk); i++) {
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
claim_link(Walk *walk, const char *path, const char *target)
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
link_dependencies(Walk *walk, const char *name, const char *path, const char *text)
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
link_aliases(Walk *walk, const char *name, const char *path, const char *text)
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

static void
add_link(GHashTable *links, const char *name, const char *path)
{
    if (name == NULL)
        return;
    if (!g_hash_table_contains(links, name))
        g_hash_table_insert(links, g_strdup(name), g_ptr_array_new_with_free_func(g_free));
    g_ptr_array_add(g_hash_table_lookup(links, name), g_strdup(path));
}

/* At the top, a link with the unit's own name is the unit's file. */
static void
index_alias(GHashTable *links, const char *path, const char *file, const char *target)
{
    g_autofree char *pointee = g_path_get_basename(target);
    if (!g_str_equal(pointee, file))
        add_link(links, pointee, path);
    if (!mca_unit_name_is_valid(pointee) || !mca_unit_name_is_template(pointee))
        return;

    /* An instance's alias points to the template, and carries the instance in its own name. */
    g_autofree char *instance = mca_unit_name_get_instance(file);
    g_autofree char *meant = mca_unit_name_instantiate(pointee, instance);
    if (!g_str_equal(meant, file) && !g_str_equal(meant, pointee))
        add_link(links, meant, path);
}

static void
index_if_link(McaDraft *draft, GHashTable *links, const char *directory, const char *file)
{
    g_autofree char *path = g_build_filename(directory, file, NULL);
    g_autoptr(McaInode) inode = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_METADATA);
    if (inode->type != MCA_INODE_SYMLINK || g_str_equal(inode->target, "/dev/null") ||
        !mca_unit_name_is_valid(file))
        return;

    if (g_str_equal(directory, MCA_UNITS_DIR)) {
        index_alias(links, path, file, inode->target);
        return;
    }
    g_autofree char *template = mca_unit_name_get_template(file);
    add_link(links, file, path);
    add_link(links, template, path);
}

GHashTable *
mca_enablement_index_links(McaDraft *draft)
{
    GHashTable *links =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) top = mca_draft_list(draft, MCA_UNITS_DIR);

    MCA_FOREACH (const char, entry, top) {
        if (!is_dependency_directory(entry)) {
            index_if_link(draft, links, MCA_UNITS_DIR, entry);
            continue;
        }
        /* Nothing below a symlink is a link of this directory. */
        g_autofree char *directory = g_build_filename(MCA_UNITS_DIR, entry, NULL);
        g_autoptr(McaInode) inode = mca_draft_lookup(draft, draft->tree, directory, MCA_LOOKUP_METADATA);
        if (inode->type != MCA_INODE_DIRECTORY)
            continue;
        g_autoptr(GPtrArray) files = mca_draft_list(draft, directory);
        MCA_FOREACH (const char, file, files)
            index_if_link(draft, links, directory, file);
    }
    return links;
}

/* Whether the config says itself if the unit @name is enabled. That outranks what another unit implies. */
static gboolean
is_decided(const McaDraft *draft, const char *name)
{
    const McaUnit *unit = mca_config_find_unit(draft->target->config, name);
    return unit != NULL && unit->enabled != MCA_CHOICE_UNSET;
}

static void
unlink_all(Walk *walk, const char *name)
{
    if (walk->links == NULL)
        walk->links = mca_enablement_index_links(walk->draft);

    const GPtrArray *links = g_hash_table_lookup(walk->links, name);
    g_autoptr(McaInode) absent = mca_inode_new_absent();
    if (links == NULL)
        return;

    MCA_FOREACH (const char, link, links) {
        const char *file = strrchr(link, '/') + 1;
        if (g_str_equal(file, name) || !is_decided(walk->draft, file))
            mca_draft_claim(walk->draft, &walk->by, link, absent, NULL);
    }
}

/* Adds to @pending the units that Also= names. */
static void
visit(Walk *walk, const char *given, GQueue *pending)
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

    g_autofree char *text = read_unit(walk, name, path);
    g_autoptr(GPtrArray) others = read_names(walk, text, "Also", name);
    if (walk->enable &&
        link_dependencies(walk, name, path, text) + link_aliases(walk, name, path, text) + others->len == 0 &&
        !is_exhausted(walk))
        mca_findings_warn(
            draft->findings, "%s: enabling %s has no effect; give it an [Install] section with WantedBy=%s",
            walk->by.where, name, mca_unit_name_is_template(name) ? ", and name an instance" : "");
    MCA_FOREACH (const char, other, others)
        if (!is_decided(draft, other))
            g_queue_push_tail(pending, g_strdup(other));
}

static void
walk_units(McaDraft *draft, McaChoice enabled)
{
    g_autoptr(GHashTable) visited = mca_names_new(NULL);
    Walk walk = {draft, .enable = enabled == MCA_CHOICE_YES, .visited = visited};
    GQueue pending = G_QUEUE_INIT;

    MCA_FOREACH (const McaUnit, unit, draft->target->config->units) {
        if (unit->enabled != enabled || is_exhausted(&walk))
            continue;
        walk.by = (McaClaimant){MCA_KIND_UNIT, unit->name, unit->where};
        g_queue_push_tail(&pending, g_strdup(unit->name));
        while (!g_queue_is_empty(&pending) && !is_exhausted(&walk)) {
            g_autofree char *name = g_queue_pop_head(&pending);
            visit(&walk, name, &pending);
        }
    }
    if (is_exhausted(&walk))
        mca_findings_refuse(
            draft->findings, MCA_ERROR_INVALID_CONFIG,
            "%s: the units' [Install] sections lead to more than %d names or %zu MiB of text; "
            "check their Also=",
            walk.by.where, MCA_MAX_ENABLEMENT_STEPS, MCA_MAX_ENABLEMENT_BYTES / MCA_MIB);
    g_queue_clear_full(&pending, g_free);
    g_clear_pointer(&walk.links, g_hash_table_unref);
}

/* Disabling goes first, so that one unit can hand an alias, or a unit named by Also=, to another. */
void
mca_enablement_claim(McaDraft *draft)
{
    walk_units(draft, MCA_CHOICE_NO);
    walk_units(draft, MCA_CHOICE_YES);
}
