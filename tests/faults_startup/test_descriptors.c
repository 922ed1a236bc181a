/* A process's first communicator, where descriptors are short or the standard ones are closed.
 * Left to itself, libuv aborts in both cases. */
#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/ranks.h"

static void create_with_few(test_rank *self) {
  int lowest = open("/dev/null", O_RDONLY);
  close(lowest);
  struct rlimit usual, few;
  CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  few = (struct rlimit){(rlim_t)(lowest + *(const int *)self->argument), usual.rlim_max};
  CHECK(setrlimit(RLIMIT_NOFILE, &few) == 0);
  plait_comm *comm = NULL;
  plait_status status = plait_comm_create(NULL, &comm);
  CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
  if (status != PLAIT_OK) CHECK_FAILS(status, PLAIT_ERR_SYSTEM, "Too many open files");
  if (status != PLAIT_OK) CHECK_EQUAL(open("/dev/null", O_RDONLY), lowest);
  *(bool *)self->shared = status == PLAIT_OK;
  CHECK_OK(plait_comm_destroy(comm));
}

Test(descriptors, a_shortage_is_an_error, .timeout = 60) {
  bool created = false;
  int spare = 0;
  for (; !created; spare++) {
    cr_assert_lt(spare, 32);
    running_job *job = start_ranks((test_job){.size = 1, .argument = &spare}, create_with_few);
    finish_ranks(job);
    created = *(bool *)job_shared(job);
  }
  cr_assert_gt(spare, 1);
}

static void create_as_a_daemon(test_rank *self) {
  (void)self;
  for (int standard = 0; standard <= STDERR_FILENO; standard++) close(standard);
  plait_comm *comm = NULL;
  CHECK_OK(plait_comm_create(NULL, &comm));
  CHECK_OK(plait_barrier(comm, NULL));
  for (int standard = 0; standard <= STDERR_FILENO; standard++)
    CHECK(write(standard, "stray text", 10) < 0 && errno == EBADF);
  CHECK_OK(plait_comm_destroy(comm));
}

Test(descriptors, the_standard_ones_may_be_closed, .timeout = 60) {
  for (int size = 1; size <= 2; size++) run_ranks((test_job){.size = size}, create_as_a_daemon);
}
