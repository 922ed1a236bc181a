/* What the algorithms cost in the model. Times here are simulated, so they are the same every run.
 * With --verbose the figures are printed. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/modelled_call.h"

TestSuite(simulated_costs, .timeout = 3000);

#define MIB (PLAIT_KIB * PLAIT_KIB)

static simulated_job *model(const char *shape) {
  return job_create((job_options){.shape = shape, .without_data = true});
}

static int32_t count_hosts(const simulated_job *job) {
  return job->ranks->comm.executor.planner.topology.host_count;
}

static void expect_long_allreduce_to_fill_the_wire(const char *shape) {
  const uint64_t bytes = 256 * MIB;
  simulated_job *job = model(shape);
  call_costs costs = model_call(job, PLAIT_ALLREDUCE, bytes);
  double least = least_allreduce_bytes(job, bytes), tensors = (double)costs.rank_bytes / bytes;
  double host_bytes = least > 0 ? (double)costs.host_bytes / least : 0;
  double time = least > 0 ? (double)costs.time / wire_time(job, least) : 0;
  char figures[512];
  snprintf(figures, sizeof figures,
           "%.200s: a host sends %.3f of the least, a rank %.2f tensors, in %.3f of the wire's "
           "time; shortest message %zd, %zu MiB of memory, %d links",
           shape, host_bytes, tensors, time, (ssize_t)costs.shortest_message,
           costs.working_memory / MIB, costs.network_links);
  cr_log_info("%s", figures);
  cr_expect(count_hosts(job) == 1 || (host_bytes >= 1 && time >= 1), "%s", figures);
  cr_expect(host_bytes <= 1.1 && tensors <= 2.3 && time <= 1.2 &&
                costs.shortest_message >= 64 * PLAIT_KIB && costs.working_memory < 64 * MIB,
            "%s", figures);
  job_destroy(job);
}

/* PLAIT_TEST_SHAPE names another shape to try. */
Test(simulated_costs, a_long_allreduce_fills_the_wire) {
  static const char *const shapes[] = {"96", "2x96", "16+1", "16x8", "24x8", "17x1", "200x1"};
  const char *chosen = getenv("PLAIT_TEST_SHAPE");
  if (chosen) expect_long_allreduce_to_fill_the_wire(chosen);
  for (size_t i = 0; !chosen && i < PLAIT_LENGTH(shapes); i++)
    expect_long_allreduce_to_fill_the_wire(shapes[i]);
}

/* From 1 to `most`, with small numbers as likely as large ones. */
static int32_t draw(uint64_t *state, int32_t most) {
  *state = plait_hash(*state, 1);
  int32_t bound = PLAIT_MIN(2 << (*state >> 40) % (uint64_t)(plait_floor_log2(most) + 1), most);
  return bound - (int32_t)((*state >> 8) % (uint64_t)(bound / 2 + 1));
}

/* Up to four kinds of host. */
static void draw_shape(uint64_t seed, int32_t most_ranks, char *text, size_t capacity) {
  size_t length = 0;
  for (int32_t kinds = draw(&seed, 4); kinds > 0 && most_ranks > 0; kinds--) {
    int32_t ranks = draw(&seed, PLAIT_MIN(most_ranks, 192));
    int32_t hosts = draw(&seed, most_ranks / ranks);
    length += (size_t)snprintf(text + length, capacity - length, "%s%dx%d", length ? "+" : "",
                               hosts, ranks);
    most_ranks -= hosts * ranks;
  }
}

Test(simulated_costs, a_long_allreduce_fills_the_wire_on_random_shapes) {
  int32_t count = number_from("PLAIT_TEST_SHAPES", 0);
  if (count > 0) {
    expect_long_allreduce_to_fill_the_wire("64x8");
    expect_long_allreduce_to_fill_the_wire("1024x1");
  }
  for (int32_t i = 0; i < (count ? count : 8); i++) {
    char shape[64];
    draw_shape((uint64_t)i, count ? 1024 : 100, shape, sizeof shape);
    expect_long_allreduce_to_fill_the_wire(shape);
  }
}

static void expect_short_allreduce_to_scale(const char *shape, double most_latencies) {
  simulated_job *job = model(shape);
  call_costs costs = model_call(job, PLAIT_ALLREDUCE, 8);
  double latencies = (double)costs.time / (double)job->network.latency;
  cr_log_info("%s: 8 B takes %.1f latencies on %d links", shape, latencies, costs.network_links);
  cr_expect(latencies >= 1 && latencies <= most_latencies, "%g latencies", latencies);
  cr_expect_leq(costs.network_links, 100);
  job_destroy(job);
}

Test(simulated_costs, a_short_allreduce_scales_to_1024_hosts) {
  expect_short_allreduce_to_scale("1024x1", 12);
  expect_short_allreduce_to_scale("1000x1", 14);
}

Test(simulated_costs, alltoall_of_short_blocks_needs_few_links) {
  simulated_job *job = model("64x8");
  call_costs costs = model_call(job, PLAIT_ALLTOALL, 8);
  cr_log_info("%d links, %ld ns", costs.network_links, (long)costs.time);
  cr_expect(costs.network_links >= 1 && costs.network_links <= 32, "%d", costs.network_links);
  job_destroy(job);
}

/* The least is that of the smallest host, which gets or gives all blocks but its own. */
Test(simulated_costs, long_blocks_cross_the_network_in_long_messages) {
  static const char *const shapes[] = {"16x8", "24x4", "16+1", "2x48", "12+5+2", "40x1"};
  for (size_t i = 0; i < 2 * PLAIT_LENGTH(shapes); i++) {
    plait_collective collective = i % 2 ? PLAIT_ALLGATHER : PLAIT_REDUCE_SCATTER;
    simulated_job *job = model(shapes[i / 2]);
    const uint64_t block = 4 * MIB;
    int32_t smallest = job->ranks->comm.executor.planner.topology.smallest_host;
    call_costs costs = model_call(job, collective, block);
    double time =
        (double)costs.time / wire_time(job, (double)block * (job->options.size - smallest));
    cr_log_info("%s on %s: %.3f of the wire's time, shortest message %zu",
                plait_collectives[collective].name, shapes[i / 2], time, costs.shortest_message);
    cr_expect(time <= 1.5 && costs.shortest_message >= 64 * PLAIT_KIB, "%s: %g, %zu", shapes[i / 2],
              time, costs.shortest_message);
    job_destroy(job);
  }
}

static plait_time time_with(simulated_job *job, plait_collective collective, uint64_t bytes,
                            int32_t row) {
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    plait_choices *choices = &job->ranks[rank].comm.executor.planner.choices;
    for (int32_t i = 0; i <= row; i++)
      choices->rows[collective][i].most_bytes = i < row ? 0 : UINT64_MAX;
  }
  return model_call(job, collective, bytes).time;
}

static void compare_all_rows(simulated_job *job, plait_collective collective) {
  plait_choices table = job->ranks->comm.executor.planner.choices;
  uint64_t most = plait_collective_has_blocks(collective) ? MIB / 4 : 4 * MIB;
  for (uint64_t bytes = 1024; bytes <= most; bytes *= 4) {
    plait_time times[PLAIT_MOST_CHOICES] = {0}, best = PLAIT_NEVER;
    for (int32_t row = 0; row < table.counts[collective]; row++)
      best = PLAIT_MIN(best, times[row] = time_with(job, collective, bytes, row));
    double loss = (double)times[plait_choices_find(&table, collective, bytes, true)] / (double)best;
    cr_log_info("%s on %s, %lu B: %ld, %ld and %ld ns, chosen/best %.2f",
                plait_collectives[collective].name, job->options.shape, (unsigned long)bytes,
                (long)times[0], (long)times[1], (long)times[2], loss);
    cr_expect(loss <= 1.35, "%s of %lu B on %s takes %.2f times the best",
              plait_collectives[collective].name, (unsigned long)bytes, job->options.shape, loss);
  }
}

Test(simulated_costs, the_table_picks_an_algorithm_close_to_the_best) {
  static const char *const shapes[] = {"2x1", "4x1",  "8x1",  "4x2",   "2x8",
                                       "8x4", "32x1", "24x1", "12+5+2"};
  for (size_t i = 0; i < PLAIT_LENGTH(shapes); i++) {
    simulated_job *job = model(shapes[i]);
    for (plait_collective c = PLAIT_ALLREDUCE; c <= PLAIT_REDUCE_SCATTER; c++)
      compare_all_rows(job, c);
    job_destroy(job);
  }
}
