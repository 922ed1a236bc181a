/* A mutex that knows its owner while assertions are on, so that a function can state which lock it
 * needs: PLAIT_ASSERT(plait_mutex_is_held(&lock)). Otherwise it is a bare pthread mutex. */
#ifndef PLAIT_BASE_MUTEX_H
#define PLAIT_BASE_MUTEX_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/common.h"

/* Which thread has something that one thread at a time may have. It starts zeroed, and is kept up
 * only while assertions are on. */
typedef struct {
  _Atomic uintptr_t thread;
} plait_owner;

static inline bool plait_owner_is_self(const plait_owner *owner) {
  return atomic_load_explicit(&owner->thread, memory_order_relaxed) == (uintptr_t)pthread_self();
}

#ifdef PLAIT_ASSERTS_ON
static inline void plait_owner_acquire(plait_owner *owner) {
  uintptr_t previous =
      atomic_exchange_explicit(&owner->thread, (uintptr_t)pthread_self(), memory_order_relaxed);
  PLAIT_ASSERT(previous == 0);
}

static inline void plait_owner_release(plait_owner *owner) {
  PLAIT_ASSERT(plait_owner_is_self(owner));
  atomic_store_explicit(&owner->thread, 0, memory_order_relaxed);
}
#else
static inline void plait_owner_acquire(plait_owner *owner) { (void)owner; }
static inline void plait_owner_release(plait_owner *owner) { (void)owner; }
#endif

typedef struct {
  pthread_mutex_t mutex;
  plait_owner owner;
} plait_mutex;

#define PLAIT_MUTEX_INITIALIZER \
  { .mutex = PTHREAD_MUTEX_INITIALIZER }

/* Whether this thread holds it. For assertions only. */
static inline bool plait_mutex_is_held(const plait_mutex *lock) {
  return plait_owner_is_self(&lock->owner);
}

static inline void plait_mutex_lock(plait_mutex *lock) {
  PLAIT_ASSERT(!plait_mutex_is_held(lock));
  pthread_mutex_lock(&lock->mutex);
  plait_owner_acquire(&lock->owner);
}

static inline void plait_mutex_unlock(plait_mutex *lock) {
  plait_owner_release(&lock->owner);
  pthread_mutex_unlock(&lock->mutex);
}

static inline void plait_mutex_wait(plait_mutex *lock, pthread_cond_t *condition) {
  plait_owner_release(&lock->owner);
  pthread_cond_wait(condition, &lock->mutex);
  plait_owner_acquire(&lock->owner);
}

/* Makes a condition whose deadlines are on the clock of plait_now. */
static inline void plait_condition_init(pthread_cond_t *condition) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(condition, &attributes);
  pthread_condattr_destroy(&attributes);
}

/* False if the deadline came first. The condition must be from plait_condition_init. */
static inline bool plait_mutex_wait_until(plait_mutex *lock, pthread_cond_t *condition,
                                          plait_time deadline) {
  struct timespec until = plait_time_to_timespec(deadline);
  plait_owner_release(&lock->owner);
  bool signalled = pthread_cond_timedwait(condition, &lock->mutex, &until) == 0;
  plait_owner_acquire(&lock->owner);
  return signalled;
}

#endif
