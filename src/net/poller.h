/* How the dialler and the acceptor wait for sockets and timers, whichever thread drives them. The
 * connection manager gives them a poller on its libuv loop (loop_poller.h), and start-up gives them
 * one that sleeps on the caller's thread (blocking_poller.h). One thread uses a poller. */
#ifndef PLAIT_NET_POLLER_H
#define PLAIT_NET_POLLER_H

#include <poll.h>

#include "base/clock.h"

typedef struct plait_poller plait_poller;

/* A poller's interest in one socket, or a timer. The callback may close any watch, even its own. */
typedef struct {
  plait_poller *poller;
  int descriptor; /* -1 for a timer */
  void (*ready)(void *user);
  void *user;
} plait_watch;

struct plait_poller {
  plait_watch *(*open)(plait_watch description);
  void (*set_events)(plait_watch *watch, short events);
  void (*set_time)(plait_watch *timer, plait_time time);
  void (*close)(plait_watch *watch);
};

/* Both give a watch that waits for nothing yet, or NULL and errno. */
static inline plait_watch *plait_watch_socket(plait_poller *poller, int descriptor,
                                              void (*ready)(void *user), void *user) {
  return poller->open((plait_watch){poller, descriptor, ready, user});
}

static inline plait_watch *plait_watch_timer(plait_poller *poller, void (*ready)(void *user),
                                             void *user) {
  return plait_watch_socket(poller, -1, ready, user);
}

/* The callback runs for as long as the socket is ready for `events`, which is POLLIN or POLLOUT, or
 * has an error. 0 stops that. */
static inline void plait_watch_set_events(plait_watch *watch, short events) {
  watch->poller->set_events(watch, events);
}

/* The callback runs once, at `time` or a little earlier. PLAIT_NEVER stops the timer. */
static inline void plait_watch_set_time(plait_watch *timer, plait_time time) {
  timer->poller->set_time(timer, time);
}

/* No callback follows. A watch must be closed before its socket is. NULL is accepted. */
static inline void plait_watch_close(plait_watch *watch) {
  if (watch) watch->poller->close(watch);
}

#endif
