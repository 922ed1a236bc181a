/* What the algorithms cost in the model. Times here are simulated, so they are the same every run.
 * With --verbose the figures are printed. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/checked_call.h"

TestSuite(simulated_costs, .timeout = 600);

/* The most bytes that a rank sends, over the least possible, and the most links that one has. */
static double count_from_schedule(simulated_job *job, uint64_t bytes, int32_t *most_links) {
  int32_t size = job->options.size;
  plait_call call = {.signature = {.count = bytes / 4, .dtype = {kDLFloat, 32, 1}},
                     .reducer.partial_dtype = {kDLFloat, 32, 1}};
  uint64_t most = 0;
  bool *linked = malloc((size_t)size);
  for (int32_t rank = 0; rank < size; rank++) {
    plait_planner *planner = &job->ranks[rank].comm.executor.planner;
    const plait_plan *plan = NULL;
    cr_assert_eq(plait_planner_get(planner, PLAIT_ALLREDUCE, bytes, rank, 0, &plan), PLAIT_OK);
    plait_chunking chunking;
    plait_chunking_init(&chunking, &call, plan, planner->choices[PLAIT_ALLREDUCE].message_bytes);
    memset(linked, 0, (size_t)size);
    uint64_t sent = 0;
    for (const plait_stage *stage = plan->stages; stage < plan->stages + plan->stage_count;
         stage++) {
      for (int32_t i = 0; i < stage->receive_count; i++) linked[stage->receives[i].peer] = true;
      for (int32_t i = 0; i < stage->send_count; i++) {
        linked[stage->sends[i].peer] = true;
        for (uint64_t chunk = 0; chunk < chunking.chunk_count; chunk++)
          sent += 4 * plait_chunking_count(&chunking, &call.in, chunk, stage->sends[i].range) +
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
  simulated_job *job = job_create((job_options){.size = hosts});
  plait_time time =
      checked_call_run(job, (call_options){.collective = PLAIT_ALLREDUCE, .length = 2});
  double latencies = (double)time / (double)job->network.latency;
  int32_t small_links = 0, large_links = 0;
  for (int32_t rank = 0; rank < hosts; rank++)
    small_links = PLAIT_MAX(small_links, job->ranks[rank].links);
  double bytes = count_from_schedule(job, 64 * PLAIT_KIB * PLAIT_KIB, &large_links);
  cr_log_info(
      "%d hosts: 8 B takes %.1f latencies on %d links; 64 MiB sends %.3f of the least on %d", hosts,
      latencies, small_links, bytes, large_links);
  cr_expect(latencies >= 1 && latencies <= most_latencies, "%g latencies", latencies);
  cr_expect(bytes >= 1 && bytes <= most_bytes, "%g times the least bytes", bytes);
  cr_expect(small_links <= 100 && large_links <= 100, "%d and %d links", small_links, large_links);
  job_destroy(job);
}

Test(simulated_costs, allreduce_scales_to_1024_hosts) { expect_costs(1024, 12, 1.1); }
Test(simulated_costs, allreduce_scales_to_1000_hosts) { expect_costs(1000, 14, 1.6); }

static plait_time time_with(simulated_job *job, call_options options, uint64_t small_bytes) {
  for (int32_t rank = 0; rank < job->options.size; rank++)
    job->ranks[rank].comm.executor.planner.choices[options.collective].small_bytes = small_bytes;
  return checked_call_run(job, options);
}

static void compare_with_both(simulated_job *job, plait_collective collective, int32_t hosts) {
  uint64_t threshold = job->ranks->comm.executor.planner.choices[collective].small_bytes;
  for (int64_t bytes = 1024; bytes * job->options.size <= 16 << 20; bytes *= 4) {
    call_options options = {.collective = collective, .length = bytes / 4, .in_place = true};
    plait_time small = time_with(job, options, UINT64_MAX), large = time_with(job, options, 0);
    double loss =
        (double)((uint64_t)bytes <= threshold ? small : large) / (double)PLAIT_MIN(small, large);
    cr_log_info("%s, %d ranks on %d hosts, %ld B: small %ld ns, large %ld ns, chosen/best %.2f",
                plait_collectives[collective].name, job->options.size, hosts, (long)bytes,
                (long)small, (long)large, loss);
    cr_expect(loss <= 1.35, "%s of %ld B on %d ranks of %d hosts takes %.2f times the best",
              plait_collectives[collective].name, (long)bytes, job->options.size, hosts, loss);
  }
}

Test(simulated_costs, the_table_picks_an_algorithm_close_to_the_best) {
  static const struct {
    int32_t hosts, ranks_each;
  } jobs[] = {{2, 1}, {4, 1}, {8, 1}, {4, 2}, {2, 8}, {8, 4}, {32, 1}};
  for (size_t i = 0; i < PLAIT_LENGTH(jobs); i++) {
    uint64_t hosts[32];
    for (size_t rank = 0; rank < PLAIT_LENGTH(hosts); rank++)
      hosts[rank] = rank / (size_t)jobs[i].ranks_each;
    simulated_job *job =
        job_create((job_options){.size = jobs[i].hosts * jobs[i].ranks_each, .hosts = hosts});
    for (plait_collective c = PLAIT_ALLREDUCE; c <= PLAIT_BROADCAST; c++)
      compare_with_both(job, c, jobs[i].hosts);
    job_destroy(job);
  }
}
