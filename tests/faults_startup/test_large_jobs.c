/* Each allocation and system call of a large job's rendezvous fails in turn: on the server, on a
 * relay, and on a relay's client. The last process runs all further ranks as threads. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "bootstrap/fixture.h"
#include "bootstrap/hand_over.h"
#include "faults_startup/fault_injector.h"
#include "support/resources.h"

enum { SERVER, RELAY, RELAYED, OTHERS, PROCESSES };
enum { MOST_RANKS = PLAIT_MOST_RANKS_WITHOUT_HAND_OVER + 1 };

typedef struct {
  int victim, size;
  fault_record record;
} trial;

typedef struct {
  trial *run;
  int rank;
  pthread_t thread;
} rank_thread;

static int32_t peer_has_failed(void *record) { return ((fault_record *)record)->failed; }

static void *gather_or_fail(void *argument) {
  const rank_thread *self = argument;
  fault_record *record = &self->run->record;
  plait_config config;
  plait_config_init(&config);
  config.rank = self->rank;
  config.size = self->run->size;
  config.interrupted = peer_has_failed;
  config.interrupted_user = record;
  plait_peer_table peers;
  plait_status status = gather_with(&config, &peers);
  record->failed += status != PLAIT_OK;
  if (status == PLAIT_OK) plait_peer_table_free(&peers);
  rank_case("%s", record->last);
  CHECK(status == PLAIT_OK || (status != PLAIT_ERR_TIMEOUT && *plait_last_error()));
  return NULL;
}

static void run_process(test_rank *self) {
  trial *run = (trial *)self->argument;
  test_resources before = held_resources();
  /* With so few descriptors, rank 0 uses a relay even for three ranks. */
  if (self->rank == SERVER && run->size == PROCESSES) limit_descriptors(40);
  ranks_meet(PROCESSES);
  /* The first to come is the relay. */
  if (self->rank > RELAY) test_sleep(0.02);
  if (self->rank == OTHERS) {
    static rank_thread ranks[MOST_RANKS];
    for (int rank = OTHERS; rank < run->size; rank++) {
      ranks[rank] = (rank_thread){.run = run, .rank = rank};
      CHECK(pthread_create(&ranks[rank].thread, NULL, gather_or_fail, &ranks[rank]) == 0);
    }
    for (int rank = OTHERS; rank < run->size; rank++) pthread_join(ranks[rank].thread, NULL);
    return;
  }
  fault_injector_start(self->rank == run->victim ? &run->record : NULL);
  gather_or_fail(&(rank_thread){.run = run, .rank = self->rank});
  CHECK_EQUAL(fault_injector_stop(), 0);
  check_resources(before);
}

static void fail_each_call(int victim, int size) {
  trial *run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  cr_assert_neq(run, MAP_FAILED);
  run->victim = victim;
  run->size = size;
  fault_record *record = &run->record;
  fault_injector_prepare(record);
  int errors = 0;
  for (int before = -1; record->count > before; errors += record->failed > 0) {
    before = record->count;
    record->failed = 0;
    run_ranks((test_job){.size = PROCESSES, .transport = "tcp", .timeout = 20, .argument = run},
              run_process);
  }
  cr_assert_eq(record->failed, 0, "the job fails with no fault");
  cr_assert_gt(errors, 10, "only %d of %d faults were felt", errors, record->count);
  cr_log_info("%d faults, of which %d failed the job", record->count, errors);
}

Test(large_jobs, through_relays_on_the_server) { fail_each_call(SERVER, PROCESSES); }
Test(large_jobs, through_relays_on_a_relay) { fail_each_call(RELAY, PROCESSES); }
Test(large_jobs, through_relays_on_its_client) { fail_each_call(RELAYED, PROCESSES); }

static void fail_each_call_of_hand_over(int victim) {
  if (!getenv("PLAIT_TEST_LARGE")) cr_skip_test("it takes minutes: set PLAIT_TEST_LARGE=1");
  rendezvous_use(BY_DIRECTORY);
  fail_each_call(victim, MOST_RANKS);
}

Test(large_jobs, hand_over_on_rank_0, .fini = rendezvous_end) { fail_each_call_of_hand_over(0); }
Test(large_jobs, hand_over_on_rank_1, .fini = rendezvous_end) { fail_each_call_of_hand_over(1); }
