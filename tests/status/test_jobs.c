/* Finding a job and reaching its ranks: among groups and other jobs, and across hosts. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "status/fixture.h"
#include "support/namespaces.h"

TestSuite(jobs, .timeout = 300);

enum { GROUPS = 12, LAST_PORT = GROUPS };

/* As in PyTorch, a group has a context of its own. */
static plait_comm *new_group(const test_rank *self, int number, int rank, int size) {
  plait_config config;
  plait_config_init(&config);
  config.rank = rank;
  config.size = size;
  config.master_port = ((const int *)self->argument)[number];
  plait_comm *group;
  CHECK_OK(plait_comm_create(&config, &group));
  return group;
}

/* Rank 3 calls its pair's group where the others call the world, and rank 1 makes a group. */
static void mix_up_groups(test_rank *self) {
  plait_comm *pairs[GROUPS / 2];
  for (int i = 0; i < GROUPS / 2; i++)
    pairs[i] = new_group(self, 2 * i + self->rank / 2, self->rank % 2, 2);
  arrive(self);
  if (self->rank == 2) hold(self);
  if (self->rank >= 2) CHECK_OK(add_up(pairs[4]));
  if (self->rank == 1 || self->rank == 2)
    CHECK_OK(plait_comm_destroy(new_group(self, LAST_PORT, self->rank - 1, 2)));
  CHECK_OK(add_up(self->comm));
  for (int i = 0; i < GROUPS / 2; i++) CHECK_OK(plait_comm_destroy(pairs[i]));
}

Test(jobs, groups_with_contexts_of_their_own_are_one_job) {
  int ports[LAST_PORT + 1];
  for (int i = 0; i <= LAST_PORT; i++) ports[i] = free_port();
  running_job *job = start_and_await((test_job){.size = 4, .argument = ports}, mix_up_groups);
  const char *output = AWAIT_STATUS(
      "$PPID", "^communicator 1: 4 ranks$", "^  rank 0 .*: in allreduce #1 ",
      "^  rank 1 .*: BEHIND: in plait_comm_create, for", "^  rank 2 .*: BEHIND: outside plait",
      "^  rank 3 .*: BEHIND: in allreduce #1 .* of communicator [0-9]+, for",
      "^communicator [0-9]+: 2 ranks, with the job's 2-3$",
      "^  rank 0 \\(.*, rank 2 of the job\\): BEHIND", "^--all shows 11 more communicators, 0 of");
  cr_expect_eq(count_lines(output), 11, "%s", output);
  AWAIT_STATUS("--all $PPID", "^communicator 13: 2 ranks");
  release_and_finish(job);
}

static void wait_in_a_split_group(test_rank *self) {
  plait_comm *half;
  CHECK_OK(plait_comm_split(self->comm, self->rank % 2, 0, &half));
  arrive(self);
  if (self->rank == 1) hold(self);
  CHECK_OK(add_up(half));
  CHECK_OK(plait_comm_destroy(half));
}

Test(jobs, a_split_group_has_ranks_of_its_own) {
  running_job *job = start_and_await((test_job){.size = 4}, wait_in_a_split_group);
  AWAIT_STATUS("$PPID", "^communicator 2: 2 ranks, with the job's 1, 3$",
               "^  rank 0 \\(.*, rank 1 of the job\\): BEHIND",
               "^  rank 1 \\(.*, rank 3 of the job\\): in allreduce #1 ");
  release_and_finish(job);
}

Test(jobs, a_process_id_picks_one_of_several) {
  network_create(1);
  network_enter(0);
  int status;
  cr_expect(matches(run_status("", &status), "no job answers") && status == 1);
  running_job *three = start_and_await((test_job){.size = 3}, wait_for_rank_1);
  running_job *one = start_and_await((test_job){.size = 1}, idle);
  running_job *four = start_and_await((test_job){.size = 4}, wait_for_rank_1);
  AWAIT_STATUS("", ": 3 ranks on", ": 1 rank on", ": 4 ranks on");
  const char *rank_2 = text_of("%d", job_pid(four, 2));
  const char *output = AWAIT_STATUS(rank_2, ": 4 ranks on", "^  ranks 0, 2-3 .*: in allreduce");
  cr_expect_eq(count_lines(output), 4, "%s", output);

  stop_rank(four, 2);
  output = AWAIT_STATUS(rank_2, "^  rank 2 .*: STOPPED", "^  ranks 0, 3 .*: in allreduce");
  cr_expect_eq(count_lines(output), 5, "%s", output);
  kill(job_pid(four, 2), SIGCONT);

  stop_rank(one, 0);
  AWAIT_STATUS("", text_of("^not shown: 1 process that is stopped: pid %d$", job_pid(one, 0)));
  kill(job_pid(one, 0), SIGCONT);
  release_and_finish(three);
  release_and_finish(one);
  release_and_finish(four);
}

Test(jobs, any_host_shows_all_hosts_and_needs_no_secret) {
  network_create(3);
  test_job plan = {.size = 9, .hosts = "aaabbbccc", .prepare = network_place};
#ifdef PLAIT_HAVE_OPENSSL
  plan.environment = (const char *const[]){"PLAIT_SECRET=0123456789abcdef", "PLAIT_TLS=1", NULL};
#endif
  running_job *job = start_and_await(plan, wait_for_rank_1);
  stop_rank(job, 6);
  network_enter(2);
  AWAIT_STATUS("", ": 9 ranks on 3 hosts$", "^  rank 6 .*: STOPPED", "^  rank 1 .*: BEHIND",
               "^  ranks 0, 2-5, 7-8 \\(7 on 3 hosts\\): in allreduce #2");
  network_enter(1);
  AWAIT_STATUS("--timeout 0.3", "^  rank 6 .*: SILENT", "^  rank 1 .*: BEHIND",
               "^  ranks 0, 2-5, 7-8 ");
  kill(job_pid(job, 6), SIGCONT);

  network_cut(0);
  AWAIT_STATUS("--timeout 0.3", "^  ranks 0-2 .*: SILENT", "^  ranks 3-8 ");
  network_restore(0);
  release_and_finish(job);
}

/* More surveys than a rank puts to a neighbour that ignores them. */
Test(jobs, a_rank_answers_again_after_a_stop_on_forced_tcp) {
  running_job *job = start_and_await((test_job){.size = 4, .transport = "tcp"}, wait_for_rank_1);
  const char *rank_0 = text_of("%d", job_pid(job, 0));
  stop_rank(job, 3);
  for (int round = 0; round < 8; round++) AWAIT_STATUS(rank_0, "^  rank 3 .*: STOPPED");
  kill(job_pid(job, 3), SIGCONT);
  AWAIT_STATUS(rank_0, "^  ranks 0, 2-3 .*: in allreduce #2");
  release_and_finish(job);
}

static bool forbid_listening(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_listen, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

static void create_and_add_up(test_rank *self) {
  CHECK_OK(plait_comm_create(NULL, &self->comm));
  CHECK_OK(add_up(self->comm));
  CHECK_OK(plait_comm_destroy(self->comm));
}

Test(jobs, a_process_that_may_not_listen_runs_without_being_asked) {
  if (!forbid_listening()) cr_skip_test("this system has no seccomp filters");
  run_ranks((test_job){.size = 1}, create_and_add_up);
}
