/* Each allocation and system call of a large job's rendezvous fails in turn: on the server, on a
 * relay, and on a relay's client. */
#include <criterion/criterion.h>
#include <sys/mman.h>

#include "bootstrap/fixture.h"
#include "faults_startup/fault_injector.h"
#include "support/resources.h"

enum { SERVER, RELAY, RELAYED, RANKS = 4 };

typedef struct {
  int victim;
  fault_record record;
} trial;

static int32_t peer_has_failed(void *record) { return ((fault_record *)record)->failed; }

static void gather_or_fail(fault_record *record) {
  plait_config config;
  plait_config_init(&config);
  config.interrupted = peer_has_failed;
  config.interrupted_user = record;
  plait_peer_table peers;
  plait_status status = gather_with(&config, &peers);
  record->failed += status != PLAIT_OK;
  if (status == PLAIT_OK) plait_peer_table_free(&peers);
  rank_case("%s", record->last);
  CHECK(status == PLAIT_OK || (status != PLAIT_ERR_TIMEOUT && *plait_last_error()));
}

static void run_rank(test_rank *self) {
  trial *run = (trial *)self->argument;
  test_resources before = held_resources();
  /* With so few descriptors, rank 0 uses a relay even for three ranks. */
  if (self->rank == SERVER) limit_descriptors(40);
  ranks_meet(RANKS);
  /* The first to come is the relay. */
  if (self->rank > RELAY) test_sleep(0.02);
  fault_injector_start(self->rank == run->victim ? &run->record : NULL);
  gather_or_fail(&run->record);
  CHECK_EQUAL(fault_injector_stop(), 0);
  check_resources(before);
}

static void fail_each_call(int victim) {
  trial *run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  cr_assert_neq(run, MAP_FAILED);
  run->victim = victim;
  fault_record *record = &run->record;
  fault_injector_prepare(record);
  int errors = 0;
  for (int before = -1; record->count > before; errors += record->failed > 0) {
    before = record->count;
    record->failed = 0;
    run_ranks((test_job){.size = RANKS, .transport = "tcp", .timeout = 20, .argument = run},
              run_rank);
  }
  cr_assert_eq(record->failed, 0, "the job fails with no fault");
  cr_assert_gt(errors, 10, "only %d of %d faults were felt", errors, record->count);
  cr_log_info("%d faults, of which %d failed the job", record->count, errors);
}

Test(large_jobs, through_relays_on_the_server) { fail_each_call(SERVER); }
Test(large_jobs, through_relays_on_a_relay) { fail_each_call(RELAY); }
Test(large_jobs, through_relays_on_its_client) { fail_each_call(RELAYED); }
