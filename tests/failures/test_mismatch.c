/* Ranks that make different calls are told so, with both calls, and get no wrong data. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "failures/checks.h"

enum { RANKS = 4 };

typedef struct {
  test_call usual, odd;
  const char *words[2];
} disagreement;

static const disagreement disagreements[] = {
    {{.count = 1000}, {.count = 1001}, {"1000 x float32", "1001 x float32"}},
    {{.count = 9}, {.count = 9, .dtype = {kDLInt, 32, 1}}, {"x float32", "x int32"}},
    {{.count = 9}, {.kind = BROADCAST, .count = 9}, {"allreduce", "broadcast"}},
    {{.count = 9}, {.count = 9, .reduction = "max"}, {"sum", "max"}},
    {{.count = 9, .reduction = "mine"}, {.count = 9, .reduction = "yours"}, {"mine", "yours"}},
    {{.count = 0}, {.count = 0, .dtype = {kDLInt, 8, 1}}, {"float32", "int8"}},
    {{.count = 0}, {.count = 700000}, {" 0 x", "700000 x"}},
    /* They choose different algorithms, and may wait for each other without receiving anything. */
    {{.count = 700000}, {.count = 2}, {"700000 x", " 2 x"}},
    {{.kind = BARRIER}, {.kind = ALLGATHER, .count = 1}, {"barrier", "allgather"}},
    {{.kind = BROADCAST, .count = 9},
     {.kind = BROADCAST, .count = 9, .root = 3},
     {"root 0", "root 3"}},
    {{.kind = BROADCAST, .count = 9}, {.kind = REDUCE, .count = 9}, {"broadcast", "reduce"}},
    {{.kind = GATHER, .count = 9}, {.kind = GATHER, .count = 9, .root = 1}, {"root 0", "root 1"}},
    {{.kind = SCATTER, .count = 90000}, {.kind = SCATTER, .count = 9}, {"90000 x", " 9 x"}},
    {{.kind = ALLTOALL, .count = 50}, {.kind = ALLTOALL, .count = 51}, {"50 x", "51 x"}},
    {{.kind = REDUCE_SCATTER, .count = 50}, {.count = 200}, {"reduce_scatter", "allreduce"}},
    {{.kind = ALLGATHERV, .count = 50}, {.kind = ALLGATHERV, .count = 51}, {"allgatherv", "rank"}},
    {{.kind = REDUCE_SCATTERV, .count = 50},
     {.kind = REDUCE_SCATTERV, .count = 51},
     {"reduce_scatterv", "rank"}},
    {{.kind = GATHERV, .count = 50}, {.kind = GATHERV, .count = 51}, {"gatherv", "rank"}},
    {{.kind = SCATTERV, .count = 50}, {.kind = SCATTERV, .count = 90000}, {"scatterv", "rank"}},
    {{.kind = GATHER, .count = 0}, {.kind = GATHERV, .count = 0}, {"gather #", "gatherv #"}},
    {{.kind = SCAN, .count = 9}, {.kind = EXSCAN, .count = 9}, {" scan #", "exscan #"}},
    {{.kind = SCAN, .count = 9}, {.kind = SCAN, .count = 90000}, {" 9 x", "90000 x"}},
    {{.kind = EXSCAN, .count = 9},
     {.kind = EXSCAN, .count = 9, .reduction = "max"},
     {"sum", "max"}},
    {{.kind = RING_SENDRECV, .count = 90000},
     {.kind = RING_SENDRECV, .count = 7},
     {"90000 x", " 7 x"}},
    {{.kind = ALLTOALLV, .count = 50}, {.kind = ALLTOALLV, .count = 90000}, {"alltoallv", "rank"}},
    {{.kind = RING_SEND_RECV, .count = 50},
     {.kind = RING_SEND_RECV, .count = 51},
     {"50 x", "51 x"}},
    {{.kind = RING_SEND_RECV, .count = 90000},
     {.kind = RING_SEND_RECV, .count = 7},
     {"90000 x", " 7 x"}},
    {{.kind = RING_SEND_RECV, .count = 50},
     {.kind = RING_SEND_RECV, .count = 50, .dtype = {kDLInt, 32, 1}},
     {"x float32", "x int32"}},
};

static plait_comm *duplicate(plait_comm *comm) {
  plait_comm *group;
  CHECK_OK(plait_comm_split(comm, 0, 0, &group));
  CHECK_OK(plait_barrier(group, NULL));
  ranks_meet(plait_comm_size(comm));
  return group;
}

static void finish_failed(plait_comm *group) {
  check_sticky(group, PLAIT_ERR_MISMATCH);
  CHECK_OK(plait_comm_destroy(group));
}

/* Each case fails a group, which does not affect the parent. */
static void disagree(test_rank *self) {
  int shift = self->hosts != NULL;
  for (size_t i = 0; i < PLAIT_LENGTH(disagreements); i++) {
    const disagreement *row = &disagreements[i];
    plait_comm *group = duplicate(self->comm);
    test_call call = (size_t)self->rank == (i + shift) % RANKS ? row->odd : row->usual;
    CHECK_EQUAL(call_and_confirm(group, call), PLAIT_ERR_MISMATCH);
    CHECK_CONTAINS(plait_last_error(), row->words[0], row->words[1]);
    finish_failed(group);
  }
}

Test(mismatch, shows_both_calls_on_every_rank) {
  run_on_each_transport((test_job){.size = RANKS, .timeout = 20}, disagree);
}

static void disagree_on_blocks(test_rank *self) {
  int32_t own[3] = {0}, all[8];
  const int64_t counts[2][RANKS] = {{2, 2, 1, 3}, {2, 2, 3, 1}};
  const int64_t *mine = counts[self->rank == 1];
  CHECK_FAILS(plait_allgatherv(self->comm, VECTOR(own, INT32, mine[self->rank]),
                               VECTOR(all, INT32, 8), mine, NULL),
              PLAIT_ERR_MISMATCH, "counts");
}

/* Rank 1's own count is the same in both lists, and so is the place of its block. */
static void disagree_on_blocks_with_a_root(test_rank *self) {
  int32_t own[3] = {0}, all[8] = {0};
  const int64_t counts[2][RANKS] = {{2, 2, 1, 3}, {2, 2, 3, 1}};
  const int64_t *mine = counts[self->rank == 1];
  const DLTensor *block = VECTOR(own, INT32, mine[self->rank]), *whole = VECTOR(all, INT32, 8);
  for (int gathers = 0; gathers < 2; gathers++) {
    plait_comm *group = duplicate(self->comm);
    plait_status status = gathers ? plait_gatherv(group, block, whole, mine, 0, NULL)
                                  : plait_scatterv(group, whole, block, mine, 0, NULL);
    CHECK(status != PLAIT_OK || self->rank != !gathers);
    CHECK_FAILS(plait_barrier(group, NULL), PLAIT_ERR_MISMATCH, "counts");
    finish_failed(group);
  }
}

Test(mismatch, is_found_in_counts_that_have_the_same_sum) {
  run_on_each_transport((test_job){.size = RANKS, .timeout = 20}, disagree_on_blocks_with_a_root);
  run_on_each_transport((test_job){.size = RANKS, .timeout = 20}, disagree_on_blocks);
}

/* Ways to divide ten units among the tensors of a list. A digit is the length of one. */
static const char *const divisions[] = {"235", "532", "325", "", "55", "46", "19", "145", "2233"};
enum { USUAL, REVERSED, SWAPPED, PLAIN, EVEN, OTHER_LENGTHS };

static int32_t add_integers(void *x, const void *y, size_t n, void *user) {
  (void)user;
  for (size_t i = 0; i < n; i++) ((int32_t *)x)[i] += ((const int32_t *)y)[i];
  return 0;
}

/* The empty division stands for a plain allreduce. */
static plait_status allreduce_divided(plait_comm *comm, size_t division, int64_t unit,
                                      const plait_reduction *sum) {
  int32_t *values = malloc(10 * unit * sizeof *values), *next = values;
  for (int32_t i = 0; i < 10 * unit; i++) values[i] = i;
  DLTensor list[4], whole = *VECTOR(values, INT32, 10 * unit);
  int64_t lengths[4];
  size_t count = strlen(divisions[division]);
  for (size_t i = 0; i < count; next += lengths[i++]) {
    lengths[i] = (divisions[division][i] - '0') * unit;
    list[i] = whole;
    list[i].data = next;
    list[i].shape = &lengths[i];
  }
  plait_status status = count ? plait_allreduce_list(comm, list, list, count, sum, NULL)
                              : plait_allreduce(comm, &whole, &whole, sum, NULL);
  for (int32_t i = 0; status == PLAIT_OK && i < 10 * unit; i++)
    CHECK_EQUAL(values[i], i * plait_comm_size(comm));
  free(values);
  return status;
}

/* Two ranks order their lists differently, and each of them matches all the other ranks. */
static void check_two_orders(test_rank *self, int first, int second, size_t others, int64_t unit) {
  rank_case("ranks %d and %d among \"%s\", unit %d", first, second, divisions[others], (int)unit);
  plait_comm *group = duplicate(self->comm);
  size_t division = self->rank == first ? SWAPPED : self->rank == second ? REVERSED : others;
  char names[2][32];
  snprintf(names[0], sizeof names[0], "rank %d (", first);
  snprintf(names[1], sizeof names[1], "rank %d (", second);
  CHECK_FAILS(allreduce_divided(group, division, unit, SUM_OF), PLAIT_ERR_MISMATCH,
              "the same lengths in a different order");
  if (others != USUAL) CHECK_CONTAINS(plait_last_error(), names[0], names[1]);
  CHECK_OK(plait_comm_destroy(group));
}

static void order_lists_differently(test_rank *self) {
  size_t kinds[] = {PLAIN, EVEN, USUAL}, turn = 0;
  for (int first = 0; first < self->size; first++)
    for (int second = first + 1; second < self->size; second++, turn++)
      check_two_orders(self, first, second, kinds[turn % 3], turn % 2 ? 40000 : 1);
  for (size_t others = OTHER_LENGTHS; !self->hosts && others < PLAIT_LENGTH(divisions); others++)
    check_two_orders(self, 0, self->size - 1, others, others % 2 ? 40000 : 1);
}

Test(mismatch, is_found_in_the_order_of_lists_even_through_other_ranks) {
  run_communicator((test_job){.size = 2, .timeout = 20}, order_lists_differently);
  run_communicator((test_job){.size = 4, .timeout = 20}, order_lists_differently);
  run_communicator((test_job){.size = 6, .hosts = "aabbbc", .timeout = 20},
                   order_lists_differently);
}

static void divide_one_total_differently(test_rank *self) {
  plait_reduction *custom = plait_reduction_create("the sum of integers");
  CHECK_OK(plait_reduction_set(custom, INT32, add_integers, NULL));
  for (size_t turn = 0; turn < 12; turn++) {
    size_t division = (turn + self->rank * (1 + turn / 4)) % PLAIT_LENGTH(divisions);
    if (division == REVERSED || division == SWAPPED) division = USUAL;
    /* The ranks that wait this long compare their calls through the control plane too. */
    if (turn == 5 && self->rank == 0) test_sleep(0.25);
    CHECK_OK(
        allreduce_divided(self->comm, division, turn % 2 ? 40000 : 1, turn % 3 ? SUM_OF : custom));
  }
  CHECK_OK(plait_barrier(self->comm, NULL));
  plait_reduction_destroy(custom);
}

Test(mismatch, does_not_follow_from_lists_with_other_lengths_and_the_same_total) {
  run_on_each_transport((test_job){.size = 6, .timeout = 20}, divide_one_total_differently);
}

static void refuse_one_rank(test_rank *self) {
  if (self->rank == 2) CHECK_EQUAL(plait_broadcast(self->comm, NULL, 0, NULL), PLAIT_ERR_ARGUMENT);
  CHECK_FAILS(try_call(self->comm, (test_call){.count = 5}), PLAIT_ERR_MISMATCH, "rank 2");
}

Test(mismatch, follows_a_call_that_only_one_rank_had_refused) {
  run_on_each_transport((test_job){.size = RANKS, .timeout = 20}, refuse_one_rank);
}

static void broadcast_with_every_rank_as_root(test_rank *self) {
  plait_status status =
      try_call(self->comm, (test_call){.kind = BROADCAST, .count = 1, .root = self->rank});
  if (status != PLAIT_OK) CHECK_FAILS(status, PLAIT_ERR_MISMATCH, "root");
  CHECK_EQUAL(plait_comm_destroy(self->comm), status == PLAIT_OK ? PLAIT_ERR_MISMATCH : PLAIT_OK);
  CHECK_CONTAINS(plait_last_error(), "broadcast", "root");
  self->comm = NULL;
}

Test(mismatch, in_a_last_call_that_only_sends_is_returned_by_destroy) {
  for (int size = 2; size <= 5; size += 3)
    run_on_each_transport((test_job){.size = size, .timeout = 20},
                          broadcast_with_every_rank_as_root);
}

static void ignore_status(plait_status status, const char *message, void *user) {
  (void)status, (void)message, (void)user;
}

static void leave_a_failed_request(test_rank *self) {
  enum { RELEASES, WAITS_TOO_LATE, WAITS, HAS_A_CALLBACK };
  int32_t values[RANKS] = {0};
  const DLTensor *tensor = VECTOR(values, INT32, self->rank == WAITS ? 2 : 1);
  plait_request *request;
  /* The odd rank comes last, so that no call is refused for a failure that is known already. */
  if (self->rank == WAITS) ranks_meet(RANKS);
  CHECK_OK(plait_allreduce(self->comm, tensor, tensor, plait_reduction_find("sum"), &request));
  if (self->rank != WAITS) ranks_meet(RANKS);
  if (self->rank == HAS_A_CALLBACK)
    CHECK_OK(plait_request_on_completion(request, ignore_status, NULL));
  CHECK(plait_wait_for(request, 20));
  if (self->rank == WAITS) CHECK_EQUAL(plait_wait(request), PLAIT_ERR_MISMATCH);
  if (self->rank == RELEASES || self->rank == HAS_A_CALLBACK) plait_request_release(request);
  CHECK_EQUAL(plait_comm_destroy(self->comm), self->rank >= WAITS ? PLAIT_OK : PLAIT_ERR_MISMATCH);
  self->comm = NULL;
  if (self->rank == WAITS_TOO_LATE)
    CHECK_FAILS(plait_wait(request), PLAIT_ERR_MISMATCH, "allreduce");
}

Test(mismatch, is_returned_by_destroy_unless_a_request_has_reported_it) {
  run_on_each_transport((test_job){.size = RANKS, .timeout = 20}, leave_a_failed_request);
}
