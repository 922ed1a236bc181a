/* Folds with a built-in reduction. Two sources go through one kernel. More are taken a block at a
 * time, so that the inner nodes of the tree stay in the first-level cache. */
#include "reduce/builtin.h"

#include "base/copy.h"
#include "reduce/float_mode.h"
#include "reduce/kernels.h"

enum { BLOCK_BYTES = 4096 };

/* The workspace: a block for staging 4-bit values, and one for each place on the stack. */
static char *staging_block(const plait_reduce_args *fold) { return fold->workspace; }
static char *stack_block(const plait_reduce_args *fold, int32_t place) {
  return (char *)fold->workspace + (size_t)(place + 1) * BLOCK_BYTES;
}

static char *second_target(const plait_reduce_args *fold, size_t at) {
  return fold->target_count > 1 ? (char *)fold->targets[1] + at : NULL;
}

static bool is_pair(const plait_reduce_args *fold) {
  return fold->source_count == 2 && fold->target_count <= 2;
}

static void copy_to_targets(const plait_reduce_args *fold, int32_t first, const char *result,
                            size_t at, size_t bytes) {
  for (int32_t t = first; t < fold->target_count; t++)
    plait_copy((char *)fold->targets[t] + at, result, bytes);
}

/* A fold in progress. */
typedef struct {
  const plait_reducer *reducer;
  const plait_reduce_args *fold;
  plait_kernel_constants constants;
  uint8_t inner, root; /* the operations: only the root of a mean divides */
  bool widens, narrows;
  float scale; /* of every source, in a mean of narrow floats */
} job;

static uint8_t inner_operation(const plait_reducer *reducer) {
  return reducer->type == PLAIT_REDUCTION_AVG ? PLAIT_REDUCTION_SUM : reducer->operation;
}

static job job_for(const plait_reducer *reducer, const plait_reduce_args *fold, bool divides) {
  uint8_t inner = inner_operation(reducer);
  return (job){.reducer = reducer,
               .fold = fold,
               .constants = {.row = reducer->row, .divisor = fold->tier_ranks},
               .inner = inner,
               .root = divides ? reducer->operation : inner};
}

static float weight_of(const job *work, int32_t source) {
  const int32_t *ranks = work->fold->source_ranks;
  if (work->reducer->type != PLAIT_REDUCTION_AVG) return 1;
  return ranks ? work->scale * (float)ranks[source] : work->scale;
}

static const plait_codec *codec_of(const plait_kernels *kernels, const plait_dtype_row *row) {
  return &kernels->codecs[row->family - PLAIT_FAMILY_FLOAT16];
}

/* Here and below, `at` and `bytes` measure the values as they are combined, so as float32 for
 * narrow floats. This gives the same measure for them as they are stored. */
static size_t stored_bytes(const job *work, size_t bytes) {
  return (bytes / sizeof(float) * work->reducer->row->bits + 7) / 8;
}

static void widen(const job *work, const plait_kernels *kernels, int32_t source, size_t at,
                  size_t bytes, char *floats) {
  const plait_dtype_row *row = work->reducer->row;
  const char *from = (const char *)work->fold->sources[source] + stored_bytes(work, at);
  if (row->bits == 4) {
    kernels->spread_nibbles(from, staging_block(work->fold), stored_bytes(work, bytes));
    from = staging_block(work->fold);
  }
  codec_of(kernels, row)->widen(from, floats, bytes / sizeof(float), weight_of(work, source), row);
}

static void narrow(const job *work, const plait_kernels *kernels, const char *floats, size_t at,
                   size_t bytes) {
  const plait_dtype_row *row = work->reducer->row;
  size_t count = bytes / sizeof(float);
  char *to = (char *)work->fold->targets[0] + stored_bytes(work, at);
  char *staging = staging_block(work->fold);
  codec_of(kernels, row)->narrow(floats, row->bits == 4 ? staging : to, count, row);
  if (row->bits == 4) {
    staging[count] = 0;
    kernels->pack_nibbles(staging, to, stored_bytes(work, bytes));
  }
  copy_to_targets(work->fold, 1, to, stored_bytes(work, at), stored_bytes(work, bytes));
}

static void fold_block(const job *work, size_t at, size_t bytes) {
  const plait_reduce_args *fold = work->fold;
  const plait_kernels *kernels = plait_kernels_fitting(work->reducer->kernels, bytes);
  plait_combine_fn *const *combine = kernels->combine[work->reducer->operand];
  const char *stack[PLAIT_REDUCE_STACK_DEPTH] = {0};
  int32_t depth = 0;
  for (int32_t source = 0; source < fold->source_count; source++) {
    if (work->widens) widen(work, kernels, source, at, bytes, stack_block(fold, depth));
    stack[depth] =
        work->widens ? stack_block(fold, depth) : (const char *)fold->sources[source] + at;
    depth++;
    /* The last merge of all is the root's. */
    int32_t merges = plait_reduce_merges(source, fold->source_count);
    for (merges -= source == fold->source_count - 1; merges > 0; merges--) {
      char *node = stack_block(fold, --depth - 1);
      combine[work->inner](stack[depth - 1], stack[depth], node, NULL, bytes, &work->constants);
      stack[depth - 1] = node;
    }
  }
  char *to = work->narrows ? stack_block(fold, 0) : (char *)fold->targets[0] + at;
  char *also = work->narrows ? NULL : second_target(fold, at);
  combine[work->root](stack[0], stack[1], to, also, bytes, &work->constants);
  if (work->narrows)
    narrow(work, kernels, to, at, bytes);
  else
    copy_to_targets(fold, 2, to, at, bytes);
}

static void fold_blocks(const job *work, size_t bytes) {
  for (size_t at = 0; at < bytes; at += BLOCK_BYTES)
    fold_block(work, at, PLAIT_MIN(bytes - at, BLOCK_BYTES));
}

static inline __attribute__((always_inline)) void fold_as_stored(const plait_reducer *reducer,
                                                                 const plait_reduce_args *fold) {
  size_t bytes = plait_dtype_bytes(reducer->dtype, fold->count);
  if (!bytes) return;
  if (is_pair(fold)) {
    const plait_kernels *kernels = plait_kernels_fitting(reducer->kernels, bytes);
    plait_kernel_constants constants = {.divisor = fold->tier_ranks};
    kernels->combine[reducer->operand][fold->last ? reducer->operation : inner_operation(reducer)](
        fold->sources[0], fold->sources[1], fold->targets[0], second_target(fold, 0), bytes,
        &constants);
  } else {
    job work = job_for(reducer, fold, fold->last);
    fold_blocks(&work, bytes);
  }
}

int32_t plait_reduce_integers(const plait_reducer *reducer, const plait_reduce_args *fold) {
  fold_as_stored(reducer, fold);
  return 0;
}

int32_t plait_reduce_floats(const plait_reducer *reducer, const plait_reduce_args *fold) {
  plait_float_mode mode = plait_float_mode_enter();
  fold_as_stored(reducer, fold);
  plait_float_mode_leave(mode);
  return 0;
}

static void add_narrow_pair(job *work) {
  const plait_reduce_args *fold = work->fold;
  const plait_kernels *kernels = work->reducer->kernels;
  const plait_codec *codec = codec_of(kernels, work->reducer->row);
  plait_combine_fn *add = work->root == PLAIT_REDUCTION_AVG ? codec->mean : codec->sum;
  size_t bytes = plait_dtype_bytes(work->reducer->dtype, fold->count);
  work->constants.weights[0] = weight_of(work, 0);
  work->constants.weights[1] = weight_of(work, 1);
  if (bytes >= kernels->vector_bytes) {
    add(fold->sources[0], fold->sources[1], fold->targets[0], second_target(fold, 0), bytes,
        &work->constants);
    return;
  }
  /* Padding a vector costs less than converting a few values one by one. */
  char a[PLAIT_WIDEST_VECTOR] = {0}, b[PLAIT_WIDEST_VECTOR] = {0};
  plait_copy(a, fold->sources[0], bytes);
  plait_copy(b, fold->sources[1], bytes);
  add(a, b, a, NULL, kernels->vector_bytes, &work->constants);
  copy_to_targets(fold, 0, a, 0, bytes);
}

int32_t plait_reduce_narrow_floats(const plait_reducer *reducer, const plait_reduce_args *fold) {
  if (!fold->count) return 0;
  plait_float_mode mode = plait_float_mode_enter();
  job work = job_for(reducer, fold, fold->closes_tier);
  work.widens = fold->opens_tier;
  work.narrows = fold->closes_tier;
  if (reducer->type == PLAIT_REDUCTION_AVG) {
    /* Scaled by a power of two, which changes no rounding, the sum cannot overflow float32. */
    work.scale = 1;
    for (int64_t ranks = 1; ranks < fold->tier_ranks; ranks *= 2) work.scale *= 0.5F;
    work.constants.divisor *= work.scale;
  }
  if (is_pair(fold) && work.widens && work.narrows && work.inner == PLAIT_REDUCTION_SUM &&
      reducer->row->bits >= 8) {
    add_narrow_pair(&work);
  } else {
    fold_blocks(&work, plait_dtype_bytes(reducer->partial_dtype, fold->count));
  }
  plait_float_mode_leave(mode);
  return 0;
}
