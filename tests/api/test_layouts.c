/* Any host tensor works, and the bytes around it stay as they were. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/common.h"
#include "support/calls.h"

static void make_random_calls(test_rank *self) {
  uint64_t first = *(const uint64_t *)self->argument;
  for (uint64_t seed = first; seed < first + 200; seed++) {
    test_call call = random_call(self->comm, seed, seed % 10 ? 8000 : 1200000 / self->size);
    call.strided = true;
    check_call(self->comm, call);
  }
}

Test(layouts, random_ones_agree_with_the_reference) {
  uint64_t state = 3;
  for (int round = 0; round < 16; round++) {
    int size = 1 + round % 8;
    char hosts[9] = "";
    for (int rank = 0; rank < size; rank++)
      hosts[rank] = (char)('a' + test_random_below(&state, round < 8 ? 1 : 3));
    run_communicator((test_job){.size = size,
                                .hosts = hosts,
                                .transport = round % 3 ? "auto" : "tcp",
                                .argument = &(uint64_t){1000 * round}},
                     make_random_calls);
  }
}

static void reduce_one_column_into_another(test_rank *self) {
  enum { ROWS = 500 };
  int32_t matrix[ROWS][3];
  for (int row = 0; row < ROWS; row++) memcpy(matrix[row], (int32_t[]){row, -1, -2}, 12);
  int64_t stride = 3;
  CHECK_OK(plait_allreduce(self->comm, STRIDED(&matrix[0][0], INT32, ROWS, &stride),
                           STRIDED(&matrix[0][2], INT32, ROWS, &stride), SUM_OF, NULL));
  for (int row = 0; row < ROWS; row++)
    CHECK(memcmp(matrix[row], (int32_t[]){row, -1, row * self->size}, 12) == 0);
}

Test(layouts, columns_of_one_matrix_do_not_overlap) {
  run_on_each_transport((test_job){.size = 3}, reduce_one_column_into_another);
}

enum { ELEMENTS = 3 * 5 * 7 * 1024, GAP = 3, UNTOUCHED = -1 };

static int64_t place_in_rows(int64_t index, int64_t row) { return index + index / row * GAP; }

static DLTensor in_rows(int32_t *data, int64_t row, int64_t layout[4]) {
  memcpy(layout, (int64_t[]){ELEMENTS / row, row, row + GAP, 1}, 4 * sizeof *layout);
  for (int64_t i = 0; i < 2 * (int64_t)ELEMENTS; i++) data[i] = UNTOUCHED;
  return (DLTensor){data, {kDLCPU, 0}, 2, INT32, layout, layout + 2, 0};
}

static void reduce_rows_into_other_rows(test_rank *self) {
  static int32_t from[2 * ELEMENTS], to[2 * ELEMENTS];
  const int64_t rows[] = {128, 160, 7168, ELEMENTS, 96};
  for (size_t pair = 0; pair < PLAIT_LENGTH(rows) * PLAIT_LENGTH(rows); pair++) {
    int64_t in_row = rows[(pair + self->rank) % PLAIT_LENGTH(rows)], in_layout[4];
    int64_t out_row = rows[pair / PLAIT_LENGTH(rows)], out_layout[4];
    DLTensor in = in_rows(from, in_row, in_layout), out = in_rows(to, out_row, out_layout);
    for (int32_t i = 0; i < ELEMENTS; i++) from[place_in_rows(i, in_row)] = i + self->rank;
    CHECK_OK(plait_allreduce(self->comm, &in, &out, SUM_OF, NULL));
    for (int32_t i = 0; i < ELEMENTS; i++) {
      CHECK_EQUAL(to[place_in_rows(i, out_row)], 3 * i + 3);
      to[place_in_rows(i, out_row)] = UNTOUCHED;
    }
    for (size_t i = 0; i < PLAIT_LENGTH(to); i++) CHECK_EQUAL(to[i], UNTOUCHED);
  }
}

Test(layouts, long_rows_need_not_line_up_with_each_other_or_with_chunks) {
  run_on_each_transport((test_job){.size = 3}, reduce_rows_into_other_rows);
}

static void use_bare_descriptors(test_rank *self) {
  plait_comm *comm = self->comm;
  int32_t value = 5, values[6] = {0};
  DLTensor scalar = {.data = &value, .device = {kDLCPU, 0}, .dtype = INT32};
  CHECK_OK(plait_allreduce(comm, &scalar, &scalar, SUM_OF, NULL));
  CHECK_EQUAL(value, 5 * self->size);

  const DLTensor *empty = VECTOR(NULL, INT32, 0);
  CHECK_OK(plait_allreduce(comm, empty, empty, SUM_OF, NULL));
  CHECK_OK(plait_broadcast(comm, empty, 1, NULL));
  CHECK_OK(plait_alltoall(comm, empty, empty, NULL));

  rank_case("an input that repeats one element");
  CHECK_OK(plait_allreduce(comm, STRIDED(&value, INT32, 6, &(int64_t){0}), VECTOR(values, INT32, 6),
                           SUM_OF, NULL));
  for (int i = 0; i < 6; i++) CHECK_EQUAL(values[i], value * self->size);

  rank_case("in place through another descriptor, of 64 dimensions in pinned memory");
  int64_t shape[64];
  for (int i = 0; i < 64; i++) shape[i] = i == 9 ? 2 : i == 40 ? 3 : 1;
  DLTensor deep = {.data = values, .device = {3, 0}, .ndim = 64, .dtype = INT32, .shape = shape};
  CHECK_OK(plait_allreduce(comm, &deep, VECTOR(values, INT32, 6), SUM_OF, NULL));
  for (int i = 0; i < 6; i++) CHECK_EQUAL(values[i], value * self->size * self->size);
}

Test(layouts, scalars_empty_tensors_and_unusual_descriptors_work) {
  run_on_each_transport((test_job){.size = 3}, use_bare_descriptors);
}
