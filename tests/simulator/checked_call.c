/* Inputs, and the results that the documented order gives for them. */
#include "simulator/checked_call.h"

#include <criterion/criterion.h>
#include <stdlib.h>

struct checked_call {
  simulated_job *job;
  call_options options;
  uint64_t seed;
  plait_reduction *compose;
  uint32_t **in, **out, *reduced;
  plait_request **requests;
};

static float as_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint32_t as_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

/* Both halves, read as bfloat16, and the whole, as float32, lie between 2^-7 and 2 in size. */
static uint32_t input(const checked_call *t, int32_t rank, int64_t index) {
  uint32_t bits =
      (uint32_t)(plait_hash(plait_hash(t->seed, (uint64_t)rank), (uint64_t)index) >> 20);
  return (bits & 0x83ff83ff) | 0x3c003c01;
}

static uint32_t composed(uint32_t first, uint32_t then) {
  uint32_t slope = (first & 0xffff) * (then & 0xffff), offset = (first >> 16) * (then & 0xffff);
  return (slope & 0xffff) | (offset + (then >> 16)) << 16;
}

static int32_t compose(void *x, const void *y, size_t n, void *user) {
  (void)user;
  for (size_t i = 0; i < n; i++)
    ((uint32_t *)x)[i] = composed(((uint32_t *)x)[i], ((const uint32_t *)y)[i]);
  return 0;
}

static float tree_sum(float *values, int32_t count) {
  while (count > 1) {
    int32_t power = 1;
    while (2 * power <= count) power *= 2;
    int32_t pairs = count > power ? count - power : count / 2;
    for (int32_t i = 0; i < count - pairs; i++)
      values[i] = i < pairs ? values[2 * i] + values[2 * i + 1] : values[i + pairs];
    count -= pairs;
  }
  return values[0];
}

static float rounded(const checked_call *t, float value) {
  uint32_t bits = as_bits(value);
  if (t->options.arithmetic != SUM_BFLOAT16) return value;
  return as_float((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

/* `groups` lists the ranks of each host in turn, with -1 after each. */
static uint32_t two_tier_sum(const checked_call *t, const int32_t *groups, int64_t index, int shift,
                             uint32_t mask, float *values) {
  int32_t size = t->job->options.size, hosts = 0;
  for (int32_t seen = 0; seen < size; hosts++, groups++) {
    int32_t count = 0;
    for (; *groups >= 0; groups++, seen++)
      values[hosts + count++] = as_float(input(t, *groups, index) << shift & mask);
    values[hosts] = rounded(t, tree_sum(values + hosts, count));
  }
  return as_bits(rounded(t, tree_sum(values, hosts))) >> shift;
}

static int32_t *group_by_host(const job_options *options) {
  int32_t *groups = calloc(2 * (size_t)options->size, sizeof *groups), length = 0;
  bool *listed = calloc((size_t)options->size, sizeof *listed);
  for (int32_t first = 0; first < options->size; first++) {
    if (listed[first]) continue;
    for (int32_t rank = first; rank < options->size; rank++) {
      if (options->hosts ? options->hosts[rank] != options->hosts[first] : rank != first) continue;
      listed[groups[length++] = rank] = true;
    }
    groups[length++] = -1;
  }
  free(listed);
  return groups;
}

static void reduce_all(checked_call *t, int64_t length) {
  int32_t size = t->job->options.size, *groups = group_by_host(&t->job->options);
  float *values = calloc((size_t)size, sizeof *values);
  t->reduced = calloc((size_t)length + 1, sizeof *t->reduced);
  for (int64_t i = 0; i < length; i++) {
    uint32_t *result = &t->reduced[i];
    if (t->options.arithmetic == SUM_FLOAT32) {
      *result = two_tier_sum(t, groups, i, 0, UINT32_MAX, values);
    } else if (t->options.arithmetic == SUM_BFLOAT16) {
      *result = two_tier_sum(t, groups, i, 0, 0xffff0000, values) |
                two_tier_sum(t, groups, i, 16, 0xffff0000, values);
    } else {
      *result = input(t, 0, i);
      for (int32_t rank = 1; rank < size; rank++) *result = composed(*result, input(t, rank, i));
    }
  }
  free(values);
  free(groups);
}

/* Writes the float32 scan of `count` values over them: a run whose length is a power of two is
 * summed as a tree, and added to the scan of the values before it. */
static void scan_floats(float *values, int32_t count) {
  for (int32_t width = 1; width < count; width *= 2)
    for (int32_t end = 2 * width; end <= count; end += 2 * width)
      values[end - 1] = values[end - width - 1] + values[end - 1];
  for (int32_t end = 1; end <= count; end++)
    if (end & (end - 1)) values[end - 1] = values[(end & (end - 1)) - 1] + values[end - 1];
}

static void scan_lane(const checked_call *t, int64_t index, int shift, uint32_t mask,
                      float *values) {
  int32_t size = t->job->options.size;
  for (int32_t rank = 0; rank < size; rank++)
    values[rank] = as_float(input(t, rank, index) << shift & mask);
  scan_floats(values, size);
  for (int32_t rank = 0; rank < size; rank++)
    t->reduced[rank * t->options.length + index] |= as_bits(rounded(t, values[rank])) >> shift;
}

/* The inclusive results of all ranks, one after another. */
static void scan_all(checked_call *t) {
  int32_t size = t->job->options.size;
  int64_t length = t->options.length;
  float *values = calloc((size_t)size, sizeof *values);
  uint32_t *results = t->reduced = calloc((size_t)(size * length) + 1, sizeof *t->reduced);
  for (int64_t i = 0; i < length; i++) {
    if (t->options.arithmetic == SUM_FLOAT32) {
      scan_lane(t, i, 0, UINT32_MAX, values);
    } else if (t->options.arithmetic == SUM_BFLOAT16) {
      scan_lane(t, i, 0, 0xffff0000, values);
      scan_lane(t, i, 16, 0xffff0000, values);
    } else {
      results[i] = input(t, 0, i);
      for (int32_t rank = 1; rank < size; rank++)
        results[rank * length + i] = composed(results[(rank - 1) * length + i], input(t, rank, i));
    }
  }
  free(values);
}

/* The block that goes from one rank to another; `to` matters in an alltoall alone. */
static int64_t block_length(const checked_call *t, int32_t from, int32_t to) {
  if (!t->options.uneven) return t->options.length;
  uint64_t hash = plait_hash(t->seed, (uint64_t)from);
  if (t->options.collective == PLAIT_ALLTOALL) hash = plait_hash(hash, (uint64_t)to);
  return hash >> 62 == 0 ? 0 : (int64_t)(hash >> 8) % (t->options.length + 1);
}

static int64_t blocks_before(const checked_call *t, int32_t end, int32_t rank, bool outgoing) {
  if (!t->options.uneven) return end * t->options.length;
  int64_t total = 0;
  for (int32_t other = 0; other < end; other++)
    total += outgoing ? block_length(t, rank, other) : block_length(t, other, rank);
  return total;
}

static int64_t tensor_length(const checked_call *t, plait_operand_kind extent, int32_t rank,
                             bool in) {
  if (extent == PLAIT_ALL_BLOCKS)
    return blocks_before(t, t->job->options.size, rank,
                         in && t->options.collective == PLAIT_ALLTOALL);
  return extent == PLAIT_OWN_BLOCK ? block_length(t, rank, 0) : t->options.length;
}

static void start_rank(checked_call *t, int32_t rank, int64_t *counts) {
  const call_options *s = &t->options;
  const plait_collective_info *info = &plait_collectives[s->collective];
  int32_t size = t->job->options.size;
  int64_t in_length = tensor_length(t, info->in, rank, true);
  int64_t out_length = tensor_length(t, info->out, rank, false);
  bool shared =
      s->collective == PLAIT_BROADCAST || (s->in_place && !s->uneven && info->in == info->out);
  t->in[rank] = calloc((size_t)in_length + 1, sizeof(uint32_t));
  t->out[rank] = shared ? t->in[rank] : calloc((size_t)out_length + 1, sizeof(uint32_t));
  for (int64_t i = 0; i < in_length; i++) t->in[rank][i] = input(t, rank, i);
  for (int32_t other = 0; s->uneven && other < size; other++) {
    counts[size + other] = block_length(t, other, rank);
    counts[other] =
        s->collective == PLAIT_ALLTOALL ? block_length(t, rank, other) : counts[size + other];
  }
  const DLDataType dtypes[] = {{kDLFloat, 32, 1}, {kDLBfloat, 16, 2}, {kDLUInt, 16, 2}};
  DLTensor in = {t->in[rank], {kDLCPU, 0}, 1, dtypes[s->arithmetic], &in_length, NULL, 0};
  DLTensor out = {t->out[rank], {kDLCPU, 0}, 1, dtypes[s->arithmetic], &out_length, NULL, 0};
  t->requests[rank] = job_collective(
      t->job, rank,
      (plait_arguments){
          .collective = s->collective,
          .in = &in,
          .out = &out,
          .reduction = s->arithmetic == COMPOSE ? t->compose : plait_reduction_find("sum"),
          .root = s->root,
          .uneven = s->uneven,
          .in_counts = counts,
          .out_counts = counts + size});
}

checked_call *checked_call_start(simulated_job *job, call_options options, int32_t absent) {
  size_t size = (size_t)job->options.size;
  checked_call *t = malloc(sizeof *t);
  *t = (checked_call){.job = job,
                      .options = options,
                      .seed = job_random(job, UINT32_MAX),
                      .compose = plait_reduction_create("compose"),
                      .in = calloc(size, sizeof *t->in),
                      .out = calloc(size, sizeof *t->out),
                      .requests = calloc(size, sizeof(plait_request *))};
  plait_reduction_set(t->compose, (DLDataType){kDLUInt, 16, 2}, compose, NULL);
  const plait_collective_info *info = &plait_collectives[options.collective];
  if (info->is_scan)
    scan_all(t);
  else
    reduce_all(t, info->reduces ? tensor_length(t, info->in, 0, true) : 0);
  int64_t *counts = calloc(2 * size, sizeof *counts);
  for (int32_t rank = 0; rank < job->options.size; rank++)
    if (rank != absent) start_rank(t, rank, counts);
  free(counts);
  return t;
}

/* Checks `count` elements, which are `source`'s input from `first` on, or the reduction for -1. */
static const uint32_t *expect_run(const checked_call *t, int32_t rank, const uint32_t *got,
                                  int32_t source, int64_t first, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    uint32_t expected = source < 0 ? t->reduced[first + i] : input(t, source, first + i);
    if (got[i] != expected)
      cr_assert_fail(
          "%s of %ld, arithmetic %d, root %d, on %d ranks, seed %lu: element %ld of rank %d is "
          "%08x, not %08x",
          plait_collectives[t->options.collective].name, (long)t->options.length,
          t->options.arithmetic, t->options.root, t->job->options.size,
          (unsigned long)t->job->options.seed, (long)(got + i - t->out[rank]), rank, got[i],
          expected);
  }
  return got + count;
}

static void expect_result(const checked_call *t, int32_t rank) {
  const call_options *s = &t->options;
  const plait_collective_info *info = &plait_collectives[s->collective];
  const uint32_t *got = t->out[rank];
  int32_t source = info->reduces ? -1 : s->root;
  bool has_no_result =
      (info->root_out && rank != s->root) || (s->collective == PLAIT_EXSCAN && rank == 0);
  int32_t scanned = s->collective == PLAIT_EXSCAN ? rank - 1 : info->is_scan ? rank : 0;
  if (t->in[rank] != got || has_no_result)
    expect_run(t, rank, t->in[rank], rank, 0, tensor_length(t, info->in, rank, true));
  if (info->out == PLAIT_NO_TENSOR || has_no_result) return;
  if (info->out == PLAIT_WHOLE_TENSOR)
    expect_run(t, rank, got, source, scanned * s->length, s->length);
  if (info->out == PLAIT_OWN_BLOCK)
    expect_run(t, rank, got, source, blocks_before(t, rank, 0, false), block_length(t, rank, 0));
  for (int32_t from = 0; info->out == PLAIT_ALL_BLOCKS && from < t->job->options.size; from++)
    got = expect_run(t, rank, got, from,
                     s->collective == PLAIT_ALLTOALL ? blocks_before(t, rank, from, true) : 0,
                     block_length(t, from, rank));
}

plait_status checked_call_outcome(checked_call *t, int32_t rank) {
  const plait_request *request = t->requests[rank];
  if (!request) abort();
  if (!request->done)
    cr_assert_fail("%s hangs on rank %d of %d, seed %lu",
                   plait_collectives[t->options.collective].name, rank, t->job->options.size,
                   (unsigned long)t->job->options.seed);
  if (request->status == PLAIT_OK) expect_result(t, rank);
  return request->status;
}

void checked_call_free(checked_call *t) {
  for (int32_t rank = 0; rank < t->job->options.size; rank++) {
    if (t->out[rank] != t->in[rank]) free(t->out[rank]);
    free(t->in[rank]);
  }
  plait_reduction_destroy(t->compose);
  free(t->in);
  free(t->out);
  free(t->reduced);
  free(t->requests);
  free(t);
}

plait_time checked_call_run(simulated_job *job, call_options options) {
  plait_time began = job->now, ended = began;
  checked_call *t = checked_call_start(job, options, -1);
  job_run(job, PLAIT_NEVER);
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    if (checked_call_outcome(t, rank) != PLAIT_OK) cr_assert_fail("%s", t->requests[rank]->message);
    ended = PLAIT_MAX(ended, job->ranks[rank].finished);
  }
  checked_call_free(t);
  job_forget_requests(job);
  return ended - began;
}

call_options call_options_random(simulated_job *job, plait_collective collective, int64_t longest) {
  bool rooted = plait_collective_is_rooted(collective);
  return (call_options){.collective = collective,
                        .arithmetic = (arithmetic)job_random(job, ARITHMETIC_COUNT),
                        .length = (int64_t)job_random(job, (uint64_t)longest + 1),
                        .root = rooted ? (int32_t)job_random(job, (uint64_t)job->options.size) : 0,
                        .uneven = plait_collective_has_blocks(collective) && job_random(job, 2),
                        .in_place = job_random(job, 2)};
}
