/* A job that heals again and again. Whenever it is whole, one process is killed and replaced, and
 * up to two others are set to die at a random call inside that admission or the shrink after it.
 * PLAIT_TEST_FAULTS sets the length of the run, and PLAIT_TEST_SEED its choices. */
#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bootstrap/join/protocol.h"
#include "comm/own_calls.h"
#include "grow/fixture.h"
#include "net/deadline.h"

enum { SIZE = 5, REMEMBERED = 4096, LONGEST_COUNTDOWN = 26 };

typedef struct {
  pid_t pid;
  atomic_int countdown;   /* calls until it dies, or 0 */
  _Atomic uint64_t whole; /* its members, if its last step was on all SIZE of them */
} process;

typedef struct {
  process processes[SIZE];
  /* The upper half of an entry names a communicator, and the lower half its members. */
  _Atomic uint64_t communicators[REMEMBERED];
  atomic_int ends, admissions, failed_grows, inside, faults;
} shared_state;

static shared_state *shared;
static process *own;
static atomic_bool counts_down;

/* ---- Where a process may die ---- */

static void maybe_die(void) {
  if (!own || !counts_down || own->countdown <= 0 || --own->countdown != 0) return;
  shared->inside++;
  raise(SIGKILL);
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl37-c,cert-dcl51-cpp)
#define WRAP(type, name, parameters, before, call) \
  type __real_##name parameters;                   \
  type __wrap_##name parameters;                   \
  type __wrap_##name parameters {                  \
    before;                                        \
    maybe_die();                                   \
    call;                                          \
  }

WRAP(plait_status, plait_comm_make_group,
     (plait_comm * a, int32_t b, int32_t c, plait_time d, plait_comm **e), counts_down = true,
     return __real_plait_comm_make_group(a, b, c, d, e))
WRAP(plait_status, plait_invitation_check, (const plait_invitation *a), counts_down = true,
     return __real_plait_invitation_check(a))
WRAP(plait_status, plait_own_allgather, (plait_own_calls a, void *b, size_t c), ,
     return __real_plait_own_allgather(a, b, c))
WRAP(plait_status, plait_own_broadcast, (plait_own_calls a, void *b, size_t c), ,
     return __real_plait_own_broadcast(a, b, c))
WRAP(plait_status, plait_deadline_send, (const plait_deadline *a, int b, const void *c, size_t d), ,
     return __real_plait_deadline_send(a, b, c, d))
WRAP(plait_consensus_state, plait_control_shrink_step,
     (plait_control * a, plait_time b, plait_time c), ,
     return __real_plait_control_shrink_step(a, b, c))
WRAP(void, plait_control_shrink_confirm, (plait_control * a, plait_time b), ,
     __real_plait_control_shrink_confirm(a, b))
WRAP(void, plait_control_channel_flush, (plait_control_channel * a), ,
     __real_plait_control_channel_flush(a))
WRAP(bool, plait_control_join,
     (plait_control * a, plait_time b, plait_time c, plait_time d, plait_status *e), ,
     return __real_plait_control_join(a, b, c, d, e))
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl37-c,cert-dcl51-cpp)

/* ---- A process of the job ---- */

static uint64_t members_of(const plait_comm *comm) {
  uint64_t hash = 0;
  for (int rank = 0; rank < comm->size; rank++)
    hash = plait_hash(hash, (uint64_t)peer_of(comm, rank).pid);
  return hash;
}

/* Even a communicator that has failed has the same members on all its ranks. */
static plait_comm *check_members(plait_comm *comm) {
  const uint8_t *job = comm->context->peers.job;
  uint64_t name = plait_hash_bytes(comm->id, job, PLAIT_JOB_ID_BYTES);
  uint64_t entry = (name & ~(uint64_t)UINT32_MAX) | (uint32_t)members_of(comm);
  uint64_t earlier = atomic_exchange(&shared->communicators[name % REMEMBERED], entry);
  CHECK(earlier >> 32 != entry >> 32 || earlier == entry);
  CHECK_EQUAL(peer_of(comm, comm->rank).pid, getpid());
  return comm;
}

static plait_status step(plait_comm *comm, bool *ends) {
  int64_t sums[] = {(int64_t)getpid() * (comm->rank + 1), shared->ends}, expected = 0;
  DLTensor tensor = {sums, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &(int64_t){2}, NULL, 0};
  plait_status status = plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL);
  if (status != PLAIT_OK) return status;
  for (int rank = 0; rank < comm->size; rank++)
    expected += (int64_t)peer_of(comm, rank).pid * (rank + 1);
  CHECK_EQUAL(sums[0], expected);
  *ends = sums[1] > 0;
  counts_down = false;
  own->whole = comm->size == SIZE ? members_of(comm) : 0;
  return PLAIT_OK;
}

static void run_process(bool creates) {
  plait_comm *comm = check_members(creates ? create_of(SIZE) : join());
  for (bool ends = false; !ends;) {
    plait_comm *grown = NULL;
    plait_status status = step(comm, &ends);
    if (status == PLAIT_OK && !ends) {
      status = plait_comm_grow(comm, 0.05, &grown);
      shared->failed_grows += status != PLAIT_OK && counts_down;
    }
    if (status != PLAIT_OK) {
      CHECK_EQUAL(status, PLAIT_ERR_PEER_LOST);
      comm = check_members(survivors_of(comm));
    } else if (grown) {
      shared->admissions += comm->rank == 0;
      plait_comm_destroy(comm);
      comm = check_members(grown);
    }
  }
  CHECK_OK(plait_comm_destroy(comm));
}

/* ---- The process that kills and replaces them ---- */

static void start_process(process *which, bool creates) {
  which->whole = 0;
  pid_t pid = fork_rank();
  CHECK(pid >= 0);
  if (pid > 0) {
    which->pid = pid;
    return;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  own = which;
  int slot = (int)(which - shared->processes);
  set_variable("RANK", "%d", slot);
  set_variable("PLAIT_HOST", "%d", slot == SIZE - 1 && shared->faults % 2);
  run_process(creates);
  _exit(EXIT_SUCCESS);
}

static void replace(process *which, int status) {
  CHECK_THAT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "a process has failed");
  shared->faults++;
  start_process(which, false);
}

/* A job that has come apart, or that hangs, is never whole again. */
static void await_whole_job(void) {
  process *all = shared->processes;
  for (double end = test_seconds() + 120;; test_sleep(0.001)) {
    CHECK_THAT(test_seconds() < end, "the job has not healed after fault %d", shared->faults);
    int status, agreeing = 0;
    for (process *one = all; one < all + SIZE; one++) {
      if (waitpid(one->pid, &status, WNOHANG) > 0) replace(one, status);
      agreeing += one->whole && one->whole == all->whole;
    }
    if (agreeing == SIZE) return;
  }
}

static int number_from(const char *variable, int usual) {
  const char *text = getenv(variable);
  return text ? (int)strtol(text, NULL, 10) : usual;
}

static void inject_faults(test_rank *self) {
  shared = self->shared;
  process *all = shared->processes;
  srand48(number_from("PLAIT_TEST_SEED", 1));
  for (int i = 0; i < SIZE; i++) start_process(&all[i], true);
  int status;
  for (await_whole_job(); shared->faults < number_from("PLAIT_TEST_FAULTS", 30);
       await_whole_job()) {
    process *victim = &all[lrand48() % SIZE];
    kill(victim->pid, SIGKILL);
    waitpid(victim->pid, &status, 0);
    for (int i = 0; i < SIZE; i++) all[i].countdown = 0;
    for (int i = 0; i < 2; i++)
      all[lrand48() % SIZE].countdown = 1 + (int)(lrand48() % LONGEST_COUNTDOWN);
    replace(victim, status);
  }
  shared->ends = 1;
  for (int i = 0; i < SIZE; i++) CHECK(waitpid(all[i].pid, &status, 0) > 0 && status == 0);
}

static void heals(rendezvous_kind kind) {
  (void)kind;
  running_job *job = start_ranks((test_job){.size = 1, .deadline = 3600}, inject_faults);
  finish_ranks(job);
  const shared_state *totals = job_shared(job);
  cr_assert_gt(totals->inside, 0);
  cr_log_info("%d deaths, %d of them inside an admission; %d admissions, %d failed calls of grow",
              totals->faults, totals->inside, totals->admissions, totals->failed_grows);
}
TEST_RENDEZVOUS(faults, heals, BY_TCP, by_tcp)
TEST_RENDEZVOUS(faults, heals, BY_DIRECTORY, by_directory)
