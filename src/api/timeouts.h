/* A timeout for one call, which plait_set_next_timeout leaves with the calling thread. */
#ifndef PLAIT_API_TIMEOUTS_H
#define PLAIT_API_TIMEOUTS_H

#include <plait/plait.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/common.h"

/* Refuses what is not above 0, in the name of `function`. */
plait_status plait_timeout_from_seconds(const char *function, double seconds, plait_time *timeout);

/* Whether any thread has ever set one. It spares other programs the cost of a thread-local. */
extern _Atomic bool plait_next_timeout_is_used;
plait_time plait_take_thread_timeout(void);

/* What plait_set_next_timeout has left for this call, or 0. */
static inline plait_time plait_take_next_timeout(void) {
  return atomic_load_explicit(&plait_next_timeout_is_used, memory_order_relaxed)
             ? plait_take_thread_timeout()
             : 0;
}

#endif
