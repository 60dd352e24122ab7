/* Usage: drain-node KUBECONFIG NODE. Drains NODE from the start and at SIGUSR1, gives it back at SIGUSR2, and
 * prints a line whenever it stands elsewhere. With a third argument, it begins by giving the node back. */
#include "daemon/log.h"
#include "daemon/rollout/drain.h"

#include <glib-unix.h>
#include <stdio.h>

static void
on_change(gpointer data)
{
    const McaDrain *drain = *(McaDrain **)data;

    printf("= %s\n", mca_drain_is_drained(drain)      ? "drained"
                     : mca_drain_is_given_back(drain) ? "given back"
                                                      : mca_drain_get_obstacle(drain));
    (void)fflush(stdout);
}

static gboolean
on_drain(gpointer drain)
{
    mca_drain_want(drain, TRUE);
    return G_SOURCE_CONTINUE;
}

static gboolean
on_give_back(gpointer drain)
{
    mca_drain_want(drain, FALSE);
    return G_SOURCE_CONTINUE;
}

static gboolean
on_stop(gpointer loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

int
main(int argc, char **argv)
{
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    g_autoptr(McaApi) api = argc >= 3 ? mca_api_new(argv[1], NULL) : NULL;
    if (api == NULL)
        return 2;

    g_autoptr(McaDrain) drain = mca_drain_new(api, argv[2], on_change, &drain);
    mca_log_set_up();
    g_unix_signal_add(SIGUSR1, on_drain, drain);
    g_unix_signal_add(SIGUSR2, on_give_back, drain);
    g_unix_signal_add(SIGTERM, on_stop, loop);
    mca_drain_want(drain, argc == 3);
    g_main_loop_run(loop);
    return 0;
}
