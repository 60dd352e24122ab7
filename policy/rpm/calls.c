#include "policy/rpm/calls.h"

#include "common/collections.h"

#include <string.h>

static void
call_free(gpointer data)
{
    McaRpmCall *call = data;
    g_strfreev(call->arguments);
    g_free(call->outcome);
    g_free(call);
}

static void
add_word(GStrvBuilder *words, const char *prefix, const char *value)
{
    g_autofree char *word = g_strconcat(prefix, value, NULL);
    g_strv_builder_add(words, word);
}

static void
add_names(GStrvBuilder *words, const char *prefix, GHashTable *names)
{
    g_autoptr(GPtrArray) sorted = mca_table_sorted_keys(names);
    MCA_FOREACH (const char, name, sorted)
        add_word(words, prefix, name);
}

/* @second may be NULL. */
static GStrvBuilder *
begin(const char *first, const char *second)
{
    GStrvBuilder *words = g_strv_builder_new();
    g_strv_builder_add(words, first);
    if (second != NULL)
        g_strv_builder_add(words, second);
    return words;
}

/* The lock belongs to one staging, so every call must ask for it. */
static void
finish(GPtrArray *calls, GStrvBuilder *words, const McaRpmRequests *outcome)
{
    McaRpmCall *call = g_new0(McaRpmCall, 1);
    g_strv_builder_add(words, "--lock-finalization");
    call->arguments = g_strv_builder_end(words);
    call->outcome = mca_rpm_requests_fingerprint(outcome);
    g_ptr_array_add(calls, call);
}

/* It adds no package, so it reads no repository, and does not try the new one on the old base. */
static void
restore_kernel(GPtrArray *calls, McaRpmRequests *requests, const McaRpmLayers *unwanted)
{
    g_autoptr(GStrvBuilder) words = begin("override", "reset");
    add_names(words, "", unwanted->removals);
    add_names(words, "--uninstall=", unwanted->kernel);
    mca_names_remove_all(requests->removals, unwanted->removals);
    mca_names_remove_all(requests->packages, unwanted->kernel);
    finish(calls, words, requests);
}

static void
rebase(GPtrArray *calls, McaRpmRequests *requests, GHashTable *dropped, const char *reference)
{
    /* A directory keeps its name when its image changes, and rebase refuses the name that it has. */
    g_autoptr(GStrvBuilder) words = g_strcmp0(reference, requests->reference) == 0
                                        ? begin("upgrade", "--allow-downgrade")
                                        : begin("rebase", reference);
    /* The driver is mcagent by now, but its unit may be another than that of this process. */
    g_strv_builder_add(words, "--bypass-driver");
    add_names(words, "--uninstall=", dropped);
    mca_names_remove_all(requests->packages, dropped);
    mca_string_set(&requests->reference, reference);
    finish(calls, words, requests);
}

static void
uninstall(GPtrArray *calls, McaRpmRequests *requests, GHashTable *dropped)
{
    g_autoptr(GStrvBuilder) words = begin("uninstall", NULL);
    add_names(words, "", dropped);
    mca_names_remove_all(requests->packages, dropped);
    finish(calls, words, requests);
}

GPtrArray *
mca_rpm_calls_clear(McaRpmRequests *requests, const McaRpmLayers *unwanted, const char *reference)
{
    GPtrArray *calls = g_ptr_array_new_with_free_func(call_free);
    if (g_hash_table_size(unwanted->removals) > 0)
        restore_kernel(calls, requests, unwanted);

    g_autoptr(GHashTable) dropped = mca_names_copy(unwanted->extensions);
    mca_names_add_all(dropped, unwanted->kernel);
    mca_names_keep_only(dropped, requests->packages);
    if (reference != NULL)
        rebase(calls, requests, dropped, reference);
    else if (g_hash_table_size(dropped) > 0)
        uninstall(calls, requests, dropped);
    return calls;
}

static GHashTable *
lacking(GHashTable *wanted, GHashTable *present)
{
    GHashTable *names = mca_names_copy(wanted);
    mca_names_remove_all(names, present);
    return names;
}

/* One call, since rpm-ostree builds no deployment with two kernels, or with none. */
static void
swap_kernel(GPtrArray *calls, McaRpmRequests *requests, GHashTable *removals, GHashTable *kernel)
{
    g_autoptr(GHashTable) added = lacking(kernel, requests->packages);
    g_autoptr(GStrvBuilder) words = begin("override", "remove");
    add_names(words, "", removals);
    add_names(words, "--install=", added);
    mca_names_add_all(requests->removals, removals);
    mca_names_add_all(requests->packages, added);
    finish(calls, words, requests);
}

GPtrArray *
mca_rpm_calls_fill(McaRpmRequests *requests, const McaRpmLayers *wanted)
{
    GPtrArray *calls = g_ptr_array_new_with_free_func(call_free);
    g_autoptr(GHashTable) removals = lacking(wanted->removals, requests->removals);
    if (g_hash_table_size(removals) > 0)
        swap_kernel(calls, requests, removals, wanted->kernel);

    g_autoptr(GHashTable) added = mca_names_copy(wanted->extensions);
    mca_names_add_all(added, wanted->kernel);
    mca_names_remove_all(added, requests->packages);
    if (g_hash_table_size(added) == 0)
        return calls;

    /* A package that the base has taken in is no reason to fail. */
    g_autoptr(GStrvBuilder) words = begin("install", "--allow-inactive");
    add_names(words, "", added);
    mca_names_add_all(requests->packages, added);
    finish(calls, words, requests);
    return calls;
}

static gboolean
same_key(const char *a, const char *b)
{
    gsize length = strcspn(a, "=");
    return length == strcspn(b, "=") && strncmp(a, b, length) == 0;
}

/* How many of the first arguments can stay. --append adds at the end, and --delete picks by the key, not by
 * the place. So all goes from the first difference on, and from the first use of any key that goes. */
static guint
count_kept(const char *const *present, const char *const *wanted, guint at_most)
{
    guint kept = 0;
    while (kept < at_most && g_strcmp0(present[kept], wanted[kept]) == 0)
        kept++;
    for (guint i = kept; i-- > 0;)
        for (guint gone = kept; present[gone] != NULL && kept > i; gone++)
            if (same_key(present[i], present[gone]))
                kept = i;
    return kept;
}

GPtrArray *
mca_rpm_calls_set_kargs(const McaRpmRequests *requests, const char *const *present, const char *const *wanted,
                        gboolean insist)
{
    GPtrArray *calls = g_ptr_array_new_with_free_func(call_free);
    gboolean equal = g_strv_equal(present, wanted);
    guint count = g_strv_length((GStrv)present);
    if (equal && (!insist || count == 0))
        return calls;

    /* rpm-ostree counts every --append as a change, even of what the same call deletes. */
    guint kept = count_kept(present, wanted, equal ? count - 1 : count);
    g_autoptr(GStrvBuilder) words = begin("kargs", NULL);
    for (const char *const *argument = present + kept; *argument != NULL; argument++)
        add_word(words, "--delete=", *argument);
    for (const char *const *argument = wanted + kept; *argument != NULL; argument++)
        add_word(words, "--append=", *argument);
    finish(calls, words, requests);
    return calls;
}
