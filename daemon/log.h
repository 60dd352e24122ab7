/* Where g_message() and its kin go: the journal under systemd, else standard error. */
#pragma once

void mca_log_set_up(void);
