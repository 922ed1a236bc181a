/* Dtypes' names and numbers. The table in the docs is checked in tests/reduce. */
#include "tensor/dtype.h"
#include "tensor/refusal.h"

TestSuite(dtype, .timeout = 120);

static DLDataType dtype;
static int32_t number;

static void expect_dtype(plait_status status, const char *name) {
  cr_assert_eq(status, PLAIT_OK, "%s", plait_last_error());
  plait_dtype_text text = plait_dtype_describe(dtype);
  cr_expect_str_eq(text.text, name);
}

Test(dtype, exactly_28_have_a_name_that_leads_back_to_them) {
  int named = 0;
  for (unsigned i = 0; i < 1 << 16; i++) {
    DLDataType candidate = {(uint8_t)(i >> 8), (uint8_t)i, 1};
    if (!plait_dtype_name(candidate)) continue;
    named++;
    cr_assert_eq(plait_dtype_from_name(plait_dtype_name(candidate), &dtype), PLAIT_OK);
    cr_expect(plait_dtype_equal(dtype, candidate));
    cr_assert_eq(plait_dtype_to_pjrt(candidate, &number), PLAIT_OK);
    expect_dtype(plait_dtype_from_pjrt(number, &dtype), plait_dtype_name(candidate));
  }
  cr_expect_eq(named, 28);
}

Test(dtype, names_are_read_as_people_type_them) {
  expect_dtype(plait_dtype_from_name(" BFloat16\r\n", &dtype), "bfloat16");
  expect_dtype(plait_dtype_from_name("float4_e2m1fnx2", &dtype), "float4_e2m1fnx2");
  const char *wrong[] = {"",          "float",         "float322", "float32x",
                         "float32x0", "float32x65536", "int8 x2",  "int8x-1"};
  for (size_t i = 0; i < PLAIT_LENGTH(wrong); i++)
    expect_refusal(plait_dtype_from_name(wrong[i], &dtype), PLAIT_ERR_UNSUPPORTED, wrong[i]);
}

Test(dtype, paddles_numbers_convert_both_ways) {
  const char *dtypes[] = {"float32", "int32", "int64", "uint8", "int8"};
  const char *precisions[] = {"float32", "int8", "float16"};
  for (int32_t i = 0; i < 5; i++) {
    expect_dtype(plait_dtype_from_paddle(i, &dtype), dtypes[i]);
    cr_expect(plait_dtype_to_paddle(dtype, &number) == PLAIT_OK && number == i);
  }
  for (int32_t i = 0; i < 3; i++) {
    expect_dtype(plait_dtype_from_paddle_precision(i, &dtype), precisions[i]);
    cr_expect(plait_dtype_to_paddle_precision(dtype, &number) == PLAIT_OK && number == i);
  }
  cr_expect(plait_device_from_paddle_place(0, &number) == PLAIT_OK && number == kDLCPU);
  cr_expect(plait_device_from_paddle_place(1, &number) == PLAIT_OK && number == kDLCUDA);
}

Test(dtype, what_has_no_counterpart_is_refused) {
  const plait_status none = PLAIT_ERR_UNSUPPORTED;
  expect_refusal(plait_dtype_from_pjrt(0, &dtype), none, "invalid");
  expect_refusal(plait_dtype_from_pjrt(23, &dtype), none, "token");
  expect_refusal(plait_dtype_from_pjrt(30, &dtype), none, "30");
  expect_refusal(plait_dtype_from_pjrt(-1, &dtype), none, "-1");
  expect_refusal(plait_dtype_to_pjrt((DLDataType){15, 6, 1}, &number), none, "code 15, bits 6");
  expect_refusal(plait_dtype_to_pjrt((DLDataType){2, 32, 2}, &number), none, "float32x2");
  expect_refusal(plait_dtype_from_paddle(-1, &dtype), none, "Paddle dtype -1");
  expect_refusal(plait_dtype_from_paddle_precision(3, &dtype), none, "Paddle precision 3");
  expect_refusal(plait_dtype_to_paddle((DLDataType){4, 16, 1}, &number), none, "bfloat16");
  expect_refusal(plait_dtype_to_paddle_precision((DLDataType){2, 32, 2}, &number), none,
                 "float32x2");
  expect_refusal(plait_device_from_paddle_place(2, &number), none, "XPU");
  expect_refusal(plait_device_from_paddle_place(-1, &number), none, "unknown");
}

Test(dtype, null_pointers_are_refused) {
  const plait_status bad = PLAIT_ERR_ARGUMENT;
  expect_refusal(plait_dtype_from_name(NULL, &dtype), bad, "name is NULL");
  expect_refusal(plait_dtype_from_name("bool", NULL), bad, "dtype is NULL");
  expect_refusal(plait_dtype_from_paddle(0, NULL), bad, "dtype is NULL");
  expect_refusal(plait_dtype_to_pjrt(dtype, NULL), bad, "number is NULL");
  expect_refusal(plait_dtype_to_paddle(dtype, NULL), bad, "number is NULL");
  expect_refusal(plait_device_from_paddle_place(0, NULL), bad, "device_type is NULL");
}
