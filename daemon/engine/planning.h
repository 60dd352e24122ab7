/* Planning against a real host: what a pass and the dry run have in common. */
#pragma once

#include "daemon/engine/engine.h"

char *mca_planning_get_target_key(const McaTarget *target);
char *mca_planning_get_os_key(const McaTarget *target);

/* Sets the state's desired side from @request. */
void mca_planning_note_request(McaState *state, const McaRequest *request);

/* Plans on the host as it is, and sets the state's current side. @booted is NULL with no OS back end. */
McaPlan *mca_planning_plan(McaHost *host, const McaDeployment *booted, const McaTarget *target,
                           McaState *state);

/* Plans again on the host as it will be with the OS of @image, which it takes. The plan's result is not
 * valid. */
McaPlan *mca_planning_plan_on_image(McaHost *host, const McaDeployment *booted, const McaTarget *target,
                                    McaTree *image);

/* For a @request that is refused already: adds what the host has against the rest of its config, so that one
 * refusal lists every problem. */
void mca_planning_check_sound_part(McaHost *host, const McaDeployment *booted, const McaRequest *request,
                                   McaFindings *findings);

/* Refuses @target if it was rolled back and no admin has asked for another try. */
void mca_planning_check_hold(McaHost *host, const McaState *state, const McaTarget *target,
                             McaFindings *findings);
