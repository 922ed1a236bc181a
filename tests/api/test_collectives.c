/* Every call gives the predicted bits at every length, however the ranks are placed. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/common.h"
#include "support/calls.h"
#include "support/resources.h"

/* The predictions take the hosts from plait, so those are checked first. */
static void check_placement(const test_rank *self) {
  const char *hosts = self->hosts, *forced = getenv("PLAIT_TRANSPORT");
  if (forced && strcmp(forced, "auto") == 0) forced = NULL;
  char seen[TEST_MOST_RANKS + 1] = "";
  for (int rank = 0; rank < self->size; rank++) {
    char label = hosts ? hosts[rank] : 'a';
    if (!strchr(seen, label)) seen[strlen(seen)] = label;
    bool near = (!hosts || label == hosts[self->rank]) && !(forced && strcmp(forced, "tcp") == 0);
    plait_peer_info peer = peer_of(self->comm, rank);
    CHECK_EQUAL(peer.host, strchr(seen, label) - seen);
    CHECK_EQUAL(peer.pid, rank_pid(rank));
    CHECK_CONTAINS(peer.transport, rank == self->rank ? "self"
                                   : near             ? "shm"
                                   : forced           ? forced
                                                      : "tcp");
  }
}

static void check_length(const test_rank *self, call_kind kind, int64_t count, uint64_t *state) {
  uint64_t seed = test_random(state);
  check_call(self->comm, (test_call){.kind = kind,
                                     .reduction = seed % 3 ? "sum" : "scramble",
                                     .count = count,
                                     .root = (int)test_random_below(state, self->size),
                                     .seed = seed >> 40,
                                     .in_place = test_random_below(state, 2)});
}

/* Lengths around each power of two, and around its multiple by the number of ranks. Where calls
 * get slow, each takes one of the three neighbours. */
static void sweep_lengths(test_rank *self) {
  check_placement(self);
  uint64_t state = plait_hash_bytes(self->size, self->hosts, self->hosts ? self->size : 0);
  int64_t most = self->size > 8 || SANITIZED ? 1 << 18 : 1 << 20;
  for (call_kind kind = 0; kind < BARRIER; kind++) {
    bool blocks = kind > REDUCE && kind != BROADCAST;
    for (int64_t power = 1; power * (blocks ? self->size : 1) <= most; power *= 2) {
      int64_t chosen = test_random_below(&state, 3) - 1;
      bool few = self->size > 8 || SANITIZED || power > 1024;
      for (int64_t beside = -1; beside <= 1; beside++)
        if (!few || beside == chosen) check_length(self, kind, power + beside, &state);
      if (!blocks && power * self->size <= most / 2)
        check_length(self, kind, power * self->size + chosen, &state);
    }
  }
}

static void sweep_sizes(const char *transport) {
  for (int size = 1; size <= 8; size++)
    run_communicator((test_job){.size = size, .transport = transport}, sweep_lengths);
}

static void sweep_hosts(const char *hosts, const char *transport) {
  run_communicator((test_job){.size = (int)strlen(hosts), .hosts = hosts, .transport = transport},
                   sweep_lengths);
}

Test(collectives, are_right_on_shared_memory) { sweep_sizes("auto"); }
Test(collectives, are_right_on_tcp) { sweep_sizes("tcp"); }

Test(collectives, are_right_on_mixed_hosts) {
  const char *placements[] = {"ab", "abb", "aabb", "cbaed", "abcabc", "abbbbac", "aaaaabbc"};
  for (size_t i = 0; i < PLAIT_LENGTH(placements); i++) sweep_hosts(placements[i], "auto");
  sweep_hosts("abaab", "tcp");
}

Test(collectives, are_right_with_many_ranks_on_a_host) {
  sweep_hosts("aaaaaaaaabaaaaaaaaaa", "auto");
}

Test(collectives, are_right_with_many_hosts) { sweep_hosts("abcdefghijklmnopqrsa", "auto"); }

static void move_more_than_a_cache_holds(test_rank *self) {
  const call_kind kinds[] = {ALLREDUCE, BROADCAST, ALLGATHER, ALLTOALL};
  for (size_t i = 0; i < PLAIT_LENGTH(kinds); i++)
    check_call(self->comm, (test_call){.kind = kinds[i],
                                       .count = (i < 2 ? 4200000 : 2100000) + 1,
                                       .seed = i,
                                       .in_place = kinds[i] == ALLGATHER && self->rank == 0});
}

Test(collectives, are_right_on_outputs_longer_than_a_cache) {
  run_on_each_transport((test_job){.size = 2}, move_more_than_a_cache_holds);
}

static void use_every_root(test_rank *self) {
  const call_kind kinds[] = {BROADCAST, REDUCE, GATHER, SCATTER};
  uint64_t seed = 0;
  for (size_t i = 0; i < PLAIT_LENGTH(kinds); i++)
    for (int root = 0; root < self->size; root++)
      for (int64_t count = 3; count < 100000; count *= 170, seed++)
        check_call(self->comm, (test_call){.kind = kinds[i],
                                           .count = count,
                                           .root = root,
                                           .seed = seed,
                                           .in_place = seed % 5 < 2});
}

Test(collectives, take_any_root) { run_on_each_transport((test_job){.size = 5}, use_every_root); }

static void enter_late_in_turn(test_rank *self) {
  atomic_int *entered = self->shared;
  for (int late = 0; late < self->size; late++) {
    if (self->rank == late) test_sleep(0.005);
    entered[late]++;
    CHECK_OK(plait_barrier(self->comm, NULL));
    CHECK_EQUAL(entered[late], self->size);
  }
}

Test(collectives, barrier_blocks_until_the_last_rank_enters) {
  run_on_each_transport((test_job){.size = 7}, enter_late_in_turn);
}

static void reduce_a_long_list(test_rank *self) {
  enum { TENSORS = 3000, LONGEST = 50 };
  static int32_t values[TENSORS][LONGEST];
  static int64_t lengths[TENSORS];
  static DLTensor list[TENSORS];
  for (int i = 0; i < TENSORS; i++) {
    lengths[i] = i % LONGEST;
    list[i] = *VECTOR(values[i], INT32, 0);
    list[i].shape = &lengths[i];
    for (int j = 0; j < LONGEST; j++) values[i][j] = i * LONGEST + j;
  }
  CHECK_OK(plait_allreduce_list(self->comm, list, list, 0, SUM_OF, NULL));
  CHECK_OK(plait_allreduce_list(self->comm, list, list, TENSORS, SUM_OF, NULL));
  for (int i = 0; i < TENSORS; i++)
    for (int j = 0; j < LONGEST; j++)
      CHECK_EQUAL(values[i][j], (i * LONGEST + j) * (j < lengths[i] ? self->size : 1));
}

Test(collectives, a_list_holds_no_tensors_or_thousands) {
  run_on_each_transport((test_job){.size = 3}, reduce_a_long_list);
}
