/* The decisions of a waiting caller, on machines that a fake clock and a fake yield describe. */
#include <criterion/criterion.h>

#include "progress/backoff.h"

#define TIME_SLICE (3 * PLAIT_MILLISECOND)
/* A wait in which a caller with a core of its own spins first, and then yields. */
#define WAIT (200 * PLAIT_MICROSECOND)

typedef struct {
  plait_time yield_takes;
  bool yield_switches; /* another thread runs meanwhile */
} machine;

static const machine idle = {1600, false}, shared = {5 * PLAIT_MICROSECOND, true},
                     busy = {TIME_SLICE, true};

static machine current;
static plait_time now = PLAIT_SECOND;
static long switches = 1000; /* a thread has had some before it first waits */

static plait_time fake_now(void) { return now; }
static long fake_switches(void) { return switches; }

static void fake_yield(void) {
  now += current.yield_takes;
  switches += current.yield_switches;
}

static plait_backoff new_backoff(int32_t ranks_per_core) {
  static const plait_scheduler scheduler = {fake_now, fake_yield, fake_switches};
  plait_backoff backoff;
  plait_backoff_init(&backoff, &scheduler, ranks_per_core);
  return backoff;
}

typedef struct {
  int spins, yields, sleeps;
  int while_shared; /* steps at which the core counted as shared */
} tally;

/* Waits `count` times, as a caller does, for something that comes after `duration`. */
static tally wait_on(plait_backoff *backoff, machine m, plait_time duration, int count) {
  tally t = {0};
  current = m;
  while (count-- > 0) {
    for (plait_time since = now; now < since + duration;) {
      t.while_shared += plait_backoff_core_is_shared(backoff);
      switch (plait_backoff_choose(backoff, since, now)) {
        case PLAIT_SPIN:
          t.spins++;
          now += PLAIT_MICROSECOND;
          break;
        case PLAIT_YIELD:
          t.yields++;
          plait_backoff_yield(backoff, now);
          break;
        case PLAIT_SLEEP:
          t.sleeps++;
          now = since + duration;
      }
    }
  }
  return t;
}

static void check_acts_as_on_an_idle_machine(plait_backoff *backoff, machine m) {
  tally quick = wait_on(backoff, m, 10 * PLAIT_MICROSECOND, 100);
  cr_assert(quick.yields == 0 && quick.sleeps == 0);
  tally longer = wait_on(backoff, m, WAIT, 100);
  cr_assert(longer.spins > 0 && longer.yields > 0 && longer.sleeps == 0);
  cr_assert_eq(longer.while_shared, 0);
}

Test(backoff, an_idle_machine_never_counts_as_shared_however_slow_its_yields) {
  const plait_time durations[] = {200, 1600, 10 * PLAIT_MICROSECOND, TIME_SLICE};
  for (size_t i = 0; i < PLAIT_LENGTH(durations); i++) {
    plait_backoff backoff = new_backoff(1);
    check_acts_as_on_an_idle_machine(&backoff, (machine){durations[i], false});
    switches++; /* the program was preempted while it computed */
    check_acts_as_on_an_idle_machine(&backoff, (machine){durations[i], false});
  }
}

Test(backoff, a_long_wait_ends_in_sleep) {
  plait_backoff backoff = new_backoff(1);
  cr_assert_eq(wait_on(&backoff, idle, PLAIT_SECOND, 3).sleeps, 3);
  tally t = wait_on(&backoff, shared, PLAIT_SECOND, 1);
  cr_assert(t.sleeps == 1 && t.yields * shared.yield_takes <= PLAIT_LONGEST_BUSY_WAIT);
}

Test(backoff, a_shared_core_is_yielded_at_once_until_it_is_free_again) {
  /* A switch can be quicker on one processor than an idle yield is on another. */
  const plait_time durations[] = {800, 50 * PLAIT_MICROSECOND};
  for (size_t i = 0; i < PLAIT_LENGTH(durations); i++) {
    plait_backoff backoff = new_backoff(2);
    wait_on(&backoff, (machine){durations[i], true}, WAIT, 1);
    tally t = wait_on(&backoff, (machine){durations[i], true}, WAIT, 100);
    cr_assert(t.spins == 0 && t.sleeps == 0 && t.yields >= 100);
    cr_assert_leq(wait_on(&backoff, idle, PLAIT_MICROSECOND, 1000).yields, 20);
    check_acts_as_on_an_idle_machine(&backoff, idle);
  }
}

Test(backoff, busy_threads_stop_the_yielding_until_they_are_gone) {
  for (int32_t ranks_per_core = 1; ranks_per_core <= 64; ranks_per_core *= 2) {
    /* Each rank on the core has a thread that computes. */
    machine crowded = {ranks_per_core * TIME_SLICE, true};
    plait_backoff backoff = new_backoff(ranks_per_core);
    wait_on(&backoff, shared, WAIT, 10);
    tally t = wait_on(&backoff, crowded, WAIT, 50000);
    cr_assert_leq(t.yields, 25, "%d yields in 10 s with %d ranks a core", t.yields, ranks_per_core);
    now += PLAIT_SECOND;
    check_acts_as_on_an_idle_machine(&backoff, idle);
  }
}

Test(backoff, one_busy_thread_among_several_ranks_stops_the_yielding) {
  plait_backoff backoff = new_backoff(4);
  for (int i = 0; i < 2; i++) {
    wait_on(&backoff, shared, 3 * shared.yield_takes, 1);
    wait_on(&backoff, busy, WAIT, 1);
  }
  cr_assert_eq(wait_on(&backoff, shared, WAIT, 10).yields, 0);
}

Test(backoff, neither_a_rare_long_yield_nor_the_turns_of_many_ranks_stop_the_yielding) {
  plait_backoff backoff = new_backoff(2);
  for (int i = 0; i < 100; i++) {
    wait_on(&backoff, busy, WAIT, 1);
    cr_assert_eq(wait_on(&backoff, shared, WAIT, 1).sleeps, 0);
  }
  backoff = new_backoff(32);
  cr_assert_eq(wait_on(&backoff, (machine){PLAIT_MICROSECOND * 32 * 50, true}, WAIT, 100).sleeps,
               0);
}

Test(backoff, a_busy_thread_that_returns_much_later_starts_with_a_short_pause_again) {
  plait_backoff backoff = new_backoff(1);
  wait_on(&backoff, busy, WAIT, 50000);
  now += 10 * PLAIT_SECOND;
  cr_assert_gt(wait_on(&backoff, busy, WAIT, 3).sleeps, 0);
  now += 100 * PLAIT_MILLISECOND;
  check_acts_as_on_an_idle_machine(&backoff, idle);
}
