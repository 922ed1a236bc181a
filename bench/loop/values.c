/* Floats get small whole numbers, so that every partial result is exact in the dtype and the
 * expected bits don't depend on a library's order of reduction. Integers get any bits. */
#include "values.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "base/common.h"

enum { CODE_BOOL = 6 };

typedef struct {
  int code, bits, mantissa_bits, bias;
  int exact; /* every whole number up to this one is a value */
} float_format;

/* By DLPack code. Parts of complex numbers are plain floats. */
static const float_format formats[] = {
    {kDLFloat, 16, 10, 15, 2048},
    {kDLFloat, 32, 23, 127, 1 << 20},
    {kDLFloat, 64, 52, 1023, 1 << 20},
    {kDLBfloat, 16, 7, 127, 256},
    {7, 8, 4, 3, 15},   /* e3m4 */
    {8, 8, 3, 7, 16},   /* e4m3 */
    {9, 8, 3, 11, 16},  /* e4m3b11fnuz */
    {10, 8, 3, 7, 16},  /* e4m3fn */
    {11, 8, 3, 8, 16},  /* e4m3fnuz */
    {12, 8, 2, 15, 8},  /* e5m2 */
    {13, 8, 2, 16, 8},  /* e5m2fnuz */
    {14, 8, 0, 127, 2}, /* e8m0fnu, whose least value serves as zero */
    {17, 4, 1, 1, 4},   /* e2m1fn */
};

typedef struct {
  plait_reduction_type reduction; /* 0 for none */
  int code, bits;                 /* of a number: an element, or a part of a complex one */
  const float_format *format;     /* NULL for integers, and for bits that are only moved */
  int size;
} value_rule;

static value_rule rule_for(const bench_call *call, int size) {
  value_rule rule = {.code = call->dtype.code, .bits = call->dtype.bits, .size = size};
  if (rule.code == kDLComplex) rule.bits /= 2;
  if (!call_has(call, REDUCES)) return rule;
  rule.reduction = plait_reduction_get_type(plait_reduction_find(call->reduction));
  int code = rule.code == kDLComplex ? kDLFloat : rule.code;
  for (size_t i = 0; i < PLAIT_LENGTH(formats); i++)
    if (formats[i].code == code && formats[i].bits == rule.bits) rule.format = &formats[i];
  return rule;
}

static uint64_t seeded(size_t index, int rank) {
  return plait_hash(plait_hash(plait_hash(2718281828, index), (uint64_t)rank), 0);
}

/* For a value that is not negative. */
static uint64_t encode(const float_format *format, double value) {
  if (value == 0) return 0;
  int exponent = PLAIT_MAX(ilogb(value), 1 - format->bias);
  uint64_t significand = (uint64_t)nearbyint(ldexp(value, format->mantissa_bits - exponent));
  return ((uint64_t)(exponent + format->bias - 1) << format->mantissa_bits) + significand;
}

static double decode(const float_format *format, uint64_t number) {
  uint64_t one = UINT64_C(1) << format->mantissa_bits;
  int exponent = (int)(number / one);
  return ldexp((double)(number % one + (exponent ? one : 0)),
               PLAIT_MAX(exponent, 1) - format->bias - format->mantissa_bits);
}

/* If a sum over all ranks would not be exact in the dtype, only some ranks, chosen by the seed,
 * contribute a value other than zero. */
static double complex float_input(const value_rule *rule, size_t element, int rank) {
  uint64_t random = seeded(element, rank), shared = seeded(element, REDUCED);
  int place = (int)((shared + (uint64_t)rank) % (uint64_t)rule->size);
  int exact = rule->format->exact;
  double scale = rule->format->mantissa_bits ? 1 : 1 << (shared >> 61);
  double complex imaginary = rule->code == kDLComplex ? I : 0;
  switch (rule->reduction) {
    case PLAIT_REDUCTION_PRODUCT:
      if (place >= 2) return 1;
      return (rule->code == kDLComplex ? 2 : 1) + (double)(random % 2) + imaginary;
    case PLAIT_REDUCTION_MIN:
    case PLAIT_REDUCTION_MAX:
      return scale * (double)(1 + random % (uint64_t)exact);
    default: {
      int contributors = PLAIT_MIN(rule->size, PLAIT_MAX(2, exact / 2));
      uint64_t most = (uint64_t)(exact / contributors);
      if (place >= contributors) return 0;
      return scale * (double)(1 + random % most) + imaginary * (double)(1 + (random >> 32) % most);
    }
  }
}

static double complex float_result(const value_rule *rule, size_t element) {
  double complex result = float_input(rule, element, 0);
  for (int rank = 1; rank < rule->size; rank++) {
    double complex next = float_input(rule, element, rank);
    if (rule->reduction == PLAIT_REDUCTION_PRODUCT)
      result *= next;
    else if (rule->reduction == PLAIT_REDUCTION_MIN)
      result = fmin(creal(result), creal(next));
    else if (rule->reduction == PLAIT_REDUCTION_MAX)
      result = fmax(creal(result), creal(next));
    else
      result += next;
  }
  return rule->reduction == PLAIT_REDUCTION_AVG ? result / rule->size : result;
}

static bool is_conjunction(plait_reduction_type reduction) {
  return reduction == PLAIT_REDUCTION_PRODUCT || reduction == PLAIT_REDUCTION_MIN ||
         reduction == PLAIT_REDUCTION_BAND;
}

/* Chosen so that the results of many ranks don't all become 0 or 1. */
static uint64_t integer_input(const value_rule *rule, size_t index, int rank) {
  uint64_t random = seeded(index, rank);
  if (rule->code == CODE_BOOL)
    return (random % (uint64_t)(rule->size + 1) == 0) != is_conjunction(rule->reduction);
  return rule->reduction == PLAIT_REDUCTION_PRODUCT ? random | 1 : random;
}

static uint64_t combine_integers(const value_rule *rule, uint64_t x, uint64_t y) {
  if (rule->code == CODE_BOOL && rule->reduction != PLAIT_REDUCTION_BXOR)
    return is_conjunction(rule->reduction) ? x & y : x | y;
  uint64_t sign = rule->code == kDLInt ? UINT64_C(1) << 63 : 0;
  bool less = (x << (64 - rule->bits) ^ sign) < (y << (64 - rule->bits) ^ sign);
  switch (rule->reduction) {
    case PLAIT_REDUCTION_PRODUCT:
      return x * y;
    case PLAIT_REDUCTION_MIN:
      return less ? x : y;
    case PLAIT_REDUCTION_MAX:
      return less ? y : x;
    case PLAIT_REDUCTION_BAND:
      return x & y;
    case PLAIT_REDUCTION_BOR:
      return x | y;
    case PLAIT_REDUCTION_BXOR:
      return x ^ y;
    default:
      return x + y;
  }
}

static uint64_t number_at(const value_rule *rule, size_t index, int rank) {
  if (rule->format) {
    size_t parts = rule->code == kDLComplex ? 2 : 1;
    double complex value = rank == REDUCED ? float_result(rule, index / parts)
                                           : float_input(rule, index / parts, rank);
    return encode(rule->format, index % parts ? cimag(value) : creal(value));
  }
  if (rank != REDUCED) return integer_input(rule, index, rank);
  uint64_t result = integer_input(rule, index, 0);
  for (int other = 1; other < rule->size; other++)
    result = combine_integers(rule, result, integer_input(rule, index, other));
  return result;
}

/* Numbers are little-endian, and those under a byte are packed from its low bits. */
static uint64_t load(const uint8_t *values, size_t index, size_t bits) {
  if (bits < 8) return values[index * bits / 8] >> (index * bits % 8) & ((1U << bits) - 1);
  uint64_t number = 0;
  memcpy(&number, values + index * bits / 8, bits / 8);
  return number;
}

void values_generate(const bench_call *call, int rank, int size, uint8_t *values, size_t bytes) {
  value_rule rule = rule_for(call, size);
  size_t bits = (size_t)rule.bits;
  memset(values, 0, bytes);
  for (size_t i = 0; i < bytes * 8 / bits; i++) {
    uint64_t number = number_at(&rule, i, rank);
    if (bits < 8)
      values[i * bits / 8] |= (number & ((1U << bits) - 1)) << (i * bits % 8);
    else
      memcpy(values + i * bits / 8, &number, bits / 8);
  }
}

/* The manual's bound for int8 on up to 1,024 hosts, with the rounding of bfloat16. No sum here is
 * larger than `exact`. */
static double compression_error(const value_rule *rule) {
  return rule->format->exact / 32.0 / (rule->reduction == PLAIT_REDUCTION_AVG ? rule->size : 1);
}

size_t values_count_wrong(const bench_call *call, const uint8_t *actual, const uint8_t *expected,
                          size_t bytes) {
  if (memcmp(actual, expected, bytes) == 0) return 0;
  value_rule rule = rule_for(call, call->size);
  size_t bits = (size_t)rule.bits, wrong = 0;
  uint64_t tolerance = rule.reduction != PLAIT_REDUCTION_AVG ? 0 : bits < 32 ? 1 : 4;
  for (size_t i = 0; i < bytes * 8 / bits; i++) {
    uint64_t x = load(actual, i, bits), y = load(expected, i, bits);
    if (call->compression && rule.format)
      wrong += fabs(decode(rule.format, x) - decode(rule.format, y)) > compression_error(&rule);
    else
      wrong += PLAIT_MAX(x, y) - PLAIT_MIN(x, y) > tolerance;
  }
  return wrong;
}
