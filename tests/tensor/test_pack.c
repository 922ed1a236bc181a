/* Reading and writing views, against a reference that moves one bit at a time. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/copy.h"
#include "tensor/check.h"
#include "tensor/layout.h"

TestSuite(pack, .timeout = 120);

static const DLDataType dtypes[] = {{0, 8, 1},  {2, 16, 1}, {2, 32, 1}, {2, 64, 1}, {5, 128, 1},
                                    {1, 8, 3},  {2, 32, 9}, {0, 4, 1},  {1, 2, 1},  {17, 4, 2},
                                    {15, 6, 1}, {0, 4, 3},  {1, 1, 1}};

static void copy_bit_by_bit(uint8_t *to, int64_t to_bit, const uint8_t *from, int64_t from_bit,
                            int64_t bits) {
  for (; bits--; to_bit++, from_bit++) {
    to[to_bit / 8] &= (uint8_t) ~(1 << to_bit % 8);
    to[to_bit / 8] |= (uint8_t)((from[from_bit / 8] >> from_bit % 8 & 1) << to_bit % 8);
  }
}

static bool moves_like_the_reference(uint64_t *seed, const layout *l, bool writing) {
  static uint8_t packed[STORAGE_BYTES / 4], wanted_packed[sizeof packed],
      wanted_storage[STORAGE_BYTES];
  int64_t bits = plait_dtype_bits(l->dtype), packed_first = random_between(seed, 0, 9);
  int64_t first = random_below(seed, 2) ? random_between(seed, 0, count_of(l)) : 0;
  int64_t count =
      random_below(seed, 2) ? random_between(seed, 0, count_of(l) - first) : count_of(l) - first;
  random_fill(seed, packed, (size_t)((packed_first + count) * bits / 8 + 16));
  memcpy(wanted_packed, packed, sizeof packed);
  memcpy(wanted_storage, storage, sizeof storage);
  for (int64_t i = 0; i < count; i++) {
    int64_t tight = 8 + (packed_first + i) * bits, spread = bit_of(l, first + i);
    if (writing)
      copy_bit_by_bit(wanted_storage, spread, packed, tight, bits);
    else
      copy_bit_by_bit(wanted_packed, tight, storage, spread, bits);
  }
  plait_view view = view_of(*l);
  if (writing)
    plait_view_write(&view, first, count, packed + 1, packed_first);
  else
    plait_view_read(&view, first, count, packed + 1, packed_first);
  return memcmp(storage, wanted_storage, sizeof storage) == 0 &&
         memcmp(packed, wanted_packed, sizeof packed) == 0;
}

Test(pack, any_range_of_any_layout_moves_and_nothing_else_does) {
  uint64_t seed = 1;
  random_fill(&seed, storage, sizeof storage);
  for (size_t round = 0; round < 12000; round++) {
    layout l = random_layout(&seed, dtypes[round % PLAIT_LENGTH(dtypes)]);
    if (!moves_like_the_reference(&seed, &l, false) ||
        (!repeats_a_bit(&l) && !moves_like_the_reference(&seed, &l, true)))
      cr_assert_fail("round %zu", round);
  }
}

/* `columns` elements of `bits` in each row, and a gap of `gap` bytes. A negative `step` puts the
 * rows in reverse order. */
static void check_large_write(uint8_t bits, int64_t columns, int64_t gap, int64_t step,
                              int64_t packed_first) {
  const int64_t row_bytes = (columns * bits + 7) / 8, pitch = row_bytes + gap;
  const int64_t rows = PLAIT_SHORTEST_STREAMED / (row_bytes - 1) + 1, first = 9 * columns + 2;
  const int64_t count = 40 * columns + 5, origin = 3 + (step < 0 ? (rows - 1) * pitch : 0);
  const size_t size = (size_t)(rows * pitch + 3);
  uint8_t *data = calloc(size, 1), *wanted = calloc(size, 1), packed[128 * 1024];
  cr_assert(data && wanted);
  random_fill(&(uint64_t){3}, packed, sizeof packed);
  DLTensor tensor = {.data = data + origin,
                     .device = {kDLCPU, 0},
                     .ndim = 2,
                     .dtype = {kDLUInt, bits, 1},
                     .shape = (int64_t[]){rows, columns},
                     .strides = (int64_t[]){step * pitch * 8 / bits, 1}};
  plait_view view;
  cr_assert_eq(plait_view_init(&view, &tensor, "out", true), PLAIT_OK);
  plait_view_write(&view, first, count, packed, packed_first);
  for (int64_t i = first; i < first + count; i++)
    copy_bit_by_bit(wanted, (origin + i / columns * step * pitch) * 8 + i % columns * bits, packed,
                    (packed_first + i - first) * bits, bits);
  cr_expect(memcmp(data, wanted, size) == 0, "%d rows of %d bits", (int)rows,
            (int)(columns * bits));
  free(data);
  free(wanted);
}

Test(pack, a_view_too_large_for_the_cache_is_written_all_the_same) {
  check_large_write(32, 256, 1024, 1, 0);
  check_large_write(32, 512, 4, -1, 1);
  check_large_write(8, 257, 2, 1, 7);
  check_large_write(4, 600, 1, -1, 0);
  check_large_write(4, 600, 1, 1, 1);
  check_large_write(4, 601, 1, 1, 1);
}

Test(pack, a_span_is_whole_bytes_back_to_back) {
  uint64_t seed = 2;
  int spans = 0;
  for (size_t round = 0; round < 40000; round++) {
    layout l = random_layout(&seed, dtypes[round % PLAIT_LENGTH(dtypes)]);
    plait_view view = view_of(l);
    int64_t bits = plait_dtype_bits(l.dtype), first = random_between(&seed, 0, count_of(&l) - 1);
    int64_t count = random_between(&seed, 1, count_of(&l) - first), start = bit_of(&l, first);
    bool packed = start % 8 == 0 && count * bits % 8 == 0;
    for (int64_t i = 0; i < count; i++) packed &= bit_of(&l, first + i) == start + i * bits;
    void *span = plait_view_span(&view, first, count);
    /* Two runs that touch by chance need not be noticed. */
    bool in_one_run = !view.dimension_count || first % view.run + count <= view.run;
    if (span ? !packed || span != storage + start / 8 : packed && in_one_run)
      cr_assert_fail("round %zu", round);
    spans += span && view.dimension_count;
  }
  cr_expect_gt(spans, 1000);
}

Test(pack, elements_past_the_four_billionth_are_found) {
  int64_t shape[] = {5, INT64_C(1) << 30}, strides[] = {shape[1] + 3, 1};
  size_t size = (size_t)(5 * strides[0]), offset = (size_t)(4 * strides[0] + 7);
  char *data =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  cr_assert_neq(data, MAP_FAILED);
  DLTensor tensor = {data, {kDLCPU, 0}, 2, {kDLUInt, 8, 1}, shape, strides, 0};
  plait_view view;
  cr_assert_eq(plait_view_init(&view, &tensor, "out", true), PLAIT_OK);
  plait_view_write(&view, (UINT64_C(1) << 32) + 7, 4, "far", 0);
  cr_expect_str_eq(data + offset, "far");
  cr_expect_eq(plait_view_span(&view, (UINT64_C(1) << 32) + 7, 4), data + offset);
  munmap(data, size);
}
