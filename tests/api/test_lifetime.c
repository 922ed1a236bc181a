/* How ranks end, fork and run in a container, without disturbing the others. */
#include <criterion/criterion.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/calls.h"

/* Rank 0 has little to receive and exits at once, while the others are late. */
static void leave_early(test_rank *self) {
  call_kind kind = *(const call_kind *)self->argument;
  if (self->rank == 1) test_sleep(0.02);
  for (int64_t count = 200000; count; count /= 1000)
    check_call(self->comm,
               (test_call){.kind = kind, .count = count, .root = kind == GATHER || kind == REDUCE});
}

Test(lifetime, data_from_a_rank_that_finishes_first_and_exits_is_delivered) {
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    run_communicator((test_job){.size = 4,
                                .hosts = (const char *[]){"aaaa", "abcd", "abba"}[kind % 3],
                                .argument = &kind},
                     leave_early);
}

static void fork_workers(test_rank *self) {
  check_every_kind(self->comm, 0);
  prepared_call *call = call_prepare(self->comm, (test_call){.count = 300000});
  plait_request *request;
  CHECK_OK(call_issue(call, &request));
  for (int destroys = 0; destroys < 2; destroys++) {
    pid_t worker = fork();
    if (worker == 0) {
      CHECK(plait_barrier(self->comm, NULL) != PLAIT_OK);
      CHECK_CONTAINS(plait_last_error(), "fork");
      plait_comm_abort(self->comm);
      if (destroys) plait_comm_destroy(self->comm);
      _exit(0);
    }
    int status;
    CHECK(waitpid(worker, &status, 0) == worker && status == 0);
  }
  CHECK_OK(call_finish(call, plait_wait(request)));
  check_every_kind(self->comm, 1);
}

Test(lifetime, forked_workers_are_refused_and_disturb_nothing) {
  run_on_each_transport((test_job){.size = 3}, fork_workers);
}

static void exit_without_destroying(test_rank *self) {
  CHECK(dup2(*(const int *)self->argument, STDOUT_FILENO) >= 0);
  CHECK(dup2(STDOUT_FILENO, STDERR_FILENO) >= 0);
  check_every_kind(self->comm, 0);
  ranks_meet(self->size);
  if (self->rank == 1) CHECK_EQUAL(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST);
  static plait_request *pending;
  if (self->rank == 2) plait_barrier(self->comm, &pending);
  /* The handlers that a sanitizer or Criterion registered are not this rank's to run. */
  _exit(0);
}

Test(lifetime, a_rank_that_ends_without_destroying_is_lost_and_nothing_is_printed) {
  int output = memfd_create("output", 0);
  run_on_each_transport((test_job){.size = 3, .argument = &output}, exit_without_destroying);
  cr_assert_eq(lseek(output, 0, SEEK_END), 0);
}

static void inspect_signals(test_rank *self) {
  struct sigaction before[NSIG] = {0}, after = {0};
  sigset_t mask;
  for (int number = 1; number < SIGSYS; number++) sigaction(number, NULL, &before[number]);
  CHECK_OK(plait_comm_create(NULL, &self->comm));
  check_every_kind(self->comm, 0);
  sigprocmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number < SIGSYS; number++) {
    sigaction(number, NULL, &after);
    CHECK(after.sa_handler == before[number].sa_handler && !sigismember(&mask, number));
  }
  replace_communicator(self, NULL);
}

Test(lifetime, signals_are_left_as_they_were) {
  run_ranks((test_job){.size = 3, .hosts = "aab"}, inspect_signals);
}

static void ignore_signal(int number) { (void)number; }

static void work_under_a_profiler(test_rank *self) {
  CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL) == 0);
  ualarm(200, 200);
  CHECK_OK(plait_comm_create(NULL, &self->comm));
  for (uint64_t seed = 0; seed < 50; seed++)
    check_call(self->comm, random_call(self->comm, seed, 500000));
  replace_communicator(self, NULL);
  ualarm(0, 0);
}

Test(lifetime, signals_that_interrupt_system_calls_do_no_harm) {
  run_ranks((test_job){.size = 4, .hosts = "aabb"}, work_under_a_profiler);
}

/* The test and its ranks get an empty /dev/shm and System V memory of their own. It is also their
 * working and temporary folder. */
static void isolate_memory(unsigned long flags) {
  if (unshare(CLONE_NEWNS | CLONE_NEWIPC) != 0 ||
      mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
    cr_skip_test("a mount namespace needs root, and a / that is a mount point: %s",
                 strerror(errno));
  cr_assert(mount("tmpfs", "/dev/shm", "tmpfs", flags, NULL) == 0);
  cr_assert(chdir("/dev/shm") == 0 && setenv("TMPDIR", "/dev/shm", 1) == 0);
}

static void use_shared_memory(test_rank *self) {
  CHECK_CONTAINS(peer_of(self->comm, (self->rank + 1) % self->size).transport, "shm");
  check_call(self->comm, (test_call){.count = 1 << 20});
}

Test(lifetime, shared_memory_needs_no_room_in_dev_shm) {
  isolate_memory(MS_RDONLY);
  run_communicator((test_job){.size = 3}, use_shared_memory);
}

static void get_killed(test_rank *self) {
  use_shared_memory(self);
  ranks_meet(self->size);
  raise(SIGKILL);
}

Test(lifetime, a_killed_job_leaves_no_file_or_segment) {
  isolate_memory(0);
  run_communicator((test_job){.size = 3, .dying = 7}, get_killed);
  cr_assert_eq(system("test -z \"$(ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm)\""), 0);
}
