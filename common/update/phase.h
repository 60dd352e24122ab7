/* The phases of an update, in their order. See docs/architecture.md. */
#pragma once

typedef enum {
    MCA_PHASE_IDLE,
    MCA_PHASE_PLAN,
    MCA_PHASE_PREPARE,
    MCA_PHASE_WAIT,
    MCA_PHASE_DRAIN,
    MCA_PHASE_COMMIT, /* from here on the host may differ from its current config */
    MCA_PHASE_ACTIVATE,
    MCA_PHASE_VERIFY,
    MCA_PHASE_REVERT,
} McaPhase;

/* Ends with NULL. */
extern const char *const mca_phase_names[];
