/* Works in float64, without plait. */
#include "support/compressed.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "support/ranks.h"
#include "support/tensors.h"

enum { BLOCK = 256 };

compressed_call random_compressed_call(uint64_t seed, int64_t most) {
  static const DLDataType dtypes[] = {{kDLFloat, 32, 1},
                                      {kDLFloat, 32, 1},
                                      {kDLFloat, 64, 1},
                                      {kDLFloat, 16, 1},
                                      {kDLBfloat, 16, 1}};
  uint64_t state = plait_hash(seed, 0);
  compressed_call call = {.seed = seed};
  call.scatters = test_random_below(&state, 3) == 0;
  call.is_mean = test_random_below(&state, 2);
  call.form = test_random_below(&state, 3) ? PLAIT_COMPRESS_INT8 : PLAIT_COMPRESS_BFLOAT16;
  call.dtype = dtypes[test_random_below(&state, PLAIT_LENGTH(dtypes))];
  call.values = (value_kind)test_random_below(&state, VALUE_KINDS);
  call.count = test_random_below(&state, call.scatters ? most / 8 : most);
  if (test_random_below(&state, 2))
    call.count =
        PLAIT_MAX(test_random_below(&state, 6) * BLOCK + test_random_below(&state, 3) - 1, 0);
  return call;
}

/* ---- Values ---- */

typedef struct {
  int mantissa_bits, least_exponent; /* of a normal number */
} float_format;

static float_format format_of(DLDataType dtype) {
  if (dtype.bits > 16) return (float_format){23, -126}; /* a compressed call keeps no more */
  return dtype.code == kDLBfloat ? (float_format){7, -126} : (float_format){10, -14};
}

static double rounded(double value, DLDataType dtype) {
  if (!isfinite(value) || value == 0) return value;
  float_format format = format_of(dtype);
  int unit = PLAIT_MAX(ilogb(value), format.least_exponent) - format.mantissa_bits;
  return ldexp(nearbyint(ldexp(value, -unit)), unit);
}

double value_at(const void *values, DLDataType dtype, int64_t index) {
  if (dtype.bits == 64) return ((const double *)values)[index];
  if (dtype.bits == 32) return ((const float *)values)[index];
  float_format format = format_of(dtype);
  int bits = ((const uint16_t *)values)[index], one = 1 << format.mantissa_bits;
  int exponent = (bits & 0x7fff) / one, mantissa = bits % one;
  double size =
      exponent == 0x7fff / one
          ? mantissa ? NAN : INFINITY
          : ldexp(mantissa + (exponent ? one : 0),
                  PLAIT_MAX(exponent, 1) - 1 + format.least_exponent - format.mantissa_bits);
  return bits & 0x8000 ? -size : size;
}

void set_value(void *values, DLDataType dtype, int64_t index, double value) {
  if (dtype.bits == 64) ((double *)values)[index] = value;
  if (dtype.bits == 32) ((float *)values)[index] = (float)value;
  if (dtype.bits > 16) return;
  float_format format = format_of(dtype);
  int one = 1 << format.mantissa_bits, bits = 0x7fff / one * one + (isnan(value) ? one / 2 : 0);
  if (isfinite(value)) {
    int exponent =
        value == 0 ? format.least_exponent : PLAIT_MAX(ilogb(value), format.least_exponent);
    bits = (exponent - format.least_exponent) * one +
           (int)nearbyint(ldexp(fabs(value), format.mantissa_bits - exponent));
  }
  ((uint16_t *)values)[index] = (uint16_t)(bits | (value < 0 ? 0x8000 : 0));
}

double compressed_input(const compressed_call *call, int rank, int64_t index) {
  uint64_t place = plait_hash(plait_hash(call->seed, (uint64_t)index), 0);
  uint64_t bits = plait_hash(plait_hash(place, (uint64_t)rank), 0),
           chance = plait_hash(bits, 0) >> 20;
  double uniform = ldexp((double)(bits >> 32) + 1, -32), angle = ldexp((uint32_t)bits, -31) * M_PI;
  double value = sqrt(-2 * log(uniform)) * cos(angle);
  if (call->values == WITH_OUTLIERS && chance % 300 == 0) value *= 1000;
  if (call->values == TINY_VALUES) value = ldexp(value, format_of(call->dtype).least_exponent);
  if (call->values == WITH_ZEROS && ((place >> 20) % 3 == 0 || index / (2 * BLOCK) % 3 == 1))
    value = 0;
  if (call->values == WITH_NON_FINITE && (place >> 20) % 700 == 0 && chance % 3 == 0)
    value = (double[]){INFINITY, -INFINITY, NAN}[chance / 3 % 3];
  return rounded(value, call->dtype);
}

/* ---- Checking ---- */

typedef struct {
  double sum[BLOCK], size[BLOCK]; /* the second adds up the sizes of the ranks' values */
  double block_size;              /* and this their largest in the block */
} exact_block;

static void sum_block(const compressed_call *call, int size, int64_t first, int64_t count,
                      exact_block *exact) {
  *exact = (exact_block){0};
  for (int rank = 0; rank < size; rank++) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
      double value = compressed_input(call, rank, first + i);
      exact->sum[i] += value;
      exact->size[i] += fabs(value);
      largest = isfinite(value) ? fmax(largest, fabs(value)) : INFINITY;
    }
    exact->block_size += largest;
  }
}

static bool is_close(const compressed_call *call, const exact_block *exact, int64_t i, int size,
                     int levels, double got) {
  bool in_blocks = call->form == PLAIT_COMPRESS_INT8;
  if (!isfinite(exact->sum[i]))
    return isnan(exact->sum[i]) || in_blocks ? !isfinite(got) : got == exact->sum[i];
  if (in_blocks && !isfinite(exact->block_size)) return true;
  if (exact->size[i] == 0) return got == 0;
  float_format format = format_of(call->dtype);
  double encoding = in_blocks ? exact->block_size / 254 : exact->size[i] / 256;
  double rounding = ldexp(exact->size[i], -format.mantissa_bits) * (call->dtype.bits > 16 ? 8 : 1);
  double underflow =
      size * (ldexp(1, -126) + 2 * ldexp(1, format.least_exponent - format.mantissa_bits));
  double bound = 1.02 * (levels + !call->scatters) * encoding + rounding + underflow;
  return fabs(got * (call->is_mean ? size : 1) - exact->sum[i]) <= bound;
}

const char *check_compressed(const compressed_call *call, int rank, int size, int levels,
                             const void *output, int64_t stride) {
  static char problem[256];
  for (int64_t first = 0; first < call->count; first += BLOCK) {
    exact_block exact;
    int64_t count = PLAIT_MIN(call->count - first, BLOCK);
    sum_block(call, size, first + (call->scatters ? rank * call->count : 0), count, &exact);
    for (int64_t i = 0; i < count; i++) {
      double got = value_at(output, call->dtype, (first + i) * stride);
      if (is_close(call, &exact, i, size, levels, got)) continue;
      snprintf(
          problem, sizeof problem,
          "seed %lu, form %d, %d bits, values %d, mean %d: element %ld of %ld on rank %d is %g, "
          "and the sum %g",
          (unsigned long)call->seed, call->form, call->dtype.bits, call->values, call->is_mean,
          (long)(first + i), (long)call->count, rank, got, exact.sum[i]);
      return problem;
    }
  }
  return NULL;
}

/* ---- In a rank ---- */

enum { GAP = 0x5b };

typedef struct {
  int64_t count, stride;
  DLTensor tensor;
} spaced_tensor;

static void make_spaced(spaced_tensor *t, DLDataType dtype, int64_t count, uint64_t *state) {
  *t = (spaced_tensor){
      count, test_random_below(state, 2) ? 1 : 2 + test_random_below(state, 2), {0}};
  size_t bytes = (size_t)(count * t->stride + 1) * dtype.bits / 8;
  t->tensor = (DLTensor){
      memset(malloc(bytes), GAP, bytes), {kDLCPU, 0}, 1, dtype, &t->count, &t->stride, 0};
}

static void check_gaps_and_free(spaced_tensor *t) {
  size_t element = t->tensor.dtype.bits / 8, stride = (size_t)t->stride * element;
  size_t end = (size_t)t->count * stride;
  for (size_t at = 0; at < end + element; at++)
    if (at >= end || at % stride >= element) CHECK_EQUAL(((uint8_t *)t->tensor.data)[at], GAP);
  free(t->tensor.data);
}

plait_status try_compressed(plait_comm *comm, compressed_call call, uint64_t *digest) {
  int rank = plait_comm_rank(comm), size = plait_comm_size(comm);
  uint64_t state = plait_hash(call.seed, (uint64_t)rank);
  int64_t in_count = call.count * (call.scatters ? size : 1);
  spaced_tensor in, out, residual;
  make_spaced(&in, call.dtype, in_count, &state);
  make_spaced(&out, call.dtype, call.count, &state);
  make_spaced(&residual, test_random_below(&state, 2) ? call.dtype : FLOAT32, in_count, &state);
  for (int64_t i = 0; i < in_count; i++) {
    set_value(in.tensor.data, call.dtype, i * in.stride, compressed_input(&call, rank, i));
    set_value(residual.tensor.data, residual.tensor.dtype, i * residual.stride, 0);
  }
  const spaced_tensor *result = !call.scatters && test_random_below(&state, 2) ? &in : &out;
  plait_status status =
      (call.scatters ? plait_reduce_scatter_compressed : plait_allreduce_compressed)(
          comm, &in.tensor, &result->tensor, plait_reduction_find(call.is_mean ? "avg" : "sum"),
          call.form, call.seed % 2 ? &residual.tensor : NULL, NULL);
  const char *problem = status == PLAIT_OK ? check_compressed(&call, rank, size, 1,
                                                              result->tensor.data, result->stride)
                                           : NULL;
  CHECK_THAT(!problem, "%s", problem);
  size_t element = call.dtype.bits / 8;
  for (int64_t i = 0; i < call.count; i++)
    *digest = plait_hash_bytes(
        *digest, (char *)result->tensor.data + (size_t)(i * result->stride) * element, element);
  for (int64_t i = 0; i < in_count; i++) {
    CHECK(isfinite(value_at(residual.tensor.data, residual.tensor.dtype, i * residual.stride)));
    double before = compressed_input(&call, rank, i),
           now = value_at(in.tensor.data, call.dtype, i * in.stride);
    CHECK(result == &in || now == before || (isnan(now) && isnan(before)));
  }
  check_gaps_and_free(&in);
  check_gaps_and_free(&out);
  check_gaps_and_free(&residual);
  return status;
}
