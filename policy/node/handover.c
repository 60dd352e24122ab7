#include "policy/node/handover.h"

#include "common/collections.h"
#include "policy/plan/installed.h"

#define FORCE_CURE "have machine-config-daemon reboot the node, with `touch " MCA_FORCE_FILE "`"

/* To upstream, a file with no source is an empty one, and has the default mode. */
static void
check_sourceless(const McaEntry *entry, McaTree *tree, McaFindings *findings)
{
    g_autoptr(McaInode) found = mca_tree_follow(tree, entry->path, MCA_LOOKUP_METADATA, NULL);

    if (found != NULL && (found->size > 0 || (entry->mode == MCA_UNSET && found->mode != 0644)))
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "%s has no source, so machine-config-daemon wants it empty, with the default "
                            "mode; give it one",
                            entry->where);
}

void
mca_handover_check_files(const McaTarget *applied, McaTree *tree, McaFindings *findings)
{
    MCA_FOREACH (const McaEntry, entry, applied->config->entries)
        if (entry->type == MCA_INODE_FILE && entry->contents == NULL)
            check_sourceless(entry, tree, findings);

    if (mca_installed_has(tree, MCA_FIRST_BOOT_FILE) || mca_installed_has(tree, MCA_SEED) ||
        !g_str_equal(mca_installed_locate_current(tree), MCA_CURRENT_CONFIG))
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "the install is not finished; wait until the node has joined, and is Done");
    if (!mca_installed_has(tree, MCA_BOOTSTRAP_KUBECONFIG))
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "machine-config-daemon does not work without " MCA_BOOTSTRAP_KUBECONFIG
                            "; copy it from another node");
}

void
mca_handover_check_os(const McaTarget *applied, const char *booted_image, McaFindings *findings)
{
    const char *image = mca_target_get_image(applied);

    if (g_strcmp0(image, booted_image) != 0)
        mca_findings_refuse(
            findings, MCA_ERROR_HANDOVER_UNSAFE,
            "machine-config-daemon compares images as text, and rpm-ostree has %s where %s has "
            "%s; name it so, or " FORCE_CURE,
            booted_image != NULL ? booted_image : "none", applied->config->name,
            image != NULL ? image : "none");

    for (GStrv argument = applied->config->os->kargs; *argument != NULL; argument++)
        if (strchr(*argument, ' ') != NULL)
            mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                                "%s: machine-config-daemon never finds the kernel argument %s, which has a "
                                "space; remove it",
                                applied->config->where, *argument);
}

static gboolean
says(const McaNode *node, McaNodeKey key, const char *value)
{
    return g_strcmp0(node->annotations[key], value) == 0;
}

void
mca_handover_check_node(const McaTarget *applied, const McaNode *node, McaFindings *findings)
{
    const char *name = applied->config->name;
    const char *request = mca_node_get(node, MCA_NODE_DESIRED_DRAIN);

    if (!says(node, MCA_NODE_STATE, "Done") || !says(node, MCA_NODE_CURRENT_CONFIG, name) ||
        !says(node, MCA_NODE_DESIRED_CONFIG, name) ||
        !says(node, MCA_NODE_CURRENT_IMAGE, applied->layered_image) ||
        !says(node, MCA_NODE_DESIRED_IMAGE, applied->layered_image))
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "the Node is not settled on %s, which the host has; wait until it is Done", name);
    if (g_strcmp0(request, mca_node_get(node, MCA_NODE_LAST_APPLIED_DRAIN)) != 0)
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "the Node's desiredDrain is not its lastAppliedDrain; wait for the controller");
}
