/* Each allocation and system call between plait_comm_create and the end of the first collective
 * fails in turn. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bootstrap/fixture.h"
#include "faults_startup/attempt.h"
#include "faults_startup/launchers.h"
#include "faults_startup/mock_pmix.h"
#include "socket/tls.h"

typedef enum { PLAIN, UNDER_PMIX, UNDER_PMI, UNDER_TORCHRUN } launch;

typedef struct {
  int victim;
  launch launch;
  const char *const *environment;
  int pmi[RANKS][2]; /* each rank's end, and the launcher's */
  atomic_int ended;  /* ranks, in this run */
  pmix_server pmix;
  fault_record record;
} trial;

static const fault_record *unfinished;

static void conclude(void) {
  if (unfinished) cr_log_error("the last fault was in %s", unfinished->last);
  rendezvous_end();
}

TestSuite(startup, .fini = conclude, .timeout = 3600);

/* The launcher is one more process after the ranks. */
static void run_rank_or_launcher(test_rank *self) {
  trial *run = (trial *)self->argument;
  if (self->rank == RANKS) {
    if (run->launch == UNDER_PMI) serve_pmi(run->pmi[0][1], run->pmi[1][1]);
    if (run->launch == UNDER_TORCHRUN) serve_torch_store(self->port);
    ranks_meet(self->size);
    CHECK(await_count(&run->ended, RANKS, 60));
    _exit(EXIT_SUCCESS); /* its threads hold streams that an orderly exit would flush */
  }
  set_variable("WORLD_SIZE", "%d", RANKS);
  if (run->launch == UNDER_PMIX || run->launch == UNDER_PMI) {
    unsetenv("RANK");
    unsetenv("WORLD_SIZE");
    unsetenv("MASTER_ADDR");
  }
  if (run->launch == UNDER_PMIX) {
    set_variable("PMIX_RANK", "%d", self->rank);
    set_variable("PMIX_NAMESPACE", "job-%d", self->port);
    use_pmix(&run->pmix, self->rank);
  }
  if (run->launch == UNDER_PMI) {
    set_variable("PMI_RANK", "%d", self->rank);
    set_variable("PMI_SIZE", "%d", RANKS);
    set_variable("PMI_FD", "%d", run->pmi[self->rank][0]);
  }
  ranks_meet(self->size);
  attempt_start_up(self, self->rank == run->victim, &run->record, callback_store,
                   plait_comm_create);
  finish_pmix();
  run->ended++;
}

static void launch_once(trial *run) {
  run->ended = run->record.failed = run->pmix.arrivals = 0;
  run->pmix.failed = &run->record.failed;
  for (int rank = 0; rank < RANKS; rank++)
    cr_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, run->pmi[rank]) == 0);
  run_ranks((test_job){.size = RANKS + (run->launch == UNDER_PMI || run->launch == UNDER_TORCHRUN),
                       .environment = run->environment,
                       .timeout = 10,
                       .argument = run},
            run_rank_or_launcher);
  for (int i = 0; i < 2 * RANKS; i++) close(run->pmi[i / 2][i % 2]);
}

static trial *new_trial(int victim) {
  trial *run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  cr_assert_neq(run, MAP_FAILED);
  run->victim = victim;
  return run;
}

static void fail_each_call(trial *run) {
  fault_record *record = &run->record;
  fault_injector_prepare(record);
  unfinished = record;
  int errors = 0;
  for (int before = -1; record->count > before;) {
    before = record->count;
    launch_once(run);
    errors += record->failed > 0;
  }
  unfinished = NULL;
  cr_assert_eq(record->failed, 0, "the job fails with no fault");
  cr_assert_gt(errors, record->stride > 1 ? 0 : 10, "only %d of %d faults were felt", errors,
               record->count);
  cr_log_info("%d faults, of which %d failed the job, %d of them by ending a rank", record->count,
              errors, record->fatal);
}

#define FOR_EACH_RANK(name)                               \
  static void name(trial *run);                           \
  Test(startup, name##_on_rank_0) { name(new_trial(0)); } \
  Test(startup, name##_on_rank_1) { name(new_trial(1)); } \
  static void name(trial *run)

static const char *const over_tls[] = {"PLAIT_TRANSPORT=tcp",
#ifdef PLAIT_HAVE_OPENSSL
                                       "PLAIT_SECRET=sesame", "PLAIT_TLS=1",
#endif
                                       NULL};

FOR_EACH_RANK(over_shared_memory) { fail_each_call(run); }

FOR_EACH_RANK(over_tcp) {
#ifdef PLAIT_HAVE_OPENSSL
  /* The ranks inherit a started OpenSSL, which would otherwise take most of their time. */
  plait_tls_context_free(plait_tls_context_create());
#endif
  run->environment = over_tls;
  fail_each_call(run);
}

/* It takes one in PLAIT_TEST_STRIDE of its 1,600 calls, and PLAIT_TEST_SEED says which. */
FOR_EACH_RANK(over_openssl) {
#ifndef PLAIT_HAVE_OPENSSL
  cr_skip_test("plait was built without OpenSSL");
#endif
  const char *stride = getenv("PLAIT_TEST_STRIDE"), *seed = getenv("PLAIT_TEST_SEED");
  run->record.seen = seed ? (int)(strtoul(seed, NULL, 10) % 1000) : 0;
  run->record.stride = stride ? (int)strtol(stride, NULL, 10) : 50;
  run->record.in_openssl = true;
  run->environment = over_tls;
  fail_each_call(run);
}

static void fail_each_call_of_rendezvous(trial *run, rendezvous_kind kind) {
  rendezvous_use(kind);
  run->record.rendezvous_only = true;
  fail_each_call(run);
}

FOR_EACH_RANK(through_a_directory) { fail_each_call_of_rendezvous(run, BY_DIRECTORY); }
FOR_EACH_RANK(through_redis) { fail_each_call_of_rendezvous(run, BY_REDIS); }
FOR_EACH_RANK(through_a_framework) { fail_each_call_of_rendezvous(run, BY_CALLBACKS); }

FOR_EACH_RANK(through_pmix) {
#ifndef PLAIT_HAVE_PMIX
  cr_skip_test("plait was built without PMIx");
#endif
  run->launch = UNDER_PMIX;
  fail_each_call_of_rendezvous(run, BY_TCP);
}

FOR_EACH_RANK(through_pmi) {
  run->launch = UNDER_PMI;
  fail_each_call_of_rendezvous(run, BY_TCP);
}

FOR_EACH_RANK(through_torchrun) {
  run->launch = UNDER_TORCHRUN;
  run->environment =
      (const char *const[]){"TORCHELASTIC_RUN_ID=job", "TORCHELASTIC_USE_AGENT_STORE=True", NULL};
  fail_each_call_of_rendezvous(run, BY_TCP);
}
