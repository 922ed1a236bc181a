/* Waiting for descriptors and signals together, in plait-run. The descriptors made here close on
 * exec. A failure is reported with -1 and errno. */
#ifndef PLAIT_OS_TOOLS_EVENTS_H
#define PLAIT_OS_TOOLS_EVENTS_H

#include <signal.h>
#include <stdint.h>

enum { PLAIT_OS_MOST_EVENTS = 256 };

/* Returns the descriptor of an empty event queue. */
int plait_os_event_queue_create(void);
/* The queue reports `id` whenever the descriptor is readable, or its other end is closed. */
int plait_os_event_queue_watch_input(int queue, int descriptor, uint32_t id);
/* The queue reports `id` once, when the other end of the pipe is closed. */
int plait_os_event_queue_watch_close(int queue, int descriptor, uint32_t id);
/* Waits for events, writes their ids in the order in which they happened, and returns how many. */
int plait_os_event_queue_wait(int queue, uint32_t ids[PLAIT_OS_MOST_EVENTS], int milliseconds);

/* Returns a descriptor that is readable while one of the signals is pending. The caller has blocked
 * them. */
int plait_os_signal_descriptor_create(const sigset_t *signals);
/* Takes a pending signal and returns its number, or returns -1 at once if there is none. */
int plait_os_signal_descriptor_read(int descriptor);

#endif
