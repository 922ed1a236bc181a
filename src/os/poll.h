/* Sleeping on descriptors, and waking a thread that does. Like everything in this folder, these
 * report a failure as the system does, with -1 and errno. */
#ifndef PLAIT_OS_POLL_H
#define PLAIT_OS_POLL_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <time.h>

/* As poll, with a timeout finer than a millisecond. */
int plait_os_poll(struct pollfd *descriptors, size_t count, struct timespec timeout);

/* A wake-up descriptor is readable from a signal until it is reset. It never blocks, closes on
 * exec, and is closed as any other descriptor. */
int plait_os_wakeup_create(void);
void plait_os_wakeup_signal(int descriptor);
void plait_os_wakeup_reset(int descriptor);

/* A poll set is one descriptor that is readable while any of its members is ready. It closes on
 * exec, and is closed as any other descriptor. */
int plait_os_poll_set_create(void);
/* Changes the events for which it waits on a member, POLLIN and POLLOUT. With none, a descriptor is
 * no member. */
bool plait_os_poll_set_change(int set, int member, short old_events, short events);

#endif
