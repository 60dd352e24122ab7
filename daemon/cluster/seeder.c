#include "daemon/cluster/seeder.h"

#include "daemon/engine/state.h"
#include "daemon/host/install-files.h"
#include "daemon/host/other-daemon.h"
#include "daemon/kube/retry.h"
#include "policy/plan/installed.h"

#define PREFIX MCA_API_GROUP "/"

struct McaSeeder {
    McaApi *api;
    McaNodeWatch *watch;
    McaHost *host;
    char *path;
    McaApiRequest *request;
    McaRetry retry;
};

/* With desiredConfig too, since the controller gives none to a node that it counts as unavailable. */
static json_t *
make_seed_from_records(McaTree *tree)
{
    g_autoptr(McaConfig) config = mca_installed_read(tree, mca_installed_locate_current(tree), NULL);
    g_autofree char *text = mca_tree_read_text(tree, MCA_CURRENT_IMAGE, NULL);
    const char *image = text != NULL ? g_strstrip(text) : "";

    return config == NULL ? NULL
                          : json_pack("{s:s, s:s, s:s, s:s}", PREFIX "currentConfig", config->name,
                                      PREFIX "desiredConfig", config->name, PREFIX "currentImage", image,
                                      PREFIX "desiredImage", image);
}

/* A config and its image go together. The state is left to the first pass, which looks before it says Done.
 */
static gboolean
is_wanted(const McaNode *node, const char *key)
{
    if (g_str_equal(key, PREFIX "currentConfig") || g_str_equal(key, PREFIX "currentImage"))
        return mca_node_get(node, MCA_NODE_CURRENT_CONFIG) == NULL;
    if (g_str_equal(key, PREFIX "desiredConfig") || g_str_equal(key, PREFIX "desiredImage"))
        return mca_node_get(node, MCA_NODE_DESIRED_CONFIG) == NULL;
    return g_str_has_prefix(key, PREFIX) && !g_str_equal(key, PREFIX "state");
}

/* NULL if there is nothing to write. */
static json_t *
make_patch(McaTree *tree, const McaNode *node)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) seed = mca_installed_read_seed(tree, &error);
    g_autoptr(json_t) annotations = json_object();
    const char *key;
    json_t *value;

    if (error != NULL)
        g_warning("%s, so the Node is seeded from the host's current config", error->message);
    if (seed == NULL)
        seed = make_seed_from_records(tree);

    json_object_foreach (seed, key, value)
        if (json_string_length(value) > 0 && is_wanted(node, key))
            json_object_set(annotations, key, value);
    if (json_object_size(annotations) == 0)
        return NULL;
    return json_pack("{s:{s:s, s:O}}", "metadata", "resourceVersion", node->version, "annotations",
                     annotations);
}

static void
retire_seed(McaDisk *disk)
{
    g_autoptr(GError) error = NULL;
    if (!mca_installed_has(&disk->tree, MCA_SEED) || !mca_other_daemon_check(disk, NULL))
        return;

    /* After --once-from the seed is a file of the update under way, which is yet to be read back. */
    g_autoptr(McaState) state = mca_state_load(disk, NULL);
    if (state != NULL && state->phase >= MCA_PHASE_COMMIT)
        return;
    if (!mca_install_file_retire(disk, MCA_SEED, MCA_USED_SEED, &error))
        g_warning("%s", error->message);
}

static void
on_answer(const McaResponse *response, gpointer data)
{
    McaSeeder *seeder = data;

    seeder->request = NULL;
    mca_retry_hold_off(&seeder->retry, response->retry_after_s);
    if (response->error == NULL)
        g_message("gave the Node its first annotations");
    /* After a success too, in case the server has not kept them. The watch ends this wait. */
    mca_retry_failed(&seeder->retry, response->status != MCA_HTTP_CONFLICT ? response->error : NULL);
}

static void
attempt(gpointer data)
{
    McaSeeder *seeder = data;
    const McaNode *node = mca_node_watch_get(seeder->watch);
    if (node == NULL || seeder->request != NULL)
        return;

    if (mca_node_get(node, MCA_NODE_CURRENT_CONFIG) != NULL &&
        mca_node_get(node, MCA_NODE_DESIRED_CONFIG) != NULL) {
        mca_retry_succeeded(&seeder->retry);
        retire_seed(seeder->host->disk);
        return;
    }

    g_autoptr(json_t) patch = make_patch(&seeder->host->disk->tree, node);
    if (patch != NULL)
        seeder->request = mca_api_merge_patch(seeder->api, seeder->path, patch, on_answer, seeder);
}

McaSeeder *
mca_seeder_new(McaApi *api, McaNodeWatch *watch, const char *node_name, McaHost *host)
{
    McaSeeder *seeder = g_new(McaSeeder, 1);

    *seeder = (McaSeeder){api, watch, host, mca_api_locate(MCA_NODES_PATH, node_name, NULL),
                          .retry = {"seeding the Node", attempt, seeder}};
    return seeder;
}

void
mca_seeder_free(McaSeeder *seeder)
{
    g_clear_pointer(&seeder->request, mca_api_request_cancel);
    mca_retry_clear(&seeder->retry);
    g_free(seeder->path);
    g_free(seeder);
}

void
mca_seeder_wake(McaSeeder *seeder)
{
    if (seeder->request == NULL)
        mca_retry_now(&seeder->retry);
}
