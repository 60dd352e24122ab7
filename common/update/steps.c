#include "common/update/steps.h"

static void
step_free(gpointer data)
{
    McaStep *step = data;
    g_free(step->path);
    mca_inode_unref(step->before);
    mca_inode_unref(step->after);
    g_free(step);
}

static void
password_step_free(gpointer data)
{
    McaPasswordStep *step = data;
    g_free(step->user);
    g_free(step->before);
    g_free(step->after);
    g_free(step);
}

McaSteps *
mca_steps_new(void)
{
    McaSteps *steps = g_new(McaSteps, 1);
    *steps = (McaSteps){g_ptr_array_new_with_free_func(step_free),
                        g_ptr_array_new_with_free_func(password_step_free)};
    return steps;
}

void
mca_steps_free(McaSteps *steps)
{
    g_ptr_array_unref(steps->paths);
    g_ptr_array_unref(steps->passwords);
    g_free(steps);
}

McaStep *
mca_steps_add_path(McaSteps *steps, const char *path, McaInode *before, McaInode *after)
{
    McaStep *step = g_new(McaStep, 1);
    *step = (McaStep){g_strdup(path), mca_inode_ref(before), mca_inode_ref(after)};
    g_ptr_array_add(steps->paths, step);
    return step;
}

void
mca_steps_add_password(McaSteps *steps, const char *user, const char *before, const char *after)
{
    McaPasswordStep *step = g_new(McaPasswordStep, 1);
    *step = (McaPasswordStep){g_strdup(user), g_strdup(before), g_strdup(after)};
    g_ptr_array_add(steps->passwords, step);
}
