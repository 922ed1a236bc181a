/* Decides how a caller waits for other ranks: by spinning, by yielding its core, or by sleeping.
 *
 * Spinning is quickest while every rank has a core. Yielding is quickest while ranks share cores
 * only with each other. Next to a thread that never waits, a yield costs a whole time slice,
 * whereas a sleeper is woken at once. Which of these holds is learnt from what yields do, so CPU
 * sets, containers and other programs are covered too. Every conclusion expires. */
#ifndef PLAIT_PROGRESS_BACKOFF_H
#define PLAIT_PROGRESS_BACKOFF_H

#include "base/clock.h"
#include "base/common.h"

/* What the decisions depend on. Tests supply their own. */
typedef struct {
  plait_time (*now)(void);
  void (*yield)(void);
  long (*involuntary_switches)(void);
} plait_scheduler;

extern const plait_scheduler plait_system_scheduler;

typedef struct {
  const plait_scheduler *scheduler;
  plait_time long_yield; /* a yield that takes longer has lost a time slice to a busy thread */
  /* While this is above 0 the core counts as shared, and a wait yields at once. It is the number of
   * yields until that is checked again. */
  int32_t shared_for;
  long switches;       /* at the last check */
  int32_t lost_slices; /* a score, which long yields raise and short ones lower */
  plait_time no_yield_until, no_yield_period;
} plait_backoff;

typedef enum { PLAIT_SPIN, PLAIT_YIELD, PLAIT_SLEEP } plait_backoff_action;

/* Waking a sleeper takes about 50 us, which is little beside a wait this long. */
#define PLAIT_LONGEST_BUSY_WAIT (2 * PLAIT_MILLISECOND)

/* `ranks_per_core` is the host's ranks over its cores, rounded up. */
void plait_backoff_init(plait_backoff *backoff, const plait_scheduler *scheduler,
                        int32_t ranks_per_core);

static inline bool plait_backoff_core_is_shared(const plait_backoff *backoff) {
  return backoff->shared_for > 0;
}

/* What to do next in a wait that began at `since`. */
plait_backoff_action plait_backoff_choose(const plait_backoff *backoff, plait_time since,
                                          plait_time now);
/* Yields, and learns from it. */
void plait_backoff_yield(plait_backoff *backoff, plait_time now);

/* For each round of a spin. */
static inline void plait_cpu_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

#endif
