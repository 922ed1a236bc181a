/* Whether a yield let another thread run is asked of the kernel, and not judged by its duration: on
 * some processors a yield that does nothing takes as long as a context switch does on others. The
 * durations below are the scheduler's, which do not depend on the processor. */
#include "progress/backoff.h"

#include <sched.h>

#include "os/thread.h"

/* About what it costs to sleep and be woken. */
#define SPIN (30 * PLAIT_MICROSECOND)
/* Just under the shortest time slice that Linux gives. */
#define TIME_SLICE (700 * PLAIT_MICROSECOND)
/* Trying a yield again may cost a slice, so the period grows while the busy thread stays. */
#define SHORTEST_NO_YIELD (50 * PLAIT_MILLISECOND)
#define LONGEST_NO_YIELD (16 * SHORTEST_NO_YIELD)

enum {
  YIELDS_PER_CHECK = 8,
  /* Two long yields among a few short ones stop the yielding. One alone may be the hypervisor's. */
  LOST_SLICE_SCORE = 8,
  BUSY_THREAD_SCORE = LOST_SLICE_SCORE + 1
};

static void system_yield(void) { sched_yield(); }

const plait_scheduler plait_system_scheduler = {plait_now, system_yield,
                                                plait_os_involuntary_switches};

void plait_backoff_init(plait_backoff *backoff, const plait_scheduler *scheduler,
                        int32_t ranks_per_core) {
  /* A yield may last for a turn of every other rank on the core. If those turns are half a slice
   * each, sleeping costs little beside them, whoever takes them. */
  *backoff = (plait_backoff){.scheduler = scheduler,
                             .long_yield = TIME_SLICE * PLAIT_MAX(ranks_per_core / 2, 1)};
}

plait_backoff_action plait_backoff_choose(const plait_backoff *backoff, plait_time since,
                                          plait_time now) {
  plait_time waited = now - since;
  if (now < backoff->no_yield_until) return waited < SPIN ? PLAIT_SPIN : PLAIT_SLEEP;
  if (waited >= PLAIT_LONGEST_BUSY_WAIT) return PLAIT_SLEEP;
  return plait_backoff_core_is_shared(backoff) || waited >= SPIN ? PLAIT_YIELD : PLAIT_SPIN;
}

static void check_for_switches(plait_backoff *backoff) {
  if (backoff->shared_for > 0 && --backoff->shared_for > 0) return;
  long switches = backoff->scheduler->involuntary_switches();
  if (switches != backoff->switches) backoff->shared_for = YIELDS_PER_CHECK;
  backoff->switches = switches;
}

/* The yield lasted from `began` until `now`, which on a crowded core is longer than a period. */
static void stop_yielding(plait_backoff *backoff, plait_time began, plait_time now) {
  bool again = began - backoff->no_yield_until < backoff->no_yield_period;
  backoff->no_yield_period =
      again ? PLAIT_MIN(2 * backoff->no_yield_period, LONGEST_NO_YIELD) : SHORTEST_NO_YIELD;
  backoff->no_yield_until = now + backoff->no_yield_period;
  backoff->lost_slices = LOST_SLICE_SCORE;
  backoff->shared_for = 0;
}

void plait_backoff_yield(plait_backoff *backoff, plait_time now) {
  /* Switches from before this yield, perhaps of another thread's, say nothing of the core now. */
  if (!plait_backoff_core_is_shared(backoff))
    backoff->switches = backoff->scheduler->involuntary_switches();
  backoff->scheduler->yield();
  plait_time after = backoff->scheduler->now();
  check_for_switches(backoff);
  if (after - now > backoff->long_yield && plait_backoff_core_is_shared(backoff))
    backoff->lost_slices += LOST_SLICE_SCORE;
  else if (backoff->lost_slices > 0)
    backoff->lost_slices--;
  if (backoff->lost_slices >= BUSY_THREAD_SCORE) stop_yielding(backoff, now, after);
}
