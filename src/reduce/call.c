/* plait_reduction_call: reduces one local array into another, with no communicator. */
#include "base/copy.h"
#include "base/error.h"
#include "base/settings.h"
#include "reduce/builtin.h"

static plait_status check_arrays(DLDataType dtype, const void *x, const void *y, size_t n) {
  uint64_t bits;
  if (!x || !y) return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL, but n is %zu", x ? "y" : "x", n);
  if (__builtin_mul_overflow(n, plait_dtype_bits(dtype), &bits) || bits >> 60)
    return plait_fail(PLAIT_ERR_ARGUMENT, "n is %zu, so the arrays' size overflows", n);
  uintptr_t a = (uintptr_t)x, b = (uintptr_t)y;
  if (a != b && PLAIT_MAX(a, b) - PLAIT_MIN(a, b) < plait_dtype_bytes(dtype, n))
    return plait_fail(PLAIT_ERR_ARGUMENT, "x and y overlap without being the same array");
  return PLAIT_OK;
}

plait_status plait_reduction_call(const plait_reduction *r, DLDataType dtype, void *x,
                                  const void *y, size_t n) {
  plait_isa limit;
  plait_reducer reducer;
  plait_status status = plait_settings_read_isa(&limit);
  if (status == PLAIT_OK) status = plait_reducer_init(&reducer, r, dtype, plait_isa_choose(limit));
  if (status != PLAIT_OK) return status;
  if (reducer.type == PLAIT_REDUCTION_AVG)
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "avg is not one local step: use sum, and divide");
  if (!n) return PLAIT_OK;
  status = check_arrays(dtype, x, y, n);
  if (status != PLAIT_OK) return status;

  _Alignas(PLAIT_PAIR_ALIGNMENT) char workspace[PLAIT_PAIR_WORKSPACE];
  plait_reduce_args args = {.sources = (const void *[]){x, y},
                            .targets = {x},
                            .source_count = 2,
                            .target_count = 1,
                            .count = n,
                            .tier_bottom = true,
                            .tier_top = true,
                            .workspace = workspace};
  uint64_t bits = n * plait_dtype_bits(dtype), spare = -bits % 8;
  uint8_t last_byte = spare ? ((const uint8_t *)x)[bits / 8] : 0;
  int32_t failure = reducer.reduce(&reducer, &args);
  if (spare) plait_copy_bits(x, bits, &last_byte, bits % 8, spare);
  if (failure)
    return plait_fail(PLAIT_ERR_ABORTED, "the function of the reduction \"%s\" returned %d",
                      reducer.name, failure);
  return PLAIT_OK;
}
