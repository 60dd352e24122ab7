/* Usage: print-mirrors KUBECONFIG PATH SELECTOR...
 * Mirrors the collection once for each label selector. Whenever one changes, prints the selector and each
 * object's NAME=VERSION on a line. Ends with its standard input. */
#include "common/collections.h"
#include "daemon/kube/mirror.h"

#include <glib-unix.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *selector;
    McaMirror *mirror;
} Selection;

static void
print(gpointer data)
{
    const Selection *selection = data;
    g_autoptr(GPtrArray) objects = mca_mirror_list(selection->mirror);

    printf("%s", selection->selector);
    MCA_FOREACH (const json_t, object, objects)
        printf(" %s=%s", mca_json_get_string(object, "metadata.name"),
               mca_json_get_string(object, "metadata.resourceVersion"));
    printf("\n");
    (void)fflush(stdout);
}

static gboolean
quit(int fd, GIOCondition condition, gpointer loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_REMOVE;
}

int
main(int argc, char **argv)
{
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    g_autoptr(McaApi) api = argc > 3 ? mca_api_new(argv[1], NULL) : NULL;
    if (api == NULL)
        return EXIT_FAILURE;

    g_autofree Selection *selections = g_new(Selection, argc);
    for (int i = 3; i < argc; i++) {
        const McaMirrorSpec spec = {argv[i], argv[2], .label_selector = argv[i], .changed = print,
                                    .data = &selections[i]};
        selections[i] = (Selection){argv[i], mca_mirror_new(api, &spec)};
    }
    g_unix_fd_add(STDIN_FILENO, G_IO_IN | G_IO_HUP, quit, loop);
    g_main_loop_run(loop);
    for (int i = 3; i < argc; i++)
        mca_mirror_free(selections[i].mirror);
    return EXIT_SUCCESS;
}
