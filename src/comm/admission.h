/* Rank 0's listeners for newcomers, and the newcomers that wait there. The control thread accepts
 * them, so that a call of plait_comm_grow that finds nobody makes no system call.
 *
 * A context shares its admission with those that are grown from it. Any thread may call it. */
#ifndef PLAIT_COMM_ADMISSION_H
#define PLAIT_COMM_ADMISSION_H

#include "bootstrap/join/protocol.h"

typedef struct plait_admission plait_admission;

/* It does not listen yet, and has one reference. NULL if memory is short. */
plait_admission *plait_admission_create(void);
plait_admission *plait_admission_retain(plait_admission *admission);
/* NULL is accepted. */
void plait_admission_release(plait_admission *admission);

/* Listens, unless it does already, and `*is_new` says which. It copies the settings, and waits up
 * to `limit` for each answer of a store. */
plait_status plait_admission_listen(plait_admission *admission, const plait_settings *settings,
                                    plait_time limit, bool *is_new);
/* Stops that, if it listens. Both it and plait_admission_release keep the last error. */
void plait_admission_stop(plait_admission *admission);

/* Gives the caller the sockets of up to `room` newcomers that have proved themselves, the oldest
 * first, and returns how many. */
int32_t plait_admission_take(plait_admission *admission, int *sockets, int32_t room);

#endif
