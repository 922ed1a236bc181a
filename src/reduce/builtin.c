/* The built-in reductions. Two sources go through one kernel. More sources are reduced one tile at
 * a time, so that the intermediate results stay in the first-level cache. */
#include "reduce/builtin.h"

#include "base/copy.h"
#include "reduce/float_mode.h"
#include "reduce/kernels.h"

enum { TILE_BYTES = 4096 };

/* The workspace holds one tile for unpacking 4-bit values, and then one for each stack entry. */
static char *staging_tile(const plait_reduce_args *args) { return args->workspace; }
static char *stack_tile(const plait_reduce_args *args, int32_t index) {
  return (char *)args->workspace + (size_t)(index + 1) * TILE_BYTES;
}

static char *second_target(const plait_reduce_args *args, size_t at) {
  return args->target_count > 1 ? (char *)args->targets[1] + at : NULL;
}

static bool is_pair(const plait_reduce_args *args) {
  return args->source_count == 2 && args->target_count <= 2;
}

static void copy_to_targets(const plait_reduce_args *args, int32_t first, const char *result,
                            size_t at, size_t bytes) {
  for (int32_t t = first; t < args->target_count; t++)
    plait_copy((char *)args->targets[t] + at, result, bytes);
}

/* What stays the same for all the tiles of one call. */
typedef struct {
  const plait_reducer *reducer;
  const plait_reduce_args *args;
  plait_kernel_constants constants;
  uint8_t inner, root;  /* the operations of the inner merges and of the last one; avg divides only
                           in the last */
  bool widens, narrows; /* narrow floats are converted to float32, and back */
  float scale;          /* multiplies every source, in a mean of narrow floats */
} reduce_state;

static uint8_t inner_operation(const plait_reducer *reducer) {
  return reducer->type == PLAIT_REDUCTION_AVG ? PLAIT_REDUCTION_SUM : reducer->operation;
}

static reduce_state make_state(const plait_reducer *reducer, const plait_reduce_args *args,
                               bool divides) {
  uint8_t inner = inner_operation(reducer);
  return (reduce_state){.reducer = reducer,
                        .args = args,
                        .constants = {.row = reducer->row, .divisor = args->tier_ranks},
                        .inner = inner,
                        .root = divides ? reducer->operation : inner};
}

static float weight_of(const reduce_state *state, int32_t source) {
  const int32_t *ranks = state->args->source_ranks;
  if (state->reducer->type != PLAIT_REDUCTION_AVG) return 1;
  return ranks ? state->scale * (float)ranks[source] : state->scale;
}

static const plait_codec *codec_of(const plait_kernels *kernels, const plait_dtype_row *row) {
  return &kernels->codecs[row->family - PLAIT_FAMILY_FLOAT16];
}

/* Here and below, `at` and `bytes` measure values in the form in which they are combined, which is
 * float32 for narrow floats. This converts such a length to that of the stored values. */
static size_t stored_bytes(const reduce_state *state, size_t bytes) {
  return (bytes / sizeof(float) * state->reducer->row->bits + 7) / 8;
}

static void widen(const reduce_state *state, const plait_kernels *kernels, int32_t source,
                  size_t at, size_t bytes, char *floats) {
  const plait_dtype_row *row = state->reducer->row;
  const char *from = (const char *)state->args->sources[source] + stored_bytes(state, at);
  if (row->bits == 4) {
    kernels->unpack_nibbles(from, staging_tile(state->args), stored_bytes(state, bytes));
    from = staging_tile(state->args);
  }
  codec_of(kernels, row)->widen(from, floats, bytes / sizeof(float), weight_of(state, source), row);
}

static void narrow(const reduce_state *state, const plait_kernels *kernels, const char *floats,
                   size_t at, size_t bytes) {
  const plait_dtype_row *row = state->reducer->row;
  size_t count = bytes / sizeof(float);
  char *to = (char *)state->args->targets[0] + stored_bytes(state, at);
  char *staging = staging_tile(state->args);
  codec_of(kernels, row)->narrow(floats, row->bits == 4 ? staging : to, count, row);
  if (row->bits == 4) {
    staging[count] = 0;
    kernels->pack_nibbles(staging, to, stored_bytes(state, bytes));
  }
  copy_to_targets(state->args, 1, to, stored_bytes(state, at), stored_bytes(state, bytes));
}

static void reduce_tile(const reduce_state *state, size_t at, size_t bytes) {
  const plait_reduce_args *args = state->args;
  const plait_kernels *kernels = plait_kernels_fitting(state->reducer->kernels, bytes);
  plait_combine_fn *const *combine = kernels->combine[state->reducer->operand];
  const char *stack[PLAIT_REDUCE_STACK_DEPTH] = {0};
  int32_t depth = 0;
  for (int32_t source = 0; source < args->source_count; source++) {
    PLAIT_ASSERT(depth < PLAIT_REDUCE_STACK_DEPTH);
    if (state->widens) widen(state, kernels, source, at, bytes, stack_tile(args, depth));
    stack[depth] =
        state->widens ? stack_tile(args, depth) : (const char *)args->sources[source] + at;
    depth++;
    /* The very last merge is left for the end, since it writes to the targets. */
    int32_t merges = plait_reduce_merges(source, args->source_count);
    for (merges -= source == args->source_count - 1; merges > 0; merges--) {
      char *node = stack_tile(args, --depth - 1);
      combine[state->inner](stack[depth - 1], stack[depth], node, NULL, bytes, &state->constants);
      stack[depth - 1] = node;
    }
  }
  PLAIT_ASSERT(depth == PLAIT_MIN(args->source_count, 2));
  if (depth == 1) {
    if (state->narrows)
      narrow(state, kernels, stack[0], at, bytes);
    else
      copy_to_targets(args, 0, stack[0], at, bytes);
    return;
  }
  char *to = state->narrows ? stack_tile(args, 0) : (char *)args->targets[0] + at;
  char *also = state->narrows ? NULL : second_target(args, at);
  combine[state->root](stack[0], stack[1], to, also, bytes, &state->constants);
  if (state->narrows)
    narrow(state, kernels, to, at, bytes);
  else
    copy_to_targets(args, 2, to, at, bytes);
}

static void reduce_tiles(const reduce_state *state, size_t bytes) {
  for (size_t at = 0; at < bytes; at += TILE_BYTES)
    reduce_tile(state, at, PLAIT_MIN(bytes - at, TILE_BYTES));
}

/* For the dtypes that need no conversion. */
static inline __attribute__((always_inline)) void reduce_as_stored(const plait_reducer *reducer,
                                                                   const plait_reduce_args *args) {
  plait_reduce_assert_args(args);
  size_t bytes = plait_dtype_bytes(reducer->dtype, args->count);
  if (!bytes) return;
  if (is_pair(args)) {
    const plait_kernels *kernels = plait_kernels_fitting(reducer->kernels, bytes);
    plait_kernel_constants constants = {.divisor = args->tier_ranks};
    kernels->combine[reducer->operand]
                    [args->covers_all_ranks ? reducer->operation : inner_operation(reducer)](
                        args->sources[0], args->sources[1], args->targets[0],
                        second_target(args, 0), bytes, &constants);
  } else {
    reduce_state state = make_state(reducer, args, args->covers_all_ranks);
    reduce_tiles(&state, bytes);
  }
}

int32_t plait_reduce_integers(const plait_reducer *reducer, const plait_reduce_args *args) {
  reduce_as_stored(reducer, args);
  return 0;
}

int32_t plait_reduce_floats(const plait_reducer *reducer, const plait_reduce_args *args) {
  plait_float_mode mode = plait_float_mode_enter();
  reduce_as_stored(reducer, args);
  plait_float_mode_leave(mode);
  return 0;
}

static void add_narrow_pair(reduce_state *state) {
  const plait_reduce_args *args = state->args;
  const plait_kernels *kernels = state->reducer->kernels;
  const plait_codec *codec = codec_of(kernels, state->reducer->row);
  plait_combine_fn *add = state->root == PLAIT_REDUCTION_AVG ? codec->mean : codec->sum;
  size_t bytes = plait_dtype_bytes(state->reducer->dtype, args->count);
  state->constants.weights[0] = weight_of(state, 0);
  state->constants.weights[1] = weight_of(state, 1);
  if (bytes >= kernels->vector_bytes) {
    add(args->sources[0], args->sources[1], args->targets[0], second_target(args, 0), bytes,
        &state->constants);
    return;
  }
  /* Padding a vector costs less than converting a few values one by one. */
  char a[PLAIT_WIDEST_VECTOR] = {0}, b[PLAIT_WIDEST_VECTOR] = {0};
  plait_copy(a, args->sources[0], bytes);
  plait_copy(b, args->sources[1], bytes);
  add(a, b, a, NULL, kernels->vector_bytes, &state->constants);
  copy_to_targets(args, 0, a, 0, bytes);
}

int32_t plait_reduce_narrow_floats(const plait_reducer *reducer, const plait_reduce_args *args) {
  plait_reduce_assert_args(args);
  if (!args->count) return 0;
  plait_float_mode mode = plait_float_mode_enter();
  reduce_state state = make_state(reducer, args, args->tier_top);
  state.widens = args->tier_bottom;
  state.narrows = args->tier_top;
  if (reducer->type == PLAIT_REDUCTION_AVG) {
    /* Scaling keeps the sum from overflowing float32. A power of two changes no rounding. */
    state.scale = 1;
    for (int64_t ranks = 1; ranks < args->tier_ranks; ranks *= 2) state.scale *= 0.5F;
    state.constants.divisor *= state.scale;
  }
  if (is_pair(args) && state.widens && state.narrows && state.inner == PLAIT_REDUCTION_SUM &&
      reducer->row->bits >= 8) {
    add_narrow_pair(&state);
  } else {
    reduce_tiles(&state, plait_dtype_bytes(reducer->partial_dtype, args->count));
  }
  plait_float_mode_leave(mode);
  return 0;
}
