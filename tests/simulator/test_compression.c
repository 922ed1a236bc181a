/* Compressed calls on trees of several levels, with random delays and tiny links. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "algorithms/multi_tree/chunk_owners.h"
#include "simulator/job.h"
#include "support/compressed.h"
#include "support/tensors.h"

TestSuite(simulated_compression, .timeout = 600);

/* Leaves each rank's output in `out`, back to back. `residuals` are float32, or NULL. */
static void run(simulated_job *job, const compressed_call *call, char *out, float *residuals) {
  int32_t size = job->options.size;
  int64_t in_count = call->count * (call->scatters ? size : 1), bytes = call->dtype.bits / 8;
  char *in = malloc((size_t)(size * in_count * bytes) + 1);
  for (int32_t rank = 0; rank < size; rank++) {
    for (int64_t i = 0; i < in_count; i++)
      set_value(in, call->dtype, rank * in_count + i, compressed_input(call, rank, i));
    job_collective(
        job, rank,
        (plait_arguments){
            .collective = call->scatters ? PLAIT_REDUCE_SCATTER : PLAIT_ALLREDUCE,
            .in = VECTOR(in + rank * in_count * bytes, call->dtype, in_count),
            .out = VECTOR(out + rank * call->count * bytes, call->dtype, call->count),
            .reduction = plait_reduction_find(call->is_mean ? "avg" : "sum"),
            .compression = call->form,
            .residual = residuals ? VECTOR(residuals + rank * in_count, FLOAT32, in_count) : NULL});
  }
  job_run(job, PLAIT_NEVER);
  for (int32_t rank = 0; rank < size; rank++) {
    const plait_request *request = job->ranks[rank].requests[0];
    if (!request->done || request->status != PLAIT_OK)
      cr_assert_fail("%s, seed %lu: rank %d hangs or fails", job->options.shape,
                     (unsigned long)call->seed, rank);
  }
  job_forget_requests(job);
  free(in);
}

static int count_levels(const simulated_job *job) {
  plait_tree tree;
  cr_assert_eq(plait_tree_init(&tree, &job->ranks->comm.executor.planner.topology,
                               PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER),
               PLAIT_OK);
  int levels = plait_chunk_owners_count_levels(&tree);
  plait_tree_free(&tree);
  return levels;
}

static void expect_right(simulated_job *job, compressed_call call) {
  int32_t size = job->options.size;
  size_t bytes = (size_t)call.count * call.dtype.bits / 8;
  char *out = malloc((size_t)size * bytes + 1);
  run(job, &call, out, NULL);
  for (int32_t rank = 0; rank < size; rank++) {
    const char *own = out + (size_t)rank * bytes;
    const char *problem = rank == 0 || call.scatters
                              ? check_compressed(&call, rank, size, count_levels(job), own, 1)
                          : memcmp(out, own, bytes) ? "the ranks' bits differ"
                                                    : NULL;
    if (problem) cr_assert_fail("%s: %s", job->options.shape, problem);
  }
  free(out);
}

Test(simulated_compression, is_within_its_bound_and_alike_on_all_ranks) {
  static const char *const shapes[] = {"17x1", "19x1+3", "23x1", "18+2", "3+2+1", "131x1"};
  uint64_t seed = 0;
  for (size_t i = 0; i < PLAIT_LENGTH(shapes); i++) {
    simulated_job *job = job_create((job_options){.shape = shapes[i], .seed = 1 + i});
    job_shorten_messages(job, 4096, 0);
    for (int round = 0; round < (job->options.size < 100 ? 10 : 1); round++) {
      compressed_call call = random_compressed_call(seed++, 10000);
      call.scatters &= job->options.size < 100;
      expect_right(job, call);
    }
    /* Enough chunks to go round every buffer. */
    if (i < 2)
      expect_right(job, (compressed_call){.form = PLAIT_COMPRESS_INT8,
                                          .dtype = i ? FLOAT32 : DTYPE(kDLBfloat, 16),
                                          .count = 250001});
    job_destroy(job);
  }
}

/* After each call, the results so far and the residuals add up to the inputs so far. */
static void expect_nothing_lost(simulated_job *job, compressed_call call) {
  int32_t size = job->options.size;
  size_t count = (size_t)call.count * (call.scatters ? (size_t)size : 1);
  float *out = malloc((size_t)size * count * sizeof *out);
  float *residuals = calloc((size_t)size * count, sizeof *residuals);
  double *missing = calloc(count, sizeof *missing), carried = 0;
  for (; call.seed < 3; call.seed++) {
    run(job, &call, (char *)out, residuals);
    for (size_t i = 0; i < count; i++) {
      double residual = 0;
      missing[i] -= (double)out[i] * (call.is_mean ? size : 1);
      for (int32_t rank = 0; rank < size; rank++) {
        missing[i] += compressed_input(&call, rank, (int64_t)i);
        residual += residuals[(size_t)rank * count + i];
      }
      if (fabs(missing[i] - residual) > 2e-5)
        cr_assert_fail("%s: %g is missing at %zu, and %g is carried", job->options.shape,
                       missing[i], i, residual);
      carried = fmax(carried, fabs(residual));
    }
  }
  cr_expect_gt(carried, 1e-3);
  free(out);
  free(residuals);
  free(missing);
}

Test(simulated_compression, loses_nothing_with_a_residual) {
  static const char *const shapes[] = {"2x1", "3+2+1", "17+1", "19x1+2"};
  for (size_t i = 0; i < 4 * PLAIT_LENGTH(shapes); i++) {
    simulated_job *job = job_create((job_options){.shape = shapes[i / 4], .seed = 1 + i});
    expect_nothing_lost(
        job, (compressed_call){.scatters = i & 1,
                               .is_mean = i % 3 == 0,
                               .form = i & 2 ? PLAIT_COMPRESS_INT8 : PLAIT_COMPRESS_BFLOAT16,
                               .dtype = FLOAT32,
                               .count = i & 1 ? 300 : 9001});
    job_destroy(job);
  }
}

Test(simulated_compression, of_normal_values_has_a_small_relative_error) {
  static const char *const shapes[] = {"2x1", "3x1", "4x1", "4x2", "5+1", "9+3+2+1"};
  enum { COUNT = 30000 };
  for (size_t i = 0; i < 2 * PLAIT_LENGTH(shapes); i++) {
    simulated_job *job = job_create((job_options){.shape = shapes[i / 2]});
    compressed_call call = {.form = i % 2 ? PLAIT_COMPRESS_INT8 : PLAIT_COMPRESS_BFLOAT16,
                            .dtype = FLOAT32,
                            .count = COUNT};
    float *out = calloc((size_t)job->options.size * COUNT, sizeof *out);
    run(job, &call, (char *)out, NULL);
    double error = 0, norm = 0;
    for (int64_t index = 0; index < COUNT; index++) {
      double exact = 0;
      for (int32_t rank = 0; rank < job->options.size; rank++)
        exact += compressed_input(&call, rank, index);
      error += pow(out[index] - exact, 2);
      norm += exact * exact;
    }
    double relative = sqrt(error / norm);
    cr_log_info("%s, %s: %.4f", shapes[i / 2], plait_compression_name(call.form), relative);
    cr_expect(relative > 0.001 && relative < (i % 2 ? 0.012 : 0.004), "%s: %g", shapes[i / 2],
              relative);
    free(out);
    job_destroy(job);
  }
}
