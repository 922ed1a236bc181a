/* A user's function: the order of the tree, and the buffers that it is promised. */
#include <stdio.h>

#include "base/copy.h"
#include "reduce/reducers.h"
#include "tensor/random.h"
#include "tensor/refusal.h"

TestSuite(custom, .timeout = 120);

static int32_t reduce_with(plait_reduce_fn function, DLDataType dtype,
                           const plait_reduce_args *args) {
  plait_reduction *r = plait_reduction_create("mine");
  plait_reducer reducer;
  cr_assert(plait_reduction_set(r, dtype, function, &dtype) == PLAIT_OK &&
            plait_reducer_init(&reducer, r, dtype, PLAIT_ISA_SCALAR) == PLAIT_OK);
  int32_t failure = reducer.reduce(&reducer, args);
  plait_reduction_destroy(r);
  return failure;
}

enum { TEXT = 64 };

static int32_t bracket(void *x, const void *y, size_t n, void *user) {
  (void)n, (void)user;
  char joined[3 * TEXT] = {0};
  (void)snprintf(joined, sizeof joined, "(%.63s%.63s)", (const char *)x, (const char *)y);
  memcpy(x, joined, TEXT);
  return 0;
}

Test(custom, sources_are_combined_in_the_fixed_order) {
  const char *trees[MOST_SOURCES + 1] = {[2] = "(ab)",
                                         [3] = "((ab)c)",
                                         [4] = "((ab)(cd))",
                                         [5] = "(((ab)c)(de))",
                                         [6] = "(((ab)(cd))(ef))",
                                         [7] = "(((ab)(cd))((ef)g))",
                                         [11] = "((((ab)(cd))((ef)g))((hi)(jk)))",
                                         [16] = "((((ab)(cd))((ef)(gh)))(((ij)(kl))((mn)(op))))"};
  char letters[MOST_SOURCES][TEXT] = {{0}}, result[TEXT];
  for (int32_t k = 1; k <= MOST_SOURCES; k++) {
    letters[k - 1][0] = (char)('a' + k - 1);
    if (!trees[k]) continue;
    plait_reduce_args args = whole_reduction(letters, TEXT, k, result, 1);
    cr_assert_eq(reduce_with(bracket, (DLDataType){kDLUInt, 8, TEXT}, &args), 0);
    cr_expect_str_eq(result, trees[k]);
  }
}

/* x * 3 + y tells a value's place in the tree. The reference halves the sources as the order does.
 */
static int32_t weigh(void *x, const void *y, size_t n, void *user) {
  (void)n, (void)user;
  *(uint64_t *)x = *(uint64_t *)x * 3 + *(const uint64_t *)y;
  return 0;
}

static uint64_t weighed(const uint64_t *values, int32_t pairs, int32_t first, int32_t inputs) {
  if (inputs > 1)
    return weighed(values, pairs, first, inputs / 2) * 3 +
           weighed(values, pairs, first + inputs / 2, inputs / 2);
  values += first + PLAIT_MIN(first, pairs);
  return first < pairs ? values[0] * 3 + values[1] : values[0];
}

Test(custom, the_order_holds_for_all_the_ranks_of_any_host) {
  static uint64_t values[PLAIT_REDUCE_MAX_SOURCES];
  for (size_t i = 0; i < PLAIT_LENGTH(values); i++) values[i] = plait_hash(1, i);
  static const int32_t counts[] = {17, 96, 1000, 2049, 4095, PLAIT_REDUCE_MAX_SOURCES};
  for (size_t i = 0; i < PLAIT_LENGTH(counts); i++) {
    int32_t inputs = 1 << plait_floor_log2(counts[i]);
    uint64_t result;
    plait_reduce_args args = whole_reduction(values, sizeof *values, counts[i], &result, 1);
    cr_assert_eq(reduce_with(weigh, (DLDataType){kDLUInt, 64, 1}, &args), 0);
    cr_expect_eq(result, weighed(values, counts[i] - inputs, 0, inputs), "%d sources", counts[i]);
  }
}

/* Exclusive or, which fails if a buffer is not as promised. */
static int32_t checking_xor(void *x, const void *y, size_t n, void *user) {
  DLDataType dtype = *(const DLDataType *)user;
  uintptr_t a = (uintptr_t)x, b = (uintptr_t)y, bytes = plait_dtype_bytes(dtype, n);
  if (!n || (dtype.bits >= 8 && (a | b) % (dtype.bits / 8)) || (a < b + bytes && b < a + bytes))
    return 1;
  for (size_t i = 0; i < bytes; i++) ((uint8_t *)x)[i] ^= ((const uint8_t *)y)[i];
  return 0;
}

Test(custom, any_dtype_comes_whole_aligned_and_apart) {
  enum { CAPACITY = 40000 };
  static uint8_t sources[MOST_SOURCES + 1][CAPACITY + 16],
      original[MOST_SOURCES + 1][CAPACITY + 16], wanted[CAPACITY], other[CAPACITY];
  const DLDataType dtypes[] = {{2, 64, 1}, {2, 32, 3},    {15, 6, 1}, {15, 6, 5001},
                               {0, 4, 1},  {2, 32, 4096}, {3, 128, 1}};
  uint64_t seed = 1;
  random_fill(&seed, original, sizeof original);
  for (size_t round = 0; round < 200; round++) {
    DLDataType dtype = dtypes[round % PLAIT_LENGTH(dtypes)];
    int32_t k = round % 2 ? 2 : (int32_t)random_between(&seed, 3, MOST_SOURCES);
    size_t skew = random_below(&seed, 2) * random_below(&seed, 16),
           target = random_below(&seed, (uint64_t)k + 1);
    uint64_t count = random_below(&seed, CAPACITY * 8 / plait_dtype_bits(dtype) + 1),
             bits = count * plait_dtype_bits(dtype);
    memcpy(sources, original, sizeof sources);
    memset(wanted, 0, CAPACITY);
    for (int32_t source = 0; source < k; source++)
      for (size_t i = 0; i < (bits + 7) / 8; i++) wanted[i] ^= sources[source][skew + i];
    plait_reduce_args args =
        whole_reduction(sources[0] + skew, sizeof sources[0], k, sources[target] + skew, count);
    args.targets[1] = other;
    args.target_count = (int32_t)random_between(&seed, 1, 2);
    cr_assert_eq(reduce_with(checking_xor, dtype, &args), 0, "round %zu", round);
    for (int32_t t = 0; t < args.target_count; t++) {
      plait_copy_bits(args.targets[t], bits, wanted, bits, -bits % 8);
      cr_assert(memcmp(args.targets[t], wanted, (bits + 7) / 8) == 0, "round %zu", round);
    }
    memcpy(sources[target] + skew, original[target] + skew, (bits + 7) / 8);
    cr_assert(memcmp(sources, original, sizeof sources) == 0, "round %zu", round);
  }
}

static int32_t fail_with_seven(void *x, const void *y, size_t n, void *user) {
  (void)x, (void)y, (void)n, (void)user;
  return 7;
}

Test(custom, a_failure_is_passed_on) {
  const DLDataType int8 = {kDLInt, 8, 1};
  char values[3] = {0};
  plait_reduce_args args = whole_reduction(values, 1, 3, values, 1);
  cr_expect_eq(reduce_with(fail_with_seven, int8, &args), 7);
  plait_reduction *r = plait_reduction_create("mine");
  cr_assert_eq(plait_reduction_set(r, int8, fail_with_seven, NULL), PLAIT_OK);
  expect_refusal(plait_reduction_call(r, int8, values, values + 1, 1), PLAIT_ERR_ABORTED,
                 "\"mine\" returned 7");
  plait_reduction_destroy(r);
}

Test(custom, a_reduction_has_one_function_for_each_dtype) {
  DLDataType pair = {kDLInt, 32, 2}, single = {kDLInt, 32, 1};
  char name[] = "mine";
  plait_reduction *r = plait_reduction_create(name);
  name[0] = 'w';
  cr_expect_str_eq(plait_reduction_get_name(r), "mine");
  cr_expect_eq(plait_reduction_get_type(r), 1000);
  cr_assert_eq(plait_reduction_set(r, pair, fail_with_seven, NULL), PLAIT_OK);
  cr_assert_eq(plait_reduction_set(r, pair, checking_xor, &pair), PLAIT_OK);
  cr_expect(plait_reduction_supports(r, pair) && !plait_reduction_supports(r, single));
  int32_t x[] = {5, 6};
  cr_expect_eq(plait_reduction_call(r, pair, x, x, 1), PLAIT_OK);
  cr_expect(x[0] == 0 && x[1] == 0);
  expect_refusal(plait_reduction_call(r, single, x, x, 1), PLAIT_ERR_UNSUPPORTED,
                 "no function for int32");
  expect_refusal(plait_reduction_set(r, single, NULL, NULL), PLAIT_ERR_ARGUMENT,
                 "function is NULL");
  expect_refusal(plait_reduction_set(r, (DLDataType){0, 0, 1}, checking_xor, NULL),
                 PLAIT_ERR_ARGUMENT, "dtype.bits");
  expect_refusal(plait_reduction_set(NULL, single, checking_xor, NULL), PLAIT_ERR_ARGUMENT, "NULL");
  expect_refusal(plait_reduction_set((plait_reduction *)plait_reduction_find("sum"), single,
                                     checking_xor, NULL),
                 PLAIT_ERR_ARGUMENT, "built in");
  plait_reduction_destroy(r);
}
