/* A result's bits depend on the values alone: not on the instruction set, the length, the position,
 * the number of levels or the caller's floating-point mode. */
#include <stdio.h>
#include <string.h>

#include "reduce/float_mode.h"
#include "reduce/reducers.h"
#include "tensor/random.h"

enum { CAPACITY = 4608, MARGIN = 64, GUARD = 0xa5, MOST_TARGETS = 4 };

static uint8_t values[MOST_SOURCES][CAPACITY], expected[CAPACITY];

typedef struct {
  plait_reducer reducer;
  uint64_t count; /* enough elements for more than one of the reducer's blocks */
  uint64_t seed;
} test_case;

static void reduce_with_scalar(const test_case *t, int32_t sources) {
  plait_reducer scalar = t->reducer;
  scalar.kernels = &plait_kernels_scalar;
  plait_reduce_args args = whole_reduction(values, CAPACITY, sources, expected, t->count);
  scalar.reduce(&scalar, &args);
}

/* Draws random bits, mixed with floats of similar size, whose sums round, and with tiny floats and
 * NaNs. */
static void draw_values(test_case *t) {
  static const uint8_t top_bytes[][4] = {
      {0x3f, 0xbf, 0x40, 0x3e}, {0, 0x80, 0, 1}, {0x7f, 0xff, 0x7c, 0x3f}};
  DLDataType dtype = t->reducer.dtype;
  size_t size = PLAIT_MAX(1, dtype.bits / (dtype.code == kDLComplex ? 16 : 8));
  random_fill(&t->seed, values, sizeof values);
  for (size_t at = size - 1; at < CAPACITY; at += size) {
    uint64_t kind = random_below(&t->seed, 4);
    for (size_t source = 0; kind < 3 && source < MOST_SOURCES; source++)
      values[source][at] = top_bytes[kind][values[source][at] % 4];
  }
}

static bool for_every_reducer(const instruction_set *set, bool (*holds)(test_case *)) {
  DLDataType dtype;
  for (int32_t position = 0; next_dtype(&position, &dtype);) {
    test_case t = {.seed = (uint64_t)position << 32, .reducer.dtype = dtype};
    draw_values(&t);
    for (plait_reduction_type type = 1; plait_reduction_type_name(type); type++) {
      if (!bind_reducer(&t.reducer, plait_reduction_type_name(type), dtype, set->kernels)) continue;
      t.count = CAPACITY * 8 / t.reducer.partial_dtype.bits;
      if (holds(&t)) continue;
      (void)fprintf(stderr, "fails: %s of %s on %s\n", t.reducer.name, plait_dtype_name(dtype),
                    set->name);
      return false;
    }
  }
  return true;
}

static bool same_bits(const uint8_t *a, const uint8_t *b, uint64_t bits) {
  return memcmp(a, b, bits / 8) == 0 &&
         (bits % 8 == 0 || (uint8_t)((a[bits / 8] ^ b[bits / 8]) << (8 - bits % 8)) == 0);
}

static bool is_guarded(const uint8_t *array, size_t bytes) {
  for (size_t i = 0; i < MARGIN; i++)
    if (array[-1 - (ptrdiff_t)i] != GUARD || array[bytes + i] != GUARD) return false;
  return true;
}

/* Reduces a part of the values, at any alignment, into targets of which some are sources. */
static bool window_agrees(test_case *t, int32_t sources, uint64_t count) {
  static uint8_t space[MOST_SOURCES + MOST_TARGETS][CAPACITY + 3 * MARGIN];
  uint8_t *arrays[MOST_SOURCES + MOST_TARGETS];
  bool written[MOST_SOURCES + MOST_TARGETS] = {false};
  size_t bytes = plait_dtype_bytes(t->reducer.dtype, count);
  size_t start =
      plait_dtype_bytes(t->reducer.dtype, random_below(&t->seed, t->count - count + 1) / 4 * 4);
  plait_reduce_args args = whole_reduction(values, 0, sources, NULL, count);
  for (int32_t i = 0; i < sources + MOST_TARGETS; i++) {
    arrays[i] = space[i] + MARGIN + random_below(&t->seed, MARGIN);
    memset(arrays[i] - MARGIN, GUARD, bytes + 2 * MARGIN);
    if (i < sources) args.sources[i] = memcpy(arrays[i], values[i] + start, bytes);
  }
  args.target_count = (int32_t)random_between(&t->seed, 1, MOST_TARGETS);
  for (int32_t i = 0; i < args.target_count; i++) {
    uint64_t choice = random_below(&t->seed, (uint64_t)sources);
    if (written[choice] || random_below(&t->seed, 2)) choice = (uint64_t)sources + (uint64_t)i;
    written[choice] = true;
    args.targets[i] = arrays[choice];
  }
  bool right = t->reducer.reduce(&t->reducer, &args) == 0;
  for (int32_t i = 0; i < sources + MOST_TARGETS; i++) {
    right &= is_guarded(arrays[i], bytes);
    if (written[i])
      right &= same_bits(arrays[i], expected + start, count * t->reducer.dtype.bits);
    else if (i < sources)
      right &= memcmp(arrays[i], values[i] + start, bytes) == 0;
  }
  if (!right)
    (void)fprintf(stderr, "%d sources, %d targets, %zu bytes from byte %zu\n", sources,
                  args.target_count, bytes, start);
  return right;
}

static bool windows_agree(test_case *t) {
  for (int32_t sources = 2; sources <= MOST_SOURCES; sources++) {
    reduce_with_scalar(t, sources);
    uint64_t longest = sources <= 3 ? 280 : 0;
    for (uint64_t count = 0; count <= longest; count++)
      if (!window_agrees(t, sources, count)) return false;
    if (!window_agrees(t, sources, random_below(&t->seed, 70)) ||
        !window_agrees(t, sources, t->count * 8 / 9 + random_below(&t->seed, t->count / 16)))
      return false;
  }
  return true;
}

bool agrees_with_scalar_at_any_length_and_position(const instruction_set *set) {
  return for_every_reducer(set, windows_agree);
}

static bool two_levels_agree(test_case *t) {
  static uint8_t partials[4][CAPACITY], result[CAPACITY];
  for (int32_t radix = 2; radix <= 4; radix *= 2) {
    reduce_with_scalar(t, radix * radix);
    for (int32_t node = 0; node <= radix; node++) {
      bool root = node == radix;
      plait_reduce_args args =
          root ? whole_reduction(partials, CAPACITY, radix, result, t->count)
               : whole_reduction(values[node * radix], CAPACITY, radix, partials[node], t->count);
      args.tier_bottom = !root;
      args.tier_top = args.covers_all_ranks = root;
      args.tier_ranks = radix * radix;
      t->reducer.reduce(&t->reducer, &args);
    }
    if (!same_bits(result, expected, t->count * t->reducer.dtype.bits)) return false;
  }
  return true;
}

bool gives_the_same_bits_in_two_levels(const instruction_set *set) {
  return for_every_reducer(set, two_levels_agree);
}

#ifdef __x86_64__
/* Flush to zero, denormals are zero, each other way of rounding, and every exception unmasked. */
static const plait_float_mode odd_modes[] = {0x9f80, 0x1fc0, 0x3f80, 0x5f80, 0x7f80, 0};
#else
/* Flush to zero, each other way of rounding, the default NaN, and Arm's other half precision. */
static const plait_float_mode odd_modes[] = {1 << 24, 1 << 22, 2 << 22, 3 << 22, 1 << 25, 1 << 26};
#endif

static bool modes_agree(test_case *t) {
  static uint8_t result[CAPACITY];
  for (int32_t sources = 2; sources <= 3; sources++) {
    reduce_with_scalar(t, sources);
    plait_reduce_args args = whole_reduction(values, CAPACITY, sources, result, t->count);
    for (size_t i = 0; i < PLAIT_LENGTH(odd_modes); i++) {
      plait_float_mode usual, before, after;
      PLAIT_FLOAT_READ(usual);
      PLAIT_FLOAT_WRITE(odd_modes[i]);
      PLAIT_FLOAT_READ(before);
      t->reducer.reduce(&t->reducer, &args);
      PLAIT_FLOAT_READ(after);
      PLAIT_FLOAT_WRITE(usual);
      if (after != before || !same_bits(result, expected, t->count * t->reducer.dtype.bits))
        return false;
    }
  }
  return true;
}

bool ignores_and_keeps_the_float_mode(const instruction_set *set) {
  return for_every_reducer(set, modes_agree);
}
