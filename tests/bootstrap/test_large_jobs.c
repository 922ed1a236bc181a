/* Hundreds of ranks, as threads of 63 processes, and rank 0 in a process of its own. Each process
 * has a hard limit on descriptors that is far below the number of ranks.
 *
 * PLAIT_TEST_LARGE=1 makes that 4,096 ranks and 1,024 descriptors, and takes 7 GiB of memory. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/fixture.h"
#include "bootstrap/hand_over.h"
#include "net/ip.h"
#include "support/resources.h"

enum { PROCESSES = 64, MOST_THREADS = 65 };

typedef struct {
  int threads, limit, size;
  int missing; /* a rank that stays away, or 0 */
  plait_status status;
  const char *words;
} large_job;

typedef struct {
  _Atomic uint64_t digest;
  atomic_int started;
} outcome;

typedef struct {
  const test_rank *process;
  int rank;
  pthread_t thread;
} rank_thread;

static void check_table(const rank_thread *self, const plait_peer_table *peers) {
  const large_job *job = self->process->argument;
  CHECK(peers->rank == self->rank && peers->size == job->size);
  CHECK_EQUAL(peers->entries[self->rank].addresses[0].port,
              plait_ip_of_socket(peers->listeners[0]).port);
  uint64_t digest = plait_hash_bytes(0, peers->job, sizeof peers->job);
  for (int rank = 0; rank < job->size; rank++) {
    const plait_peer_entry *entry = &peers->entries[rank];
    CHECK_EQUAL(entry->pid, rank_pid((rank + job->threads - 1) / job->threads));
    digest = plait_hash(plait_hash(digest, entry->host), entry->addresses[0].port);
  }
  outcome *result = self->process->shared;
  uint64_t first = 0;
  CHECK(atomic_compare_exchange_strong(&result->digest, &first, digest) || first == digest);
  result->started++;
}

static void *run_rank(void *argument) {
  const rank_thread *self = argument;
  const large_job *job = self->process->argument;
  if (job->missing && self->rank == job->missing) return NULL;
  plait_config config;
  plait_config_init(&config);
  config.rank = self->rank;
  config.size = job->size;
  plait_peer_table peers;
  plait_status status = gather_with(&config, &peers);
  if (job->status != PLAIT_OK) {
    CHECK_FAILS(status, job->status, job->words);
    return NULL;
  }
  CHECK_OK(status);
  check_table(self, &peers);
  plait_peer_table_free(&peers);
  return NULL;
}

static void run_threads(test_rank *self) {
  const large_job *job = self->argument;
  limit_descriptors(job->limit);
  /* On a busy machine rank 0 may listen late, so where it serves, only its own time runs out. */
  if (self->rank && !getenv("PLAIT_STORE")) unsetenv("PLAIT_TIMEOUT");
  ranks_meet(self->size);
  rank_thread ranks[MOST_THREADS];
  int count = self->rank ? job->threads : 1;
  for (int i = 0; i < count; i++) {
    ranks[i] = (rank_thread){.process = self, .rank = self->rank * job->threads - i};
    CHECK(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]) == 0);
  }
  for (int i = 0; i < count; i++) pthread_join(ranks[i].thread, NULL);
}

/* Gives the number of ranks that did not start. */
static int run_large_job(large_job job, double timeout) {
  bool full = getenv("PLAIT_TEST_LARGE");
  job.threads = full ? MOST_THREADS : 5;
  job.limit = full ? 1024 : 160;
  job.size = 1 + (PROCESSES - 1) * job.threads;
  cr_assert_gt(job.size, PLAIT_MOST_RANKS_WITHOUT_HAND_OVER);
#ifdef PLAIT_HAVE_OPENSSL
  if (full) setenv("PLAIT_SECRET", "sesame", 1);
#endif
  running_job *running = start_ranks((test_job){.size = PROCESSES,
                                                .transport = "tcp",
                                                .timeout = full ? 5 * timeout : timeout,
                                                .deadline = full ? 900 : 120,
                                                .argument = &job},
                                     run_threads);
  finish_ranks(running);
  return job.size - ((outcome *)job_shared(running))->started;
}

/* The framework's store of these tests takes no value of more than 24 KiB, and so no table. */
static void all_start(rendezvous_kind kind) {
  if (kind == BY_CALLBACKS && getenv("PLAIT_TEST_LARGE")) cr_skip_test("the store is too small");
  if (SANITIZED && kind > BY_DIRECTORY) cr_skip_test("one store is enough for the sanitizers");
  cr_assert_eq(run_large_job((large_job){.status = PLAIT_OK}, 0), 0);
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(large_jobs, all_start)

static void the_missing_is_named(rendezvous_kind kind) {
  (void)kind;
  if (SANITIZED) cr_skip_test("under a sanitizer, not all ranks may come within the timeout");
  run_large_job(
      (large_job){
          .missing = 200, .status = PLAIT_ERR_TIMEOUT, .words = "ranks, rank 200 never came"},
      6 * test_slowness());
}
TEST_RENDEZVOUS(large_jobs, the_missing_is_named, BY_TCP, by_tcp)
TEST_RENDEZVOUS(large_jobs, the_missing_is_named, BY_REDIS, by_redis)
