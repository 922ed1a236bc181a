/* Aborting: from another thread, by a user's reduction, and by Ctrl-C. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>

#include "failures/checks.h"

static void *abort_soon(void *comm) {
  test_sleep(0.02);
  plait_comm_abort(comm);
  plait_comm_abort(comm);
  return NULL;
}

static void abort_from_a_thread(test_rank *self) {
  for (int round = 0; round < 4; round++) {
    plait_comm *group;
    pthread_t thread;
    bool aborts = self->rank == 2, all_work = round % 2;
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &group));
    ranks_meet(self->size);
    if (aborts) CHECK(pthread_create(&thread, NULL, abort_soon, group) == 0);
    while (!all_work && self->rank == 0 && !plait_comm_error(group)) test_sleep(0.001);
    CHECK_FAILS(call_until_failure(group, (test_call){.count = round < 2 ? 1 : 300000}),
                PLAIT_ERR_ABORTED, "rank 2");
    if (aborts) pthread_join(thread, NULL);
    check_sticky(group, PLAIT_ERR_ABORTED);
    CHECK_OK(plait_comm_destroy(group));
  }
}

Test(abort, from_another_thread_ends_working_and_sleeping_calls_everywhere) {
  run_on_each_transport((test_job){.size = 4}, abort_from_a_thread);
}

static int32_t fail_once(void *x, const void *y, size_t n, void *calls) {
  (void)x, (void)y, (void)n;
  return (*(atomic_int *)calls)++ == 0 ? 42 : 0;
}

/* Just one call of the function fails, on whichever rank makes the first. */
static void reduce_with_a_failing_function(test_rank *self) {
  atomic_int *calls = self->shared;
  static int32_t values[200000];
  for (int64_t count = 2; count <= 200000; count *= 100000) {
    plait_comm *group;
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &group));
    ranks_meet(self->size);
    plait_reduction *reduction = plait_reduction_create("fragile");
    CHECK_OK(plait_reduction_set(reduction, INT32, fail_once, calls++));
    const DLTensor *tensor = VECTOR(values, INT32, count);
    plait_status status = plait_allreduce(group, tensor, tensor, reduction, NULL);
    /* A rank that reduces a small tensor for itself may have finished. */
    if (status == PLAIT_OK && count == 2) status = plait_barrier(group, NULL);
    CHECK_FAILS(status, PLAIT_ERR_ABORTED, "fragile", "42");
    plait_reduction_destroy(reduction);
    check_sticky(group, PLAIT_ERR_ABORTED);
    CHECK_OK(plait_comm_destroy(group));
  }
}

Test(abort, by_a_users_function_reaches_every_rank) {
  run_on_each_transport((test_job){.size = 4}, reduce_with_a_failing_function);
}

static volatile sig_atomic_t pressed;

static void record_signal(int number) { pressed = number; }

static int32_t was_pressed(void *caller) {
  CHECK(pthread_equal(pthread_self(), *(pthread_t *)caller));
  return pressed;
}

enum { IN_CREATE, IN_A_CALL, IN_A_WAIT, PLACES };

static void wait_for_ctrl_c(test_rank *self) {
  int place = *(const int *)self->argument;
  atomic_int *stage = self->shared;
  pthread_t caller = pthread_self();
  plait_config config;
  plait_config_init(&config);
  config.interrupted = was_pressed;
  config.interrupted_user = &caller;
  signal(SIGINT, record_signal);
  if (place != IN_CREATE) CHECK_OK(plait_comm_create(&config, &self->comm));
  ranks_meet(self->size);
  if (self->rank == 0) {
    plait_request *request = NULL;
    if (place == IN_A_WAIT) CHECK_OK(plait_barrier(self->comm, &request));
    ++*stage;
    CHECK_FAILS(request      ? plait_wait(request)
                : self->comm ? plait_barrier(self->comm, NULL)
                             : plait_comm_create(&config, &self->comm),
                PLAIT_ERR_ABORTED, "interrupted");
  }
  ranks_meet(self->size);
  if (self->comm) CHECK_EQUAL(plait_barrier(self->comm, NULL), PLAIT_ERR_ABORTED);
  replace_communicator(self, NULL);
}

Test(abort, by_the_interrupted_callback_ends_any_sleep) {
  for (int place = 0; place < PLACES; place++) {
    running_job *job =
        start_ranks((test_job){.size = 3, .hosts = "aab", .argument = &place}, wait_for_ctrl_c);
    await_count(job_shared(job), 1, 30);
    test_sleep(0.03);
    kill(job_pid(job, 0), SIGINT);
    finish_ranks(job);
  }
}

static void work_until_ctrl_c(test_rank *self) {
  signal(SIGINT, SIG_DFL);
  ++*(atomic_int *)self->shared;
  CHECK_EQUAL(call_until_failure(self->comm, (test_call){.count = 100000}), PLAIT_ERR_PEER_LOST);
  test_sleep(60);
}

Test(abort, ctrl_c_without_a_handler_ends_the_processes) {
  running_job *job =
      start_communicator((test_job){.size = 3, .hosts = "aab", .dying = 7}, work_until_ctrl_c);
  await_count(job_shared(job), 3, 30);
  for (int rank = 0; rank < 3; rank++) kill(job_pid(job, rank), SIGINT);
  finish_ranks(job);
}
