/* What a view accepts, how it merges dimensions, and how it refuses. */
#include "tensor/check.h"
#include "tensor/layout.h"
#include "tensor/refusal.h"

TestSuite(view, .timeout = 120);

static plait_view view;
static const DLDataType float32 = {kDLFloat, 32, 1}, int4 = {kDLInt, 4, 1};

#define LIST(...) ((int64_t[]){__VA_ARGS__})
#define FIELDS(...) (&(DLTensor){.device = {kDLCPU, 0}, __VA_ARGS__})

static plait_status output(const DLTensor *tensor) {
  return plait_view_init(&view, tensor, "out", true);
}

static plait_status strided(DLDataType dtype, int ndim, int64_t *shape, int64_t *strides) {
  return output(
      FIELDS(.data = storage, .dtype = dtype, .ndim = ndim, .shape = shape, .strides = strides));
}

static void expect_dense(plait_status status, uint64_t count) {
  cr_assert_eq(status, PLAIT_OK, "%s", plait_last_error());
  cr_expect_eq(view.count, count);
  cr_expect_eq(view.dimension_count, 0);
}

Test(view, a_packed_tensor_is_dense_however_it_is_described) {
  expect_dense(strided(float32, 0, NULL, NULL), 1);
  expect_dense(strided(float32, 3, LIST(2, 3, 4), NULL), 24);
  expect_dense(strided(float32, 3, LIST(2, 3, 4), LIST(12, 4, 1)), 24);
  expect_dense(strided(float32, 4, LIST(1, 3, 1, 4), LIST(INT64_MIN, 4, 0, 1)), 12);
  expect_dense(strided(int4, 2, LIST(3, 3), LIST(3, 1)), 9);
  expect_dense(strided(float32, 2, LIST(1 << 20, 1 << 20), NULL), UINT64_C(1) << 40);
}

Test(view, an_empty_tensor_needs_no_data_and_no_sensible_strides) {
  expect_dense(output(FIELDS(.dtype = float32, .ndim = 1, .shape = LIST(0))), 0);
  expect_dense(strided(float32, 3, LIST(0, INT64_MAX, INT64_MAX), LIST(0, 0, INT64_MAX)), 0);
}

Test(view, adjacent_dimensions_are_merged) {
  cr_assert_eq(strided(float32, 4, LIST(2, 3, 4, 5), LIST(90, 30, 5, 1)), PLAIT_OK);
  cr_expect_eq(view.run, 20);
  cr_expect_eq(view.dimension_count, 1);
  cr_expect_eq(view.dimensions[0].length, 6);
  cr_expect_eq(view.dimensions[0].stride, 120);
}

Test(view, sixty_four_dimensions_are_the_limit) {
  int64_t shape[PLAIT_MAX_DIMENSIONS + 1];
  for (size_t i = 0; i < PLAIT_LENGTH(shape); i++) shape[i] = i % 8 ? 1 : 2;
  expect_dense(strided(float32, 64, shape, NULL), 256);
  expect_refusal(strided(float32, 65, shape, NULL), PLAIT_ERR_ARGUMENT, "out: ndim is 65");
  expect_refusal(strided(float32, -1, shape, NULL), PLAIT_ERR_ARGUMENT, "out: ndim is -1");
}

Test(view, pinned_and_managed_memory_is_host_memory) {
  for (int type = 0; type < 20; type++) {
    DLTensor tensor = {.data = storage, .device = {(DLDeviceType)type, 0}, .dtype = float32};
    if (type == 1 || type == 3 || type == 11 || type == 13)
      expect_dense(output(&tensor), 1);
    else
      expect_refusal(output(&tensor), PLAIT_ERR_UNSUPPORTED, "out: device.device_type");
  }
}

Test(view, a_bad_field_is_named) {
  const plait_status bad = PLAIT_ERR_ARGUMENT;
  expect_refusal(output(NULL), bad, "out is NULL");
  expect_refusal(output(FIELDS(.dtype = float32)), bad, "data is NULL");
  expect_refusal(output(FIELDS(.dtype = float32, .ndim = 1, .shape = LIST(2), .strides = LIST(2))),
                 bad, "data is NULL");
  expect_refusal(strided(float32, 1, NULL, NULL), bad, "shape is NULL");
  expect_refusal(strided(float32, 2, LIST(-2, 0), NULL), bad, "shape[0] is negative");
  expect_refusal(strided((DLDataType){2, 0, 1}, 0, NULL, NULL), bad, "dtype.bits");
  expect_refusal(strided((DLDataType){2, 32, 0}, 0, NULL, NULL), bad, "dtype.lanes");
  expect_refusal(strided(float32, 2, LIST(3, 3), LIST(2, 1)), bad, "overlap itself");
  expect_refusal(strided(float32, 1, LIST(3), LIST(0)), bad, "overlap itself");
}

Test(view, whatever_overflows_is_refused) {
  const plait_status bad = PLAIT_ERR_ARGUMENT;
  const int64_t big = INT64_C(1) << 32;
  expect_refusal(strided(float32, 2, LIST(big, big), NULL), bad, "shape overflows");
  expect_refusal(strided(float32, 1, LIST(INT64_MAX), NULL), bad, "shape overflows");
  expect_refusal(strided(float32, 1, LIST(big << 24), NULL), bad, "shape overflows");
  expect_refusal(strided(float32, 1, LIST(2), LIST(INT64_MIN)), bad, "strides[0]");
  expect_refusal(strided(float32, 2, LIST(2, big), LIST(1, big)), bad, "strides[1]");
  expect_refusal(strided(float32, 1, LIST(2), LIST(-(big << 21))), bad, "address space");
  expect_refusal(output(FIELDS(.data = storage, .dtype = float32, .byte_offset = UINT64_MAX)), bad,
                 "byte_offset");
}

Test(view, an_element_may_take_16_KiB) {
  expect_dense(strided((DLDataType){2, 32, 4096}, 0, NULL, NULL), 1);
  expect_refusal(strided((DLDataType){2, 32, 4097}, 0, NULL, NULL), PLAIT_ERR_UNSUPPORTED,
                 "dtype.lanes");
}

Test(view, a_stride_may_not_lead_into_a_byte) {
  cr_expect_eq(strided(int4, 2, LIST(5, 3), LIST(4, 1)), PLAIT_OK);
  expect_refusal(strided(int4, 2, LIST(5, 2), LIST(3, 1)), PLAIT_ERR_UNSUPPORTED,
                 "strides[0] is 3");
  expect_refusal(strided(int4, 1, LIST(4), LIST(-1)), PLAIT_ERR_UNSUPPORTED, "strides[0] is -1");
}
