/* The control plane on 256 ranks, of which some die, stop or disagree at seeded moments.
 * PLAIT_TEST_FAULTS sets how many faults each test runs. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/trial.h"

TestSuite(simulated_faults, .timeout = 3600);

enum { SIZE = 256, CALLS = 3 };
#define TIMEOUT (3 * PLAIT_SECOND)

static uint64_t fault_count(uint64_t usual) {
  const char *text = getenv("PLAIT_TEST_FAULTS");
  return text ? strtoull(text, NULL, 10) : usual;
}

static world *make_world(uint64_t seed) {
  static uint64_t hosts[SIZE];
  for (uint64_t rank = 0; rank < SIZE; rank++) hosts[rank] = rank / (1 + seed % 8);
  return world_create(
      (world_options){.size = SIZE, .hosts = hosts, .seed = seed, .timeout = TIMEOUT});
}

static int32_t pick_victim(world *w) {
  int32_t victim = world_random(w, 4) == 0 ? 0 : (int32_t)world_random(w, SIZE);
  while (w->ranks[victim].state != RANK_RUNS) victim++;
  return victim;
}

static void expect_blamed(world *w, int32_t rank, plait_status status, int32_t victim) {
  plait_monitor *monitor = &w->ranks[rank].comm.monitor;
  char name[24];
  (void)snprintf(name, sizeof name, "rank %d (", victim);
  int32_t blamed = -1;
  if (monitor->status != status || !strstr(monitor->message, name) ||
      plait_monitor_failed_ranks(monitor, &blamed, 1) != 1 || blamed != victim)
    cr_assert_fail("seed %lu: rank %d should blame rank %d, but has %s: %s",
                   (unsigned long)w->options.seed, rank, victim, plait_status_name(monitor->status),
                   monitor->message);
}

/* Random collectives and then a barrier, which the victim never enters. Gives the time of the
 * fault. */
static plait_time strike(world *w, int32_t victim, void (*fault)(world *, int32_t),
                         plait_status status) {
  trial *trials[CALLS + 1];
  for (int32_t i = 0; i < CALLS; i++) {
    plait_collective c =
        (plait_collective)(PLAIT_BARRIER + world_random(w, PLAIT_COLLECTIVE_COUNT - 1));
    trial_options options = trial_choose(w, c, plait_collective_has_blocks(c) ? 2 : 500);
    options.uneven &= c != PLAIT_ALLTOALL;
    trials[i] = trial_start(w, options, -1);
  }
  trials[CALLS] = trial_start(w, (trial_options){.collective = PLAIT_BARRIER}, victim);
  world_run(w, (plait_time)world_random(w, 2 * PLAIT_MILLISECOND));
  plait_time struck = w->now;
  if (fault) fault(w, victim);
  world_run(w, PLAIT_NEVER);
  for (int32_t rank = 0; rank < SIZE; rank++) {
    if (rank == victim) continue;
    for (int32_t i = 0; i < CALLS; i++) trial_outcome(trials[i], rank);
    if (trial_outcome(trials[CALLS], rank) != status)
      cr_assert_fail("the barrier should have failed");
    expect_blamed(w, rank, status, victim);
  }
  for (int32_t i = 0; i <= CALLS; i++) trial_free(trials[i]);
  return struck;
}

static plait_time slowest_since(world *w, plait_time since) {
  plait_time last = since;
  for (int32_t rank = 0; rank < SIZE; rank++)
    if (w->ranks[rank].state == RANK_RUNS) last = PLAIT_MAX(last, w->ranks[rank].finished);
  return last - since;
}

/* `late`, unless it is -1, was lost during the shrink, and may be counted in. */
static void expect_agreement(world *w, int32_t late) {
  int32_t agreed[SIZE], own[SIZE], count = 0;
  for (int32_t rank = 0; rank < w->options.size; rank++) {
    if (w->ranks[rank].state != RANK_RUNS) continue;
    int32_t own_count = plait_monitor_survivors(&w->ranks[rank].comm.monitor, own);
    if (count == 0) memcpy(agreed, own, (size_t)(count = own_count) * sizeof *own);
    if (w->ranks[rank].agreement != PLAIT_AGREEMENT_CONFIRMED || own_count != count ||
        memcmp(own, agreed, (size_t)count * sizeof *own) != 0)
      cr_assert_fail("seed %lu: rank %d has other survivors", (unsigned long)w->options.seed, rank);
  }
  for (int32_t rank = 0, at = 0; rank < w->options.size; rank++) {
    bool counted = at < count && agreed[at] == rank;
    at += counted;
    if (rank != late && counted != (w->ranks[rank].state == RANK_RUNS))
      cr_assert_fail("seed %lu: rank %d is misjudged", (unsigned long)w->options.seed, rank);
  }
}

static plait_time shrink(world *w, void (*fault)(world *, int32_t)) {
  plait_time began = w->now;
  for (int32_t rank = 0; rank < SIZE; rank++) world_shrink(w, rank);
  world_run(w, (plait_time)world_random(w, 1500 * PLAIT_MICROSECOND));
  int32_t late = fault ? pick_victim(w) : -1;
  if (fault) fault(w, late);
  world_run(w, PLAIT_NEVER);
  expect_agreement(w, late);
  return slowest_since(w, began);
}

Test(simulated_faults, a_death_is_named_within_a_second_and_the_survivors_agree) {
  for (uint64_t seed = 1; seed <= fault_count(2); seed++) {
    world *w = make_world(seed);
    plait_time struck = strike(w, pick_victim(w), world_kill, PLAIT_ERR_PEER_LOST);
    cr_assert_lt(slowest_since(w, struck), PLAIT_SECOND, "seed %lu", (unsigned long)seed);
    cr_assert_lt(shrink(w, seed % 4 ? world_kill : NULL), PLAIT_SECOND, "seed %lu",
                 (unsigned long)seed);
    world_destroy(w);
  }
}

Test(simulated_faults, a_stopped_rank_is_named_at_the_timeout_and_left_out) {
  for (uint64_t seed = 1; seed <= fault_count(1); seed++) {
    world *w = make_world(seed + 1000);
    plait_time struck = strike(w, pick_victim(w), world_stop, PLAIT_ERR_TIMEOUT);
    cr_assert_lt(slowest_since(w, struck), TIMEOUT + PLAIT_SECOND, "seed %lu", (unsigned long)seed);
    shrink(w, seed % 2 ? world_stop : world_kill);
    world_destroy(w);
  }
}

/* Their ranks are the small numbers that a weak hash of the survivors would not tell apart. */
Test(simulated_faults, the_survivors_agree_whichever_low_rank_dies_in_the_shrink) {
  for (uint64_t seed = 1; seed <= 400; seed++) {
    world *w = world_create((world_options){.size = 6, .seed = seed});
    for (int32_t rank = 0; rank < 6; rank++) world_shrink(w, rank);
    world_run(w, (plait_time)world_random(w, 300 * PLAIT_MICROSECOND));
    world_kill(w, (int32_t)(seed % 3));
    world_run(w, PLAIT_NEVER);
    expect_agreement(w, (int32_t)(seed % 3));
    world_destroy(w);
  }
}

Test(simulated_faults, a_timeout_names_only_the_rank_that_never_came) {
  world *w = make_world(5);
  strike(w, 77, NULL, PLAIT_ERR_TIMEOUT);
  cr_assert(strstr(w->ranks[200].comm.monitor.message, "never entered"));
  world_destroy(w);
}

/* Each takes the other for the root, so both wait, and no message is sent that could show it. */
Test(simulated_faults, ranks_that_all_wait_find_their_mismatch) {
  world *w = make_world(6);
  int64_t length = 1;
  float values[SIZE];
  for (int32_t rank = 0; rank < SIZE; rank++) {
    DLTensor tensor = {&values[rank], {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
    world_collective(w, rank,
                     (plait_arguments){.collective = PLAIT_BROADCAST,
                                       .in = &tensor,
                                       .out = &tensor,
                                       .root = rank == 0 ? 200 : 0});
  }
  plait_time began = w->now;
  world_run(w, PLAIT_NEVER);
  for (int32_t rank = 0; rank < SIZE; rank++) {
    const plait_request *request = w->ranks[rank].requests[0];
    cr_assert_eq(request->status, PLAIT_ERR_MISMATCH);
    cr_assert(strstr(request->message, "root 200") && strstr(request->message, "root 0"), "%s",
              request->message);
  }
  cr_assert_lt(slowest_since(w, began), PLAIT_SECOND);
  world_destroy(w);
}
