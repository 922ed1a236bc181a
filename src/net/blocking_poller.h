/* A poller that sleeps on the caller's thread, for start-up. A libuv loop would not do there: it
 * aborts the process when the kernel refuses to watch a socket, where this gives an error. */
#ifndef PLAIT_NET_BLOCKING_POLLER_H
#define PLAIT_NET_BLOCKING_POLLER_H

#include <sys/queue.h>

#include "net/deadline.h"
#include "net/poller.h"

typedef struct {
  plait_poller poller;
  LIST_HEAD(, plait_blocking_watch) watches; /* the newest first */
  struct pollfd *sockets;                    /* has room for every open watch */
  size_t watch_count, capacity;
} plait_blocking_poller;

void plait_blocking_poller_init(plait_blocking_poller *poller);

/* Sleeps until a watch is ready or it is `until`, and runs the callbacks of those that are ready,
 * the newest watch first. It fails as plait_deadline_poll does. */
plait_status plait_blocking_poller_run_once(plait_blocking_poller *poller,
                                            const plait_deadline *deadline, plait_time until);

/* Every watch must have been closed. */
void plait_blocking_poller_free(plait_blocking_poller *poller);

#endif
