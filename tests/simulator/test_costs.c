/* What the algorithms cost in the model. Times here are simulated, so they are the same every run.
 * With --verbose the figures are printed. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/trial.h"

TestSuite(simulated_costs, .timeout = 600);

/* The most bytes that a rank sends, over the least possible, and the most links that one has. */
static double count_from_schedule(world *w, uint64_t bytes, int32_t *most_links) {
  int32_t size = w->options.size;
  plait_call call = {.signature = {.count = bytes / 4, .dtype = {kDLFloat, 32, 1}},
                     .reducer.partial_dtype = {kDLFloat, 32, 1}};
  uint64_t most = 0;
  bool *linked = malloc((size_t)size);
  for (int32_t rank = 0; rank < size; rank++) {
    plait_planner *planner = &w->ranks[rank].comm.by_hosts;
    const plait_plan *plan = NULL;
    cr_assert_eq(plait_planner_get(planner, PLAIT_ALLREDUCE, bytes, rank, 0, &plan), PLAIT_OK);
    plait_cut cut;
    plait_cut_init(&cut, &call, plan, planner->choices[PLAIT_ALLREDUCE].message_bytes);
    memset(linked, 0, (size_t)size);
    uint64_t sent = 0;
    for (const plait_stage *stage = plan->stages; stage < plan->stages + plan->stage_count;
         stage++) {
      for (int32_t i = 0; i < stage->receive_count; i++) linked[stage->receives[i].peer] = true;
      for (int32_t i = 0; i < stage->send_count; i++) {
        linked[stage->sends[i].peer] = true;
        for (uint64_t chunk = 0; chunk < cut.chunk_count; chunk++)
          sent += 4 * plait_cut_count(&cut, &call.in, chunk, stage->sends[i].range) +
                  PLAIT_HEADER_BYTES;
      }
    }
    int32_t links = 0;
    for (int32_t peer = 0; peer < size; peer++) links += linked[peer];
    *most_links = PLAIT_MAX(*most_links, links);
    most = PLAIT_MAX(most, sent);
  }
  free(linked);
  return (double)most / (2.0 * (double)bytes * (size - 1) / size);
}

static void expect_costs(int32_t hosts, double most_latencies, double most_bytes) {
  world *w = world_create((world_options){.size = hosts});
  plait_time time = trial_run(w, (trial_options){.collective = PLAIT_ALLREDUCE, .length = 2});
  double latencies = (double)time / (double)w->network.latency;
  int32_t small_links = 0, large_links = 0;
  for (int32_t rank = 0; rank < hosts; rank++)
    small_links = PLAIT_MAX(small_links, w->ranks[rank].links);
  double bytes = count_from_schedule(w, 64 * PLAIT_KIB * PLAIT_KIB, &large_links);
  cr_log_info(
      "%d hosts: 8 B takes %.1f latencies on %d links; 64 MiB sends %.3f of the least on %d", hosts,
      latencies, small_links, bytes, large_links);
  cr_expect(latencies >= 1 && latencies <= most_latencies, "%g latencies", latencies);
  cr_expect(bytes >= 1 && bytes <= most_bytes, "%g times the least bytes", bytes);
  cr_expect(small_links <= 100 && large_links <= 100, "%d and %d links", small_links, large_links);
  world_destroy(w);
}

Test(simulated_costs, allreduce_scales_to_1024_hosts) { expect_costs(1024, 12, 1.1); }
Test(simulated_costs, allreduce_scales_to_1000_hosts) { expect_costs(1000, 14, 1.6); }

static plait_time time_with(world *w, trial_options options, uint64_t small_bytes) {
  for (int32_t rank = 0; rank < w->options.size; rank++)
    w->ranks[rank].comm.by_hosts.choices[options.collective].small_bytes = small_bytes;
  return trial_run(w, options);
}

static void compare_with_both(world *w, plait_collective collective, int32_t hosts) {
  uint64_t threshold = w->ranks->comm.by_hosts.choices[collective].small_bytes;
  for (int64_t bytes = 1024; bytes * w->options.size <= 16 << 20; bytes *= 4) {
    trial_options options = {.collective = collective, .length = bytes / 4, .in_place = true};
    plait_time small = time_with(w, options, UINT64_MAX), large = time_with(w, options, 0);
    double loss =
        (double)((uint64_t)bytes <= threshold ? small : large) / (double)PLAIT_MIN(small, large);
    cr_log_info("%s, %d ranks on %d hosts, %ld B: small %ld ns, large %ld ns, chosen/best %.2f",
                plait_collectives[collective].name, w->options.size, hosts, (long)bytes,
                (long)small, (long)large, loss);
    cr_expect(loss <= 1.35, "%s of %ld B on %d ranks of %d hosts takes %.2f times the best",
              plait_collectives[collective].name, (long)bytes, w->options.size, hosts, loss);
  }
}

Test(simulated_costs, the_table_picks_an_algorithm_close_to_the_best) {
  static const struct {
    int32_t hosts, ranks_each;
  } jobs[] = {{2, 1}, {4, 1}, {8, 1}, {4, 2}, {2, 8}, {8, 4}, {32, 1}};
  for (size_t job = 0; job < PLAIT_LENGTH(jobs); job++) {
    uint64_t hosts[32];
    for (size_t rank = 0; rank < PLAIT_LENGTH(hosts); rank++)
      hosts[rank] = rank / (size_t)jobs[job].ranks_each;
    world *w = world_create(
        (world_options){.size = jobs[job].hosts * jobs[job].ranks_each, .hosts = hosts});
    for (plait_collective c = PLAIT_ALLREDUCE; c <= PLAIT_BROADCAST; c++)
      compare_with_both(w, c, jobs[job].hosts);
    world_destroy(w);
  }
}
