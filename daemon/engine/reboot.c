/* Rebooting, what stands for it under --root, and the boot loader's way back. */
#include "daemon/engine/pass.h"
#include "daemon/host/boot.h"
#include "daemon/host/systemd.h"
#include "policy/os/next-tree.h"

#define BOOT_LOADER_TRIES 2 /* so that one power cut does not condemn an OS */

/* ostree's finalisation, our shutdown unit, and the boot. The pass then does the rest as it would after a
 * boot. */
static gboolean
pretend(McaPass *pass)
{
    g_autoptr(GError) error = NULL;
    McaOs *os = pass->host->os;

    if (pass->state->phase == MCA_PHASE_COMMIT) {
        if (!os->class->finalize(os, &error)) {
            mca_classify_error(&error, MCA_ERROR_STAGING_FAILED);
            return mca_pass_go_back(pass, error, MCA_HOLD_NOTHING);
        }

        McaOccasion occasion = pass->options.occasion;
        pass->options.occasion = MCA_OCCASION_SHUTDOWN;
        gboolean go_on = mca_phase_commit(pass);
        pass->options.occasion = occasion;
        if (!go_on)
            return FALSE;
    }
    return mca_host_pretend_boot(pass->host, &error) || mca_pass_stall(pass, error);
}

gboolean
mca_pass_reboot(McaPass *pass)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;

    if (!pass->options.reboot)
        return FALSE;
    if (pass->host->root != NULL)
        return pretend(pass);
    state->mixed_boot = pass->options.occasion == MCA_OCCASION_BOOT;

    gboolean forward = state->phase == MCA_PHASE_COMMIT || state->phase == MCA_PHASE_ACTIVATE;
    if (state->reboots >= (forward ? MCA_MAX_REBOOTS : MCA_MAX_REBOOTS_WITH_WAY_BACK)) {
        mca_fail(&error, MCA_ERROR_REBOOT_FAILED,
                 "%u reboots were asked for, and no more are; see `systemctl list-jobs`, and reboot by hand",
                 state->reboots);
        return forward ? mca_pass_go_back(pass, error, MCA_HOLD_TARGET) : mca_pass_stall(pass, error);
    }

    state->reboots++;
    if (!mca_pass_enter(pass, state->phase))
        return FALSE;
    if (pass->options.occasion == MCA_OCCASION_BOOT ? mca_systemd_reboot_early(&error)
                                                    : mca_systemd_reboot(&error)) {
        state->going_down = TRUE;
        return FALSE;
    }

    mca_prefix_error(&error, "asking for a reboot");
    mca_classify_error(&error, MCA_ERROR_REBOOT_FAILED);
    return mca_pass_stall(pass, error);
}

/* An agent that does not ship the snippet would verify the update and leave the counter running. */
static gboolean
would_disarm(McaPass *pass)
{
    McaOs *os = pass->host->os;
    McaTree *image = os->class->open_image(os, pass->state->deployment, NULL);
    if (image == NULL)
        return TRUE;

    g_autoptr(McaTree) next = mca_next_tree_new(&pass->host->disk->tree, image);
    g_autoptr(McaInode) snippet =
        mca_tree_follow(next, MCA_DEFAULTS_DIR "/grub-fallback.cfg", MCA_LOOKUP_METADATA, NULL);
    return snippet == NULL || snippet->type == MCA_INODE_FILE;
}

gboolean
mca_pass_arm_fallback(McaPass *pass, gboolean armed, GError **error)
{
    const McaState *state = pass->state;
    McaOs *os = pass->host->os;
    if (state->deployment == NULL)
        return TRUE;

    if (armed && state->phase == MCA_PHASE_COMMIT && pass->host->root == NULL && !would_disarm(pass))
        return mca_fail(error, MCA_ERROR_HOST,
                        "the new OS has no " MCA_DEFAULTS_DIR "/grub-fallback.cfg, so its agent is too old");

    /* This makes /boot writable too. If it does not, the write says so. */
    if (pass->host->root == NULL)
        g_free(os->class->open_for_writing(os, state->previous_deployment, NULL));
    return mca_boot_set_tries(pass->host, armed ? BOOT_LOADER_TRIES : 0, error);
}
