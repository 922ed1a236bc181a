/* The clock of timeouts keeps pace with real time, except across a gap in which nobody read it. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>

#include "base/running_time.h"
#include "support/ranks.h"

#define STOP 0.7

/* The machine itself may stop the test, so only short steps are compared. */
Test(running_time, keeps_pace_while_it_is_read) {
  for (int compared = 0; compared < 20;) {
    plait_time outer = plait_now(), first = plait_running_time(), inner = plait_now();
    test_sleep(0.002);
    inner = plait_now() - inner;
    plait_time step = plait_running_time() - first;
    outer = plait_now() - outer;
    cr_assert(first > 0 && step <= outer);
    if (outer > PLAIT_LONGEST_SLEEP) continue;
    cr_assert_geq(step, inner);
    compared++;
  }
}

enum { READERS = 3 };
static _Atomic plait_time latest_of_any_reader;
static atomic_bool finished;

static void *read_the_clock(void *unused) {
  while (!finished) {
    plait_time earlier = latest_of_any_reader, time = plait_running_time();
    CHECK(time >= earlier);
    latest_of_any_reader = time;
    test_sleep(0.0005);
  }
  return unused;
}

static void stop_while_reading(test_rank *self) {
  atomic_int *stage = self->shared;
  pthread_t readers[READERS];
  for (int i = 0; i < READERS; i++)
    CHECK(pthread_create(&readers[i], NULL, read_the_clock, NULL) == 0);
  plait_time real = plait_now(), running = plait_running_time();
  ++*stage;
  (void)raise(SIGSTOP);
  running = plait_running_time() - running;
  real = plait_now() - real;
  CHECK_THAT(plait_time_to_seconds(real - running) > 0.2, "it counted %g s of %g s",
             plait_time_to_seconds(running), plait_time_to_seconds(real));
  plait_time resumed = plait_running_time();
  while (plait_running_time() < resumed + 10 * PLAIT_MILLISECOND) test_sleep(0.001);
  finished = true;
  for (int i = 0; i < READERS; i++) pthread_join(readers[i], NULL);
}

Test(running_time, leaves_a_stop_out_and_never_goes_back_on_any_thread) {
  running_job *job = start_ranks((test_job){.size = 1}, stop_while_reading);
  const atomic_int *stage = job_shared(job);
  cr_assert(await_count(stage, 1, 30));
  test_sleep(STOP);
  resume_when_stopped(job_pid(job, 0));
  finish_ranks(job);
}
