/* Each allocation and system call with which a link gains a second rail, and uses it, fails in
 * turn. The job must then work, with or without the rail, or give an error. */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>

#include "comm/comm.h"
#include "faults_startup/attempt.h"
#include "support/namespaces.h"
#include "support/resources.h"

TestSuite(rails, .timeout = 3600);

typedef struct {
  int victim, calls;
  fault_record record;
} trial;

static void sum_while_a_rail_joins(test_rank *self) {
  trial *run = (trial *)self->argument;
  test_resources before = held_resources();
  fault_injector_start(NULL);
  plait_comm *comm;
  CHECK_OK(plait_comm_create(NULL, &comm));
  /* The ranks sleep at once, as beside a busy thread. On idle cores they would only poll. */
  comm->executor.queue->backoff.no_yield_until = PLAIT_NEVER;
  ranks_meet(RANKS);
  fault_injector_start(self->rank == run->victim ? &run->record : NULL);
  plait_status status = PLAIT_OK;
  for (int call = 0; call < run->calls && status == PLAIT_OK; call++)
    status = sum_once(self, comm, MOST_ELEMENTS);
  plait_status parting = plait_comm_destroy(comm);
  int leaked_blocks = fault_injector_stop();

  rank_case("%s", run->record.last);
  CHECK(status != PLAIT_ERR_TIMEOUT && parting != PLAIT_ERR_TIMEOUT);
  CHECK_EQUAL(leaked_blocks, 0);
  check_resources(before);
  run->record.failed += status != PLAIT_OK;
}

/* Only a sleep on several rails makes a poll set. Until that has failed, a run without a new fault
 * was too short for the rail to join. */
static void fail_each_call(int victim) {
  network_create(RANKS);
  network_add(1);
  for (int i = 0; i < 2 * RANKS; i++) network_shape_interface(i / 2, i % 2, 100, 32);
  trial *run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  cr_assert_neq(run, MAP_FAILED);
  run->victim = victim;
  run->calls = 3;
  fault_record *record = &run->record;
  for (bool has_striped = false, is_new = true; is_new || !has_striped; run->calls += !is_new) {
    cr_assert_lt(run->calls, 30, "no message was striped");
    int before = record->count;
    record->failed = 0;
    run_ranks(
        (test_job){
            .size = RANKS, .hosts = "ab", .prepare = network_place, .timeout = 10, .argument = run},
        sum_while_a_rail_joins);
    is_new = record->count > before;
    has_striped |= strstr(record->last, "epoll_create1") != NULL;
  }
  cr_assert_eq(record->failed, 0, "the job fails with no fault");
  cr_log_info("%d faults", record->count);
}

Test(rails, on_the_rank_that_accepts) { fail_each_call(0); }
Test(rails, on_the_rank_that_dials) { fail_each_call(1); }
