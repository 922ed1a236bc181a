/* Finds the processes of this host that use plait, and asks them. */
#ifndef PLAIT_TOOLS_STATUS_ASK_H
#define PLAIT_TOOLS_STATUS_ASK_H

#include "snapshot.h"

/* Selects those that are, or descend from, one of `pids`; or all, if there is none. */
void find_processes(snapshot *self, const pid_t *pids, size_t pid_count);

/* Returns once every rank is accounted for, or after `timeout` without news. */
void ask_processes(snapshot *self, plait_time timeout);

#endif
