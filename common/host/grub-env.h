/* GRUB's environment block: lines of NAME=VALUE, padded with '#' to a fixed size. */
#pragma once

#include <glib.h>

/* Returns @block with boot_counter at @tries, or with 0 without one; and with boot_success to match.
 * Fails if @block is no such block, or is full. */
GBytes *mca_grub_env_set_tries(GBytes *block, guint tries, GError **error);
