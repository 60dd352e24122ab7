/* One round of pinning, in a process of its own: --step=pin. */
#pragma once

#include "daemon/source/source.h"

/* Reads the sets from standard input, and writes an object with the error of each set that is not all there.
 * Its member "" has one that concerns them all. Returns the exit status. */
int mca_pin_round_main(const McaSource *source);
