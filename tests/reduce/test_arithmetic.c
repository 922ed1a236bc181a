/* Results worked out on paper, on every instruction set, in tensors long enough for vectors. */
#include <criterion/criterion.h>
#include <string.h>

#include "reduce/reducers.h"

TestSuite(arithmetic, .timeout = 120);

enum { LANES = 3, COUNT = 45, CAPACITY = LANES * COUNT * 8 };

/* Each source repeats one value, given by its bits. Sub-byte values are given a byte at a time. */
static void expect_weighted(const char *name, const char *reduction, const uint64_t *codes,
                            int32_t count, const int32_t *ranks, uint64_t wanted) {
  static char sources[MOST_SOURCES][CAPACITY], result[CAPACITY];
  DLDataType dtype;
  cr_assert_eq(plait_dtype_from_name(name, &dtype), PLAIT_OK);
  dtype.lanes = LANES;
  size_t size = PLAIT_MAX(1, dtype.bits / 8), bytes = (size_t)COUNT * LANES * dtype.bits / 8;
  plait_reduce_args args = whole_reduction(sources, CAPACITY, count, result, COUNT);
  args.source_ranks = ranks;
  for (int32_t i = 0; i < count; i++) {
    for (size_t at = 0; at < CAPACITY; at += size) memcpy(sources[i] + at, &codes[i], size);
    args.tier_ranks += ranks ? ranks[i] - 1 : 0;
  }
  for (const instruction_set *set = instruction_sets(); set->name; set++) {
    plait_reducer reducer;
    cr_assert(bind_reducer(&reducer, reduction, dtype, set->kernels));
    memset(result, 0x5a, CAPACITY);
    reducer.reduce(&reducer, &args);
    for (size_t at = 0; at < bytes; at += size) {
      uint64_t got = 0;
      memcpy(&got, result + at, size);
      if (got != wanted)
        cr_assert_fail("%s of %s on %s: %#llx at byte %zu", reduction, name, set->name,
                       (unsigned long long)got, at);
    }
  }
}

#define CODES(...) (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / 8
#define EXPECT(wanted, name, reduction, ...) \
  expect_weighted(name, reduction, CODES(__VA_ARGS__), NULL, wanted)

Test(arithmetic, integers_wrap) {
  EXPECT((uint16_t)-5536, "int16", "sum", 30000, 30000);
  EXPECT(16, "uint8", "prod", 100, 100);
  EXPECT(0xe0, "int4", "sum", 0x7f, 0x71);
  EXPECT(0x41, "uint2", "prod", 0xeb, 0xe3);
}

Test(arithmetic, order_follows_the_sign) {
  EXPECT(1, "int64", "max", 1, UINT64_MAX);
  EXPECT(UINT64_MAX, "uint64", "max", 1, UINT64_MAX);
  EXPECT(0xf8, "int4", "min", 0xf7, 0x18);
  EXPECT(0x17, "uint4", "min", 0xf7, 0x18);
}

Test(arithmetic, any_byte_but_zero_is_true) {
  EXPECT(1, "bool", "sum", 128, 128);
  EXPECT(1, "bool", "prod", 2, 1);
  EXPECT(0, "bool", "min", 1, 0);
  EXPECT(0, "bool", "bxor", 2, 1);
}

Test(arithmetic, min_and_max_keep_a_nan_and_put_minus_zero_first) {
  const struct {
    const char *name;
    uint64_t minus_zero, nan;
  } floats[] = {{"float64", UINT64_C(1) << 63, UINT64_C(0x7ff8) << 48},
                {"float32", 0x80000000, 0x7fc00000},
                {"float16", 0x8000, 0x7e00},
                {"bfloat16", 0x8000, 0x7fc0},
                {"float8_e4m3fn", 0x80, 0x7f}};
  for (size_t i = 0; i < PLAIT_LENGTH(floats); i++) {
    uint64_t minus_zero = floats[i].minus_zero, nan = floats[i].nan;
    EXPECT(minus_zero, floats[i].name, "min", 0, minus_zero);
    EXPECT(minus_zero, floats[i].name, "min", minus_zero, 0);
    EXPECT(0, floats[i].name, "max", 0, minus_zero);
    EXPECT(0, floats[i].name, "max", minus_zero, 0);
    EXPECT(nan, floats[i].name, "max", nan, 1, 2);
    EXPECT(nan, floats[i].name, "min", 1, 2, nan | minus_zero | 1);
  }
}

Test(arithmetic, a_narrow_sum_is_rounded_once) {
  const uint64_t one = 0x3c00, two_to_the_11 = 0x6800;
  EXPECT(two_to_the_11 + 4, "float16", "sum", two_to_the_11, one, one, one, one, one, one, one);
}

Test(arithmetic, overflow_is_as_in_ml_dtypes) {
  EXPECT(0x7f, "float8_e4m3fn", "sum", 0x7e, 0x7e);
  EXPECT(0xfc, "float8_e5m2", "sum", 0xfb, 0xfb);
  EXPECT(0x80, "float8_e5m2fnuz", "sum", 0x7f, 0x7f);
  EXPECT(0xff, "float8_e8m0fnu", "sum", 0xfe, 0xfe);
  EXPECT(0xf7, "float4_e2m1fn", "sum", 0xf7, 0xf7);
}

Test(arithmetic, a_narrow_mean_that_fits_survives) {
  EXPECT(0x7f7f, "bfloat16", "avg", 0x7f7f, 0x7f7f);
  EXPECT(0x7f7f, "bfloat16", "avg", 0x7f7f, 0x7f7f, 0x7f7f);
  EXPECT(1, "bfloat16", "avg", 1, 1, 1);
  EXPECT(0x7bff, "float16", "avg", 0x7bff, 0x7bff, 0x7bff);
  EXPECT(0xfe, "float8_e8m0fnu", "avg", 0xfe, 0xfe, 0xfe);
  EXPECT(0, "float8_e8m0fnu", "avg", 0, 0, 0);
  expect_weighted("bfloat16", "avg", CODES(0x7f7f, 0x7f7f), (int32_t[]){1000, 3}, 0x7f7f);
}

Test(arithmetic, narrow_means_are_weighted_by_their_ranks_and_wide_sums_are_not) {
  /* (3 * 1 + 5) / 4, (1 + 2 * 5 + 3 * 1 + 2 * 1) / 8, and (3 + 5) / 4. */
  expect_weighted("float16", "avg", CODES(0x3c00, 0x4500), (int32_t[]){3, 1}, 0x4000);
  expect_weighted("bfloat16", "avg", CODES(0x3f80, 0x40a0), (int32_t[]){3, 1}, 0x4000);
  expect_weighted("float16", "avg", CODES(0x3c00, 0x4500, 0x3c00, 0x3c00), (int32_t[]){1, 2, 3, 2},
                  0x4000);
  expect_weighted("float32", "avg", CODES(0x40400000, 0x40a00000), (int32_t[]){3, 1}, 0x40000000);
}

Test(arithmetic, a_wide_mean_divides_only_at_the_last_node) {
  float values[] = {2, 3, 0}, result;
  plait_reducer reducer;
  cr_assert(bind_reducer(&reducer, "avg", (DLDataType){kDLFloat, 32, 1}, &plait_kernels_scalar));
  plait_reduce_args args = whole_reduction(values, sizeof(float), 3, &result, 1);
  reducer.reduce(&reducer, &args);
  cr_expect_eq(result, 5.0F / 3);
  args.covers_all_ranks = false;
  reducer.reduce(&reducer, &args);
  cr_expect_eq(result, 5);
}
