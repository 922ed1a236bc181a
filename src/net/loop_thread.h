/* Assertions that code runs on the thread of a libuv loop. Handles are set up before that thread
 * starts, so it is known only once one of their callbacks has run. */
#ifndef PLAIT_NET_LOOP_THREAD_H
#define PLAIT_NET_LOOP_THREAD_H

#include "base/mutex.h"

/* Call this from the loop's callbacks. */
static inline void plait_loop_thread_record(plait_owner *thread) {
  if (!plait_owner_is_self(thread)) plait_owner_acquire(thread);
}

/* False if the loop is known to run on another thread. For assertions only. */
static inline bool plait_loop_thread_is_self(const plait_owner *thread) {
  return atomic_load_explicit(&thread->thread, memory_order_relaxed) == 0 ||
         plait_owner_is_self(thread);
}

#endif
