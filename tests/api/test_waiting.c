/* A rank that waits, or has nothing to do, leaves the processor to others. */
#include <criterion/criterion.h>
#include <sched.h>

#include "support/calls.h"
#include "support/resources.h"

#define PAUSE 0.3

static double start_counting(void) {
  test_sleep(0.02);
  return processor_seconds();
}

static void check_idle_since(double start) {
  double used = processor_seconds() - start;
  CHECK_THAT(used < PAUSE / 10, "it used %g s of processor time in %g s", used, PAUSE);
}

static void idle_and_wait(test_rank *self) {
  check_every_kind(self->comm, 0);
  rank_case("idle, and then waiting for rank 1: in a call, in a wait, and in the background");
  double start = start_counting();
  test_sleep(PAUSE / 2);
  if (self->rank == 1) test_sleep(PAUSE / 2);
  plait_request *request = NULL;
  CHECK_OK(plait_barrier(self->comm, self->rank >= 2 ? &request : NULL));
  if (self->rank == 3) test_sleep(PAUSE / 2);
  if (request) CHECK_OK(plait_wait(request));
  check_idle_since(start);
}

Test(waiting, takes_next_to_no_processor_time) {
  run_on_each_transport((test_job){.size = 4}, idle_and_wait);
}

static void keep_to_one_core(test_rank *self) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(*(const int *)self->argument, &cores);
  CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
}

/* A rank that spun until the scheduler stopped it would use a millisecond or more a call. */
static void reduce_often(test_rank *self) {
  enum { CALLS = 500 };
  int32_t one = 1, sum = 0;
  CHECK_OK(plait_barrier(self->comm, NULL));
  double start = processor_seconds();
  for (int i = 0; i < CALLS; i++)
    CHECK_OK(
        plait_allreduce(self->comm, VECTOR(&one, INT32, 1), VECTOR(&sum, INT32, 1), SUM_OF, NULL));
  CHECK_EQUAL(sum, self->size);
  double each = (processor_seconds() - start) / CALLS;
  CHECK_THAT(each < (SANITIZED ? 2e-3 : 4e-4), "a call took %g s of processor time", each);
}

Test(waiting, ranks_on_one_core_do_not_spin) {
  run_on_each_transport(
      (test_job){.size = 6, .prepare = keep_to_one_core, .argument = &(int){sched_getcpu()}},
      reduce_often);
}
