#include "common/update/change.h"

#include "common/collections.h"

const char *const mca_kind_names[] = {"image",     "kernelType", "extension", "kernelArguments",
                                      "directory", "file",       "link",      "unit",
                                      "user",      "parent",     NULL};
const char *const mca_verb_names[] = {"add", "change", "remove", NULL};
const char *const mca_action_names[] = {"Drain", "DaemonReload", "Restart", "Reload", "Reboot", NULL};

static void
change_free(gpointer data)
{
    McaChange *change = data;
    g_free(change->name);
    g_free(change->detail);
    g_free(change);
}

GPtrArray *
mca_changes_new(void)
{
    return g_ptr_array_new_with_free_func(change_free);
}

McaChange *
mca_changes_add(GPtrArray *changes, McaKind kind, McaVerb verb, const char *name, const char *detail)
{
    McaChange *change = g_new(McaChange, 1);
    *change = (McaChange){kind, verb, g_strdup(name), g_strdup(detail)};
    g_ptr_array_add(changes, change);
    return change;
}

static void
action_free(gpointer data)
{
    McaAction *action = data;
    g_free(action->service);
    g_free(action->cause);
    g_free(action->rule);
    g_free(action);
}

GPtrArray *
mca_actions_new(void)
{
    return g_ptr_array_new_with_free_func(action_free);
}

McaAction *
mca_actions_add(GPtrArray *actions, McaActionType type, const char *service, const char *cause)
{
    McaAction *action = g_new(McaAction, 1);
    *action = (McaAction){type, g_strdup(service), g_strdup(cause)};
    g_ptr_array_add(actions, action);
    return action;
}

gboolean
mca_action_equal(gconstpointer a, gconstpointer b)
{
    const McaAction *first = a;
    const McaAction *second = b;
    return first->type == second->type && g_strcmp0(first->service, second->service) == 0;
}

gboolean
mca_actions_have(const GPtrArray *actions, McaActionType type)
{
    MCA_FOREACH (const McaAction, action, actions)
        if (action->type == type)
            return TRUE;
    return FALSE;
}

int
mca_names_find(const char *const *names, const char *name)
{
    for (int i = 0; names[i] != NULL; i++)
        if (g_strcmp0(names[i], name) == 0)
            return i;
    return -1;
}
