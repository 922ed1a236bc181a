/* Each allocation and system call between plait_comm_create and the end of the first collective
 * fails in turn. The job either works or gives an error, and never hangs, crashes or leaks. */
#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "faults_startup/saboteur.h"
#include "support/ranks.h"
#include "support/resources.h"

enum { RANKS = 2, ELEMENTS = 4096 };

typedef struct {
  int victim;
  atomic_int failed; /* ranks, in this run */
  fault_record record;
} trial;

TestSuite(startup, .timeout = 300);

/* A rank whose peer failed before they met would wait out the timeout, as it should. */
static int32_t peer_has_failed(void *user) { return atomic_load(&((trial *)user)->failed); }

static plait_status sum_once(const test_rank *self, plait_comm *comm) {
  static int32_t values[ELEMENTS];
  for (int i = 0; i < ELEMENTS; i++) values[i] = i + self->rank;
  DLTensor tensor = {.data = values,
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = {kDLInt, 32, 1},
                     .shape = &(int64_t){ELEMENTS}};
  plait_status status = plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL);
  for (int i = 0; i < ELEMENTS && status == PLAIT_OK; i++) CHECK_EQUAL(values[i], 2 * i + 1);
  return status;
}

static void start_up(test_rank *self) {
  trial *run = (trial *)self->argument;
  plait_config config;
  plait_config_init(&config);
  config.interrupted = peer_has_failed;
  config.interrupted_user = run;
  test_resources before = held_resources();

  saboteur_start(self->rank == run->victim ? &run->record : NULL);
  plait_comm *comm = NULL;
  plait_status status = plait_comm_create(&config, &comm);
  bool consistent = (status == PLAIT_OK) == (comm != NULL);
  if (status == PLAIT_OK) status = sum_once(self, comm);
  bool explained = status == PLAIT_OK || *plait_last_error();
  if (status != PLAIT_OK) atomic_fetch_add(&run->failed, 1);
  plait_status parting = plait_comm_destroy(comm);
  int leaked_blocks = saboteur_stop();

  rank_case("failing rank %d's %s", run->victim, run->record.last);
  CHECK(consistent && explained);
  CHECK(status != PLAIT_ERR_TIMEOUT && parting != PLAIT_ERR_TIMEOUT);
  CHECK_EQUAL(leaked_blocks, 0);
  check_resources(before);
}

static void fail_each_call(int victim, const char *const *environment) {
  trial *run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  cr_assert_neq(run, MAP_FAILED);
  run->victim = victim;
  int before, errors = 0;
  do {
    before = run->record.count;
    errors += atomic_exchange(&run->failed, 0) > 0;
    run_ranks((test_job){.size = RANKS, .environment = environment, .timeout = 10, .argument = run},
              start_up);
  } while (run->record.count > before);
  cr_assert_eq(run->failed, 0, "the job fails with no fault");
  cr_assert_gt(errors, 10, "only %d of %d faults were felt", errors, run->record.count);
  cr_log_info("%d faults, of which %d failed the job", run->record.count, errors);
}

#define FOR_EACH_RANK(name)                    \
  static void name(int victim);                \
  Test(startup, name##_on_rank_0) { name(0); } \
  Test(startup, name##_on_rank_1) { name(1); } \
  static void name(int victim)

FOR_EACH_RANK(over_shared_memory) { fail_each_call(victim, NULL); }

FOR_EACH_RANK(over_tcp) {
  fail_each_call(victim, (const char *const[]){"PLAIT_TRANSPORT=tcp",
#ifdef PLAIT_HAVE_OPENSSL
                                               "PLAIT_SECRET=sesame", "PLAIT_TLS=1",
#endif
                                               NULL});
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts, (void)kind, (void)place;
  return remove(path);
}

FOR_EACH_RANK(through_a_directory) {
  char setting[] = "PLAIT_STORE=file:///tmp/plait-faults-XXXXXX";
  char *folder = mkdtemp(strstr(setting, "/tmp"));
  cr_assert(folder);
  fail_each_call(victim, (const char *const[]){setting, NULL});
  cr_assert_eq(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}
