/* Start-up: finds the other ranks of the job, and fills in the peer table. */
#ifndef PLAIT_BOOTSTRAP_BOOTSTRAP_H
#define PLAIT_BOOTSTRAP_BOOTSTRAP_H

#include "net/peer_table.h"

/* Finds the launcher, listens, and exchanges addresses. It blocks, within the timeout, and leaves
 * nothing behind but the peer table. On failure there is nothing to free. */
plait_status plait_bootstrap(const plait_settings *settings, plait_peer_table *peers);

#endif
