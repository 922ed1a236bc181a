/* Overlap, against a reference that compares every pair of elements. */
#include <stdlib.h>

#include "tensor/check.h"
#include "tensor/layout.h"
#include "tensor/overlap.h"
#include "tensor/refusal.h"

TestSuite(overlap, .timeout = 120);

static const DLDataType dtypes[] = {{0, 8, 1}, {2, 32, 1}, {1, 8, 3}, {0, 4, 1}};
static const DLDataType float32 = {kDLFloat, 32, 1};

static plait_overlap naive_overlap(const layout *part, const layout *whole, int64_t first) {
  bool same = true, meet = false;
  for (int64_t i = 0; i < count_of(part); i++) {
    int64_t bit = bit_of(part, i);
    same &= bit == bit_of(whole, first + i);
    for (int64_t j = 0; j < count_of(whole) && !meet; j++)
      meet = llabs(bit - bit_of(whole, j)) < plait_dtype_bits(part->dtype);
  }
  if (same && (count_of(part) == count_of(whole) || !repeats_a_bit(whole))) return PLAIT_IN_PLACE;
  return meet ? PLAIT_PARTIAL_OVERLAP : PLAIT_DISJOINT;
}

Test(overlap, an_output_is_refused_exactly_when_it_overlaps_itself) {
  uint64_t seed = 1;
  int refused = 0;
  for (size_t round = 0; round < 20000; round++) {
    layout l = random_layout(&seed, dtypes[round % PLAIT_LENGTH(dtypes)]);
    DLTensor tensor = tensor_of(&l);
    plait_view view;
    plait_status status = plait_view_init(&view, &tensor, "out", true);
    if (status != (repeats_a_bit(&l) ? PLAIT_ERR_ARGUMENT : PLAIT_OK))
      cr_assert_fail("round %zu", round);
    refused += status != PLAIT_OK;
  }
  cr_expect_gt(refused, 1000);
}

/* A slice of the outermost dimension, with the same elements in another shape if there is one. */
static layout slice_of(uint64_t *seed, layout l, int64_t *first) {
  int64_t row = count_of(&l) / l.shape[0], start = random_between(seed, 0, l.shape[0] - 1);
  *first = start * row;
  l.offset = bit_of(&l, *first) / 8 - STORAGE_BYTES / 2;
  l.shape[0] = random_between(seed, 1, l.shape[0] - start);
  int last = l.ndim - 1;
  if (l.shape[last] % 2 == 0 && l.dtype.bits >= 8) {
    l.shape[l.ndim] = 2, l.strides[l.ndim++] = l.strides[last];
    l.shape[last] /= 2, l.strides[last] *= 2;
  }
  return l;
}

Test(overlap, the_overlap_of_two_views_is_exact) {
  uint64_t seed = 2;
  int verdicts[3] = {0};
  for (size_t round = 0; round < 40000; round++) {
    DLDataType dtype = dtypes[round % PLAIT_LENGTH(dtypes)];
    layout whole = random_layout(&seed, dtype), part = random_layout(&seed, dtype);
    if (count_of(&part) > count_of(&whole)) continue;
    int64_t first = random_between(&seed, 0, count_of(&whole) - count_of(&part));
    uint64_t kind = random_below(&seed, 3);
    if (kind == 0 && whole.ndim) part = slice_of(&seed, whole, &first);
    if (kind == 1) part.offset = bit_of(&whole, first) / 8 - STORAGE_BYTES / 2;
    plait_view a = view_of(part), b = view_of(whole);
    plait_overlap verdict = plait_view_overlap(&a, &b, (uint64_t)first);
    if (verdict != naive_overlap(&part, &whole, first))
      cr_assert_fail("round %zu: %d", round, verdict);
    verdicts[verdict]++;
  }
  for (size_t i = 0; i < PLAIT_LENGTH(verdicts); i++) cr_expect_gt(verdicts[i], 2000);
}

/* These are far larger than the storage, which does no harm, as no element is touched. */
static plait_view matrix(int64_t first, int64_t rows, int64_t down, int64_t columns,
                         int64_t across) {
  return view_of((layout){float32, 2, {rows, columns}, {down, across}, first * 4});
}

static plait_overlap overlap_of(plait_view part, plait_view whole) {
  return plait_view_overlap(&part, &whole, 0);
}

Test(overlap, the_overlap_of_slices_of_huge_tensors_is_exact) {
  const int64_t n = 100000000, w = 100000;
  cr_expect_eq(overlap_of(matrix(0, n, 7, 1, 1), matrix(3, n, 7, 1, 1)), PLAIT_DISJOINT,
               "two columns");
  cr_expect_eq(overlap_of(matrix(0, n, 2, 1, 1), matrix(1, n, 4, 1, 1)), PLAIT_DISJOINT,
               "even and odd");
  cr_expect_eq(overlap_of(matrix(0, n, 2, 1, 1), matrix(2, n, 4, 1, 1)), PLAIT_PARTIAL_OVERLAP);
  cr_expect_eq(overlap_of(matrix(0, n, 20, 5, 1), matrix(5, n, 30, 5, 1)), PLAIT_DISJOINT, "bands");
  cr_expect_eq(overlap_of(matrix(0, w, 2 * w, w, 1), matrix(w, w, 1, w, 2 * w)), PLAIT_DISJOINT,
               "one half, and the other transposed");
  cr_expect_eq(overlap_of(matrix(0, w, w, w, 1), matrix(0, w, 1, w, w)), PLAIT_PARTIAL_OVERLAP,
               "a transpose");
  cr_expect_eq(overlap_of(matrix(0, w, w + 1, 1, 1), matrix(1, w, w + 1, 1, 1)), PLAIT_DISJOINT,
               "diagonals");
  cr_expect_eq(overlap_of(matrix(w, w - 1, w, 1, 1), matrix(0, w, w + 1, 1, 1)), PLAIT_DISJOINT,
               "a column below the diagonal");
  cr_expect_eq(overlap_of(matrix(0, n, 6, 3, 2), matrix(0, 3 * n, 2, 1, 1)), PLAIT_IN_PLACE,
               "reshaped");
  cr_expect_eq(overlap_of(matrix(0, n, 2, 1, 1), matrix(1, n, 0, 1, 1)), PLAIT_DISJOINT,
               "a broadcast");
}

Test(overlap, a_search_with_no_structure_ends_in_a_refusal) {
  enum { AXES = 40 };
  int64_t shape[AXES], strides[AXES];
  uint64_t seed = 4;
  for (int i = 0; i < AXES; i++)
    shape[i] = 2, strides[i] = random_between(&seed, INT64_C(1) << 47, INT64_C(1) << 48);
  DLTensor tensor = {storage, {kDLCPU, 0}, AXES, {kDLInt, 8, 1}, shape, strides, 0};
  plait_view view;
  expect_refusal(plait_view_init(&view, &tensor, "out", true), PLAIT_ERR_ARGUMENT, "out: strides");
}

Test(overlap, a_list_may_share_inputs_and_interleave_but_not_overlap_an_output) {
  enum { COLUMNS = 300 };
  static plait_view in[COLUMNS], out[COLUMNS];
  for (int64_t i = 0; i < COLUMNS; i++) {
    out[i] = matrix(i, 10, COLUMNS, 1, 1);
    in[i] = i % 2 ? out[i] : matrix(-100, 10, 1, 1, 1);
  }
  cr_expect_eq(plait_views_check_disjoint(in, out, COLUMNS), PLAIT_OK);
  cr_expect_eq(plait_views_check_disjoint(NULL, NULL, 0), PLAIT_OK);
  in[4] = matrix(7 + 9 * COLUMNS, 10, COLUMNS, 1, 1);
  expect_refusal(plait_views_check_disjoint(in, out, COLUMNS), PLAIT_ERR_ARGUMENT,
                 "out[7] overlaps in[4]");
  in[4] = matrix(4 + COLUMNS, 10, COLUMNS, 1, 1);
  expect_refusal(plait_views_check_disjoint(in, out, COLUMNS), PLAIT_ERR_ARGUMENT,
                 "out[4] overlaps in[4]");
  out[4] = in[4] = matrix(9 + COLUMNS, 10, COLUMNS, 1, 1);
  expect_refusal(plait_views_check_disjoint(in, out, COLUMNS), PLAIT_ERR_ARGUMENT,
                 "out[9] overlaps out[4]");
  out[4] = in[4] = matrix(9, 0, 1, 1, 1);
  cr_expect_eq(plait_views_check_disjoint(in, out, COLUMNS), PLAIT_OK);
}
