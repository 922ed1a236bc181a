/* The clock by which timeouts are measured. It stands still while the process is stopped, by
 * Ctrl-Z, a scheduler or a paused container, so that this time is not held against the other ranks.
 *
 * The kernel does not tell a process that it was stopped. So whoever waits for a timeout reads this
 * clock at least every PLAIT_LONGEST_SLEEP, and a much longer gap between two readings, by any
 * threads, is taken for a stop. The clock therefore also stands still while nobody waits. */
#ifndef PLAIT_BASE_RUNNING_TIME_H
#define PLAIT_BASE_RUNNING_TIME_H

#include "base/clock.h"

#define PLAIT_LONGEST_SLEEP (100 * PLAIT_MILLISECOND)

/* It is above 0, and never goes back. It cannot be compared with plait_now. */
plait_time plait_running_time(void);

#endif
