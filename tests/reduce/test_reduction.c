/* The built-in reductions through the public interface, and the table of them in the docs. */
#include <stdio.h>
#include <stdlib.h>

#include "reduce/reducers.h"
#include "tensor/refusal.h"

TestSuite(reduction, .timeout = 120);

static const DLDataType float32 = {kDLFloat, 32, 1};

static plait_status call(const char *name, DLDataType dtype, void *x, const void *y, size_t n) {
  return plait_reduction_call(plait_reduction_find(name), dtype, x, y, n);
}

Test(reduction, built_ins_have_gloos_numbers) {
  const char *names[] = {"sum", "prod", "max", "min", "avg", "band", "bor", "bxor"};
  for (int32_t i = 0; i < 8; i++) {
    const plait_reduction *r = plait_reduction_find(names[i]);
    plait_reduction_destroy((plait_reduction *)r);
    cr_expect_eq(plait_reduction_get_type(r), i + 1);
    cr_expect_str_eq(plait_reduction_get_name(r), names[i]);
  }
  cr_expect_null(plait_reduction_find("mean"));
  cr_expect_null(plait_reduction_find(NULL));
  cr_expect_null(plait_reduction_create(NULL));
  cr_expect(!plait_reduction_supports(NULL, float32));
}

Test(reduction, a_call_keeps_the_spare_bits_of_the_last_byte) {
  uint8_t x[] = {0x21, 0xa3}, y[] = {0x11, 0x71};
  cr_assert_eq(call("sum", (DLDataType){kDLInt, 4, 1}, x, y, 3), PLAIT_OK);
  cr_expect(x[0] == 0x32 && x[1] == 0xa4);
  cr_assert_eq(call("max", (DLDataType){17, 4, 1}, x + 1, y + 1, 1), PLAIT_OK);
  cr_expect_eq(x[1], 0xa4);
  cr_assert_eq(call("bxor", (DLDataType){kDLUInt, 2, 3}, x + 1, y + 1, 1), PLAIT_OK);
  cr_expect_eq(x[1], 0x95);
}

Test(reduction, a_bad_call_is_refused_and_changes_nothing) {
  float x[] = {1, 2, 3};
  const plait_status bad = PLAIT_ERR_ARGUMENT, lacking = PLAIT_ERR_UNSUPPORTED;
  cr_expect_eq(call("sum", float32, NULL, NULL, 0), PLAIT_OK);
  expect_refusal(plait_reduction_call(NULL, float32, x, x, 1), bad, "reduction is NULL");
  expect_refusal(call("sum", float32, x, NULL, 1), bad, "y is NULL");
  expect_refusal(call("sum", float32, x, x + 1, 2), bad, "overlap");
  expect_refusal(call("sum", float32, x, x, SIZE_MAX), bad, "overflows");
  expect_refusal(call("sum", (DLDataType){2, 16, 0}, x, x, 1), bad, "dtype.lanes is 0");
  expect_refusal(call("sum", (DLDataType){2, 16, 4097}, x, x, 0), lacking, "limit of 4096");
  expect_refusal(call("sum", (DLDataType){15, 6, 1}, x, x, 1), lacking, "code 15, bits 6");
  expect_refusal(call("band", float32, x, x, 1), lacking, "band is not defined for float32");
  expect_refusal(call("avg", float32, x, x, 1), lacking, "avg");
  setenv("PLAIT_ISA", "mmx", 1);
  expect_refusal(call("sum", float32, x, x, 1), bad, "PLAIT_ISA");
  cr_expect(x[0] == 1 && x[1] == 2 && x[2] == 3);
}

Test(reduction, the_docs_list_what_the_code_supports) {
  static char page[32768];
  FILE *file = fopen(PLAIT_SOURCE_DIR "/docs/dtypes.md", "r");
  cr_assert(file && fread(page, 1, sizeof page - 1, file) > 0 && fclose(file) == 0);
  char *table = strstr(page, "\n| dtype | DLPack code | bits | PJRT |");
  cr_assert_not_null(table);
  table[strstr(table, "\n\n") - table + 1] = 0;
  int rows = 0;
  for (const char *at = table; (at = strstr(at + 1, "\n| `"));) rows++;

  DLDataType dtype;
  for (int32_t pjrt = 0; next_dtype(&pjrt, &dtype); rows--) {
    char row[256];
    int length = snprintf(row, sizeof row, "\n| `%s` | %u | %u | %d |", plait_dtype_name(dtype),
                          dtype.code, dtype.bits, pjrt);
    for (plait_reduction_type type = 1; plait_reduction_type_name(type); type++) {
      const char *name = plait_reduction_type_name(type);
      if (plait_reduction_supports(plait_reduction_find(name), dtype))
        length += snprintf(row + length, sizeof row - (size_t)length, " %s", name);
    }
    (void)snprintf(row + length, sizeof row - (size_t)length, " |\n");
    cr_expect_not_null(strstr(table, row), "the table lacks %s", row);
  }
  cr_expect_eq(rows, 0, "the table has rows that the code lacks");
}
