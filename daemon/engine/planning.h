/* Planning against a real host: what a pass and the dry run have in common. */
#pragma once

#include "daemon/engine/engine.h"

char *mca_planning_get_target_key(const McaTarget *target);
char *mca_planning_get_os_key(const McaTarget *target);

/* Sets the state's desired side from @request. */
void mca_planning_note_request(McaState *state, const McaRequest *request);

/* Plans on the host as it is, and sets the state's current side. @os is NULL with no OS back end. If the
 * deployment
 * @live_id is staged, it stands for the booted one. */
McaPlan *mca_planning_plan(McaHost *host, const McaOsStatus *os, const char *live_id, const McaTarget *target,
                           McaState *state);

/* The same, for a pass or a dry run that begins. With @look_up_tags, the target is pinned afresh. */
McaPlan *mca_planning_plan_first(McaHost *host, const McaOsStatus *os, McaTarget *target,
                                 gboolean look_up_tags, McaState *state);

/* Plans again, now that the OS which the @first plan wants is there as @image, which this takes. The plan
 * either has a reboot, and is for the new deployment; or has none, and is for the running host. Its result is
 * not valid. */
McaPlan *mca_planning_plan_on_image(McaHost *host, const McaDeployment *booted, const McaTarget *target,
                                    const McaPlan *first, McaTree *image);

/* The deployment whose image the host has: the one staged as @live_id, or else the booted one. */
const McaDeployment *mca_planning_get_effective(const McaOsStatus *os, const char *live_id);

/* For a @request that is refused already: adds what the host has against the rest of its config, so that one
 * refusal lists every problem. */
void mca_planning_check_sound_part(McaHost *host, const McaDeployment *booted, const McaRequest *request,
                                   McaFindings *findings);

/* Refuses @target if it was rolled back and no admin has asked for another try. */
void mca_planning_check_hold(McaHost *host, const McaState *state, const McaTarget *target,
                             McaFindings *findings);
