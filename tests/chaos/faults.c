/* Ranks make random calls and shrink after every failure, while the test kills them, stops them,
 * partitions their network, resets their connections and suspends the whole job at random moments.
 * CHAOS_FAULTS is the number of faults, and CHAOS_SEED is the seed of the first job. The seed of a
 * call is its job's, followed by six digits. A job has 8 ranks or 16, unless CHAOS_RANKS chooses.
 */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "support/calls.h"
#include "support/compressed.h"
#include "support/connections.h"
#include "support/namespaces.h"
#include "support/resources.h"

enum {
  MOST_RANKS = 16,
  HOSTS = 4,
  MOST_EPOCHS = 100,
  CALLS_IN_A_ROUND = 3,
  ALLOCATION_BYTES = 4 << 20
};
#define SHORT_TIMEOUT 0.4
/* A strict job that is suspended has this one, which no call on a busy machine comes near. */
#define SUSPENDED_TIMEOUT 2.0
#define HANG_TIMEOUT 30.0

typedef struct {
  uint64_t seed;
  const char *hosts;
  bool during_start_up;
  /* Only kills, resets and suspensions, after start-up: no timeout may pass, and every rank that is
   * not killed must stay in the job. */
  bool strict;
  double timeout;
} scenario;

typedef struct {
  atomic_int started, finished, shrinks, killed, partitions, data_resets;
  struct {
    atomic_int rounds, ended;
    _Atomic double failed_at;
    double longest_shrink;
    unsigned members[MOST_EPOCHS];
    unsigned lost[MOST_EPOCHS]; /* of those, when the communicator was returned */
  } ranks[MOST_RANKS];
} shared_state;

static int job_size; /* of the current job, whose ranks inherit it */

static struct {
  int kills, stops, partitions, control_resets, data_resets, suspensions, in_start_up, in_shrink;
  double longest_report, longest_shrink;
} totals;

/* ---- The ranks ---- */

static int job_rank_of(const plait_comm *comm, int rank) {
  int found = 0;
  while (rank_pid(found) != peer_of(comm, rank).pid) CHECK(++found < job_size);
  return found;
}

static unsigned job_ranks_of(const plait_comm *comm, uint64_t ranks) {
  unsigned mask = 0;
  for (int rank = 0; rank < plait_comm_size(comm); rank++)
    if (ranks >> rank & 1) mask |= 1U << job_rank_of(comm, rank);
  return mask;
}

/* Each rank sends to the one at a random distance, and receives from any. */
static plait_status exchange(plait_comm *comm, uint64_t seed) {
  enum { MOST = 30000 };
  static int32_t sent[MOST], received[MOST];
  uint64_t state = plait_hash(seed, 0);
  int rank = plait_comm_rank(comm), size = plait_comm_size(comm), tag = 1000 + (int)(seed % 10000);
  int distance = (int)test_random_below(&state, size), source = (rank + size - distance) % size;
  int64_t count = test_random_below(&state, test_random_below(&state, 4) ? 100 : MOST);
  for (int64_t i = 0; i < count; i++) sent[i] = (int32_t)(tag + i * job_size + rank);
  plait_request *request = NULL;
  plait_status status =
      plait_send(comm, VECTOR(sent, INT32, count), (rank + distance) % size, tag, &request);
  if (status != PLAIT_OK) return status;
  status = plait_recv_any(comm, VECTOR(received, INT32, count), NULL, tag, NULL);
  for (int64_t i = 0; status == PLAIT_OK && i < count; i++)
    CHECK_EQUAL(received[i], tag + i * job_size + source);
  plait_status send_status = plait_wait(request);
  return status == PLAIT_OK ? send_status : status;
}

static plait_status work(const test_rank *self, uint64_t first_seed, test_allocation allocation) {
  shared_state *shared = self->shared;
  plait_status status = PLAIT_OK;
  for (uint64_t step = 1; status == PLAIT_OK && !shared->finished; step++) {
    test_call call = random_call(self->comm, first_seed + step, step % 4 ? 4000 : 200000);
    bool ends_round = step % CALLS_IN_A_ROUND == 0;
    if (ends_round) call.kind = BARRIER;
    if (step % 8 < 4) call.allocation = allocation;
    call.strided &= call.count < 4000;
    prepared_call *prepared = call_prepare(self->comm, call);
    plait_request *request = NULL;
    status = call_issue(prepared, (step + self->rank) % 5 ? NULL : &request);
    if (request) status = plait_wait(request);
    status = call_finish(prepared, status);
    if (status == PLAIT_OK && step % 4 == 1)
      status = try_compressed(self->comm, random_compressed_call(first_seed + step, 3000),
                              &(uint64_t){0});
    if (status == PLAIT_OK && ends_round) status = exchange(self->comm, first_seed + step);
    if (status == PLAIT_OK && ends_round) shared->ranks[self->rank].rounds++;
  }
  return status;
}

static void survive(test_rank *self) {
  const scenario *plan = self->argument;
  shared_state *shared = self->shared;
  test_resources before = held_resources();
  rank_case("create, seed %" PRIu64, plan->seed);
  shared->started++;
  plait_status status = plait_comm_create(NULL, &self->comm);
  void *memory = NULL;
  if (status == PLAIT_OK && plan->seed % 2) plait_alloc(self->comm, ALLOCATION_BYTES, &memory);
  test_allocation allocation = {memory, memory ? ALLOCATION_BYTES : 0};
  for (int epoch = 0; status == PLAIT_OK; epoch++) {
    CHECK(epoch < MOST_EPOCHS);
    shared->ranks[self->rank].members[epoch] = job_ranks_of(self->comm, UINT64_MAX);
    shared->ranks[self->rank].lost[epoch] = job_ranks_of(self->comm, failed_ranks(self->comm));
    unsigned present = shared->ranks[self->rank].members[epoch];
    CHECK_THAT(!plan->strict || (present | shared->killed) == (1U << job_size) - 1,
               "only %#x are left, but %#x were killed", present, shared->killed);
    status = work(self, (plan->seed * MOST_EPOCHS + epoch) * 10000, allocation);
    double now = test_seconds();
    if (shared->finished) break;
    if (shared->ranks[self->rank].failed_at == 0) shared->ranks[self->rank].failed_at = now;
    CHECK(status == PLAIT_ERR_PEER_LOST || !plan->strict);
    CHECK(status == PLAIT_ERR_PEER_LOST || status == PLAIT_ERR_TIMEOUT ||
          status == PLAIT_ERR_ABORTED);
    unsigned blamed = job_ranks_of(self->comm, failed_ranks(self->comm));
    bool was_reset = shared->data_resets && strstr(plait_comm_error(self->comm), "was reset");
    CHECK_THAT(!plan->strict || ((blamed || was_reset) && !(blamed & ~shared->killed)),
               "%#x got the blame, but %#x were killed", blamed, shared->killed);

    rank_case("shrink %d, seed %" PRIu64, epoch, plan->seed);
    plait_comm *survivors;
    shared->shrinks++;
    status = plait_comm_shrink(self->comm, &survivors);
    double *longest = &shared->ranks[self->rank].longest_shrink;
    *longest = fmax(*longest, test_seconds() - now);
    CHECK(status == PLAIT_OK || !plan->strict);
    plait_comm_destroy(self->comm);
    self->comm = survivors;
  }
  CHECK(shared->finished || !plan->strict);
  rank_case("destroy, seed %" PRIu64, plan->seed);
  plait_comm_destroy(self->comm);
  plait_free(memory);
  check_resources(before);
  shared->ranks[self->rank].ended = 1;
}

/* ---- The test ---- */

/* Waits until every rank but those `stopped` has given up, or is at work again. */
static bool await_recovery(const shared_state *shared, unsigned stopped) {
  int goals[MOST_RANKS] = {0};
  for (int rank = 0; rank < job_size; rank++) goals[rank] = shared->ranks[rank].rounds + 3;
  double end = test_seconds() + HANG_TIMEOUT;
  for (int rank = 0; rank < job_size; rank++)
    while (!((stopped | shared->killed) >> rank & 1) && !shared->ranks[rank].ended &&
           shared->ranks[rank].rounds < goals[rank]) {
      if (test_seconds() > end) return false;
      test_sleep(0.001);
    }
  return true;
}

static void sleep_up_to(double seconds, uint64_t *state) {
  test_sleep(seconds * (double)test_random_below(state, 1000) / 1000);
}

/* Stops the victim or disconnects its host, either until the others have recovered without it, or
 * for a time close to their timeout. */
static bool stop_or_partition(running_job *job, const scenario *plan, int victim, uint64_t *state) {
  bool partition = plan->hosts && test_random_below(state, 3), recovered = true;
  int host = partition ? plan->hosts[victim] - 'a' : 0;
  ++*(partition ? &totals.partitions : &totals.stops);
  ((shared_state *)job_shared(job))->partitions += partition;
  if (partition)
    network_cut(host);
  else
    kill(job_pid(job, victim), SIGSTOP);
  if (test_random_below(state, 2))
    recovered = await_recovery(job_shared(job), partition ? 0 : 1U << victim);
  else
    sleep_up_to(2.5 * SHORT_TIMEOUT, state);
  if (partition)
    network_restore(host);
  else
    kill(job_pid(job, victim), SIGCONT);
  return recovered;
}

/* Returns the time of the kill. */
static double kill_victim(running_job *job, int victim) {
  shared_state *shared = job_shared(job);
  shared->killed |= 1 << victim;
  totals.kills++;
  double now = test_seconds();
  kill_rank(job, victim);
  return now;
}

static void suspend_job(running_job *job, const scenario *plan, uint64_t *state) {
  const shared_state *shared = job_shared(job);
  totals.suspensions++;
  for (int rank = 0; rank < job_size; rank++)
    if (!(shared->killed >> rank & 1)) kill(job_pid(job, rank), SIGSTOP);
  test_sleep(plan->timeout);
  sleep_up_to(0.5, state);
  for (int rank = 0; rank < job_size; rank++)
    if (!(shared->killed >> rank & 1)) kill(job_pid(job, rank), SIGCONT);
}

/* Resets what one rank, or every rank, has accepted. A job on shared memory has nothing to reset.
 */
static bool reset_some(running_job *job, connection_kind kind, int victim, uint64_t *state) {
  shared_state *shared = job_shared(job);
  bool everywhere = test_random_below(state, 2);
  int count = 0;
  shared->data_resets += kind == DATA_CONNECTIONS;
  for (int rank = 0; rank < job_size; rank++)
    if ((everywhere || rank == victim) && !(shared->killed >> rank & 1))
      count += reset_connections(job_pid(job, rank), kind);
  *(kind == DATA_CONNECTIONS ? &totals.data_resets : &totals.control_resets) += count > 0;
  return count > 0;
}

static bool await_shrink(running_job *job, int shrinks_before, uint64_t *state) {
  if (!await_count(&((shared_state *)job_shared(job))->shrinks, shrinks_before + 1, SHORT_TIMEOUT))
    return false;
  sleep_up_to(0.002, state);
  return true;
}

static int choose_victim(const shared_state *shared, uint64_t *state) {
  int first = test_random_below(state, 4) ? (int)test_random_below(state, job_size) : 0;
  for (int i = 0; i < job_size; i++) {
    int rank = (first + i) % job_size;
    if (!(shared->killed >> rank & 1) && !shared->ranks[rank].ended) return rank;
  }
  return -1;
}

/* One fault, and perhaps a second in the shrink after it. False if a rank hangs. */
static bool inject_fault(running_job *job, const scenario *plan, uint64_t *state) {
  shared_state *shared = job_shared(job);
  int victim = choose_victim(shared, state), shrinks = shared->shrinks;
  if (victim < 0) return true;
  for (int rank = 0; rank < job_size; rank++) shared->ranks[rank].failed_at = 0;
  sleep_up_to(0.005, state);
  if (plan->timeout < HANG_TIMEOUT && test_random_below(state, plan->strict ? 2 : 8) == 0) {
    suspend_job(job, plan, state);
    return await_recovery(shared, 0);
  }
  if (!plan->strict && test_random_below(state, 3))
    return stop_or_partition(job, plan, victim, state) && await_recovery(shared, 0);
  if (!plan->during_start_up && test_random_below(state, 3) == 0 &&
      reset_some(job, DATA_CONNECTIONS, victim, state)) {
    if (test_random_below(state, 2) && await_shrink(job, shrinks, state))
      totals.in_shrink += reset_some(job, CONTROL_CONNECTIONS, victim, state);
    return await_recovery(shared, 0);
  }
  /* A reset of control connections comes alone, or just before a kill. */
  if (!plan->during_start_up && test_random_below(state, 3) == 0 &&
      reset_some(job, CONTROL_CONNECTIONS, victim, state) && test_random_below(state, 2))
    return await_recovery(shared, 0);
  double killed_at = kill_victim(job, victim);
  if (test_random_below(state, 2) && await_shrink(job, shrinks, state) &&
      (victim = choose_victim(shared, state)) >= 0) {
    totals.in_shrink++;
    if (plan->strict)
      kill_victim(job, victim);
    else if (!stop_or_partition(job, plan, victim, state))
      return false;
  }
  if (!await_recovery(shared, 0)) return false;
  for (int rank = 0; plan->strict && rank < job_size; rank++)
    totals.longest_report = fmax(totals.longest_report, shared->ranks[rank].failed_at - killed_at);
  return true;
}

static void check_agreement(const shared_state *shared, uint64_t seed) {
  for (int epoch = 0; epoch < MOST_EPOCHS; epoch++)
    for (int rank = 0; rank < job_size; rank++)
      for (int other = 0; other < job_size; other++) {
        unsigned mine = shared->ranks[rank].members[epoch];
        unsigned theirs = shared->ranks[other].members[epoch];
        /* No protocol agrees across a partition. The far side must then be known to be lost. */
        if (shared->partitions && shared->ranks[rank].lost[epoch] >> other & 1) continue;
        CHECK_THAT(!(mine >> other & 1) || !theirs || mine == theirs,
                   "seed %" PRIu64 ": after shrink %d, rank %d is with %#x, but rank %d with %#x",
                   seed, epoch, rank, mine, other, theirs);
      }
}

static void run_scenario(uint64_t seed, bool has_network) {
  static const char *const placements[2][4] = {
      {NULL, "aabbccdd", "abcdabcd", "abbbbbcd"},
      {NULL, NULL, "abcdabcdabcdabcd", "abbbbbbbbbbbbccd"}};
  uint64_t state = plait_hash(seed, 0);
  int64_t style = test_random_below(&state, 10);
  scenario plan = {.seed = seed, .during_start_up = style < 2, .strict = style >= 5};
  plan.timeout = !plan.strict ? SHORT_TIMEOUT : style == 5 ? SUSPENDED_TIMEOUT : 2 * HANG_TIMEOUT;
  if (has_network) plan.hosts = placements[job_size == MOST_RANKS][test_random_below(&state, 4)];
  running_job *job =
      start_ranks((test_job){.size = job_size,
                             .transport = test_random_below(&state, 4) ? "auto" : "tcp",
                             .hosts = plan.hosts,
                             .prepare = plan.hosts ? network_place : NULL,
                             .timeout = plan.timeout,
                             .deadline = 1.5 * HANG_TIMEOUT,
                             .argument = &plan},
                  survive);
  shared_state *shared = job_shared(job);
  totals.in_start_up += plan.during_start_up;
  bool recovered = plan.during_start_up ? await_count(&shared->started, 1, HANG_TIMEOUT)
                                        : await_recovery(shared, 0);
  for (int faults = plan.strict ? 3 : 2; recovered && faults; faults--)
    recovered = inject_fault(job, &plan, &state);
  shared->finished = recovered;
  finish_ranks(job);
  cr_assert(recovered, "seed %" PRIu64 ": a rank hung for a while", seed);
  check_agreement(shared, seed);
  for (int rank = 0; plan.strict && rank < job_size; rank++)
    totals.longest_shrink = fmax(totals.longest_shrink, shared->ranks[rank].longest_shrink);
}

static long long setting(const char *name, long long otherwise) {
  const char *text = getenv(name);
  return text ? strtoll(text, NULL, 10) : otherwise;
}

Test(faults, cause_no_hang_no_crash_and_no_wrong_result) {
  bool has_network = !network_unavailable_reason();
  if (has_network)
    network_create(HOSTS);
  else
    cr_log_warn("The network will not be partitioned: %s", network_unavailable_reason());
  long long faults = setting("CHAOS_FAULTS", 80), first = setting("CHAOS_SEED", 1), seed = first;
  long long ranks = setting("CHAOS_RANKS", 0);
  cr_assert(ranks == 0 || ranks == MOST_RANKS / 2 || ranks == MOST_RANKS, "8 or 16 ranks");
  while (totals.kills + totals.stops + totals.partitions + totals.control_resets +
             totals.data_resets + totals.suspensions <
         faults) {
    job_size = ranks ? (int)ranks : seed % 3 ? MOST_RANKS / 2 : MOST_RANKS;
    run_scenario(seed++, has_network);
  }
  printf(
      "Seeds %lld to %lld: %d kills, %d stops, %d partitions, %d resets of control "
      "connections, %d resets of data links and %d suspensions; %d in start-up and %d in a "
      "shrink.\n",
      first, seed - 1, totals.kills, totals.stops, totals.partitions, totals.control_resets,
      totals.data_resets, totals.suspensions, totals.in_start_up, totals.in_shrink);
  printf("At worst a kill was reported after %.1f ms, and a shrink took %.1f ms.\n",
         1e3 * totals.longest_report, 1e3 * totals.longest_shrink);
}
