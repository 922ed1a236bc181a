/* Plain arithmetic on one value at a time, for every dtype. */
#include "support/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "support/ranks.h"

#define PLAIN(name_, code, bits, kind_) \
  { .name = (name_), .dtype = {code, bits, 1}, .kind = NUMBER_##kind_ }
#define NARROW(name, code, bits, ...) \
  { name, {code, bits, 1}, NUMBER_FLOAT, __VA_ARGS__ }

const known_dtype known_dtypes[KNOWN_DTYPES] = {
    PLAIN("bool", 6, 8, BOOL),
    PLAIN("int2", 0, 2, INT),
    PLAIN("int4", 0, 4, INT),
    PLAIN("int8", 0, 8, INT),
    PLAIN("int16", 0, 16, INT),
    PLAIN("int32", 0, 32, INT),
    PLAIN("int64", 0, 64, INT),
    PLAIN("uint2", 1, 2, UINT),
    PLAIN("uint4", 1, 4, UINT),
    PLAIN("uint8", 1, 8, UINT),
    PLAIN("uint16", 1, 16, UINT),
    PLAIN("uint32", 1, 32, UINT),
    PLAIN("uint64", 1, 64, UINT),
    PLAIN("float32", 2, 32, FLOAT),
    PLAIN("float64", 2, 64, FLOAT),
    PLAIN("complex64", 5, 64, COMPLEX),
    PLAIN("complex128", 5, 128, COMPLEX),
    NARROW("float16", 2, 16, 10, 15, 0x7c00, false),
    NARROW("bfloat16", 4, 16, 7, 127, 0x7f80, false),
    NARROW("float8_e3m4", 7, 8, 4, 3, 0x70, false),
    NARROW("float8_e4m3", 8, 8, 3, 7, 0x78, false),
    NARROW("float8_e4m3b11fnuz", 9, 8, 3, 11, 0x80, true),
    NARROW("float8_e4m3fn", 10, 8, 3, 7, 0x7f, false),
    NARROW("float8_e4m3fnuz", 11, 8, 3, 8, 0x80, true),
    NARROW("float8_e5m2", 12, 8, 2, 15, 0x7c, false),
    NARROW("float8_e5m2fnuz", 13, 8, 2, 16, 0x80, true),
    NARROW("float8_e8m0fnu", 14, 8, 0, 127, 0xff, true),
    NARROW("float4_e2m1fn", 17, 4, 1, 1, 7, false),
};

typedef enum { SUM, PROD, MIN, MAX, AVG, BAND, BOR, BXOR, SCRAMBLE } operation;
const char *const reduction_names[REDUCTIONS] = {"sum",  "prod", "min",  "max",     "avg",
                                                 "band", "bor",  "bxor", "scramble"};

/* Data that is moved and not reduced gets arbitrary bits, as for a user-defined reduction. */
static operation find_operation(const char *reduction) {
  operation found = SUM;
  while (found < SCRAMBLE && !(reduction && strcmp(reduction, reduction_names[found]) == 0))
    found++;
  return found;
}

static const known_dtype *find_dtype(DLDataType dtype) {
  for (const known_dtype *type = known_dtypes; type < known_dtypes + KNOWN_DTYPES; type++)
    if (type->dtype.code == dtype.code && type->dtype.bits == dtype.bits) return type;
  return NULL;
}

bool reduction_applies(const char *reduction, DLDataType dtype) {
  operation op = find_operation(reduction);
  const known_dtype *type = find_dtype(dtype);
  if (op == SCRAMBLE || !type) return op == SCRAMBLE;
  if (op >= BAND) return type->kind < NUMBER_FLOAT;
  if (op == AVG) return type->kind >= NUMBER_FLOAT;
  return op <= PROD || type->kind != NUMBER_COMPLEX;
}

uint64_t test_random(uint64_t *state) { return plait_hash(plait_hash(++*state, 1), 2); }

int64_t test_random_below(uint64_t *state, int64_t limit) {
  return (int64_t)(test_random(state) % (uint64_t)limit);
}

static uint8_t scramble_bits(unsigned x, unsigned y) {
  return (uint8_t)(((x * 167) ^ (x >> 1)) + y + 1);
}

int32_t scramble(void *x, const void *y, size_t n, void *user) {
  const DLDataType *dtype = user;
  uint8_t *left = x;
  const uint8_t *right = y;
  size_t bits = n * dtype->lanes * dtype->bits;
  unsigned lane_bytes = dtype->bits / 8, alignment = lane_bytes & -lane_bytes;
  CHECK(!alignment || ((uintptr_t)x | (uintptr_t)y) % alignment == 0);
  CHECK(left + (bits + 7) / 8 <= right || right + (bits + 7) / 8 <= left);
  if (lane_bytes) {
    for (size_t i = 0; i < bits / 8; i++) left[i] = scramble_bits(left[i], right[i]);
    return 0;
  }
  unsigned mask = (1U << dtype->bits) - 1;
  for (size_t bit = 0; bit < bits; bit += dtype->bits) {
    size_t i = bit / 8, shift = bit % 8;
    unsigned result = scramble_bits(left[i] >> shift & mask, right[i] >> shift & mask) & mask;
    left[i] = (left[i] & ~(mask << shift)) | result << shift;
  }
  return 0;
}

/* One lane. A double holds any float32, and rounding a double's sum, product or quotient of two of
 * them gives what float32 arithmetic does. */
typedef struct {
  int64_t integer;
  double real, imaginary;
} number;

static bool is_wide(const known_dtype *type) {
  return type->dtype.bits == (type->kind == NUMBER_COMPLEX ? 128 : 64);
}

static double accumulated(const known_dtype *type, double value) {
  /* GCC 12's vectoriser drops the rounding of a pair of doubles to float and back. */
  volatile float rounded = (float)value;
  return is_wide(type) ? value : rounded;
}

static double decode_narrow(const known_dtype *type, uint64_t bits) {
  if (type->mantissa_bits == 0) return ldexp(1, (int)bits - type->bias);
  unsigned sign = 1U << (type->dtype.bits - 1), unit = 1U << type->mantissa_bits;
  unsigned magnitude = bits & (sign - 1), exponent = magnitude / unit;
  /* A product of many ranks' values may overflow to this. */
  if (type->one_zero && bits == sign) return NAN;
  if (magnitude == type->overflow && magnitude != sign - 1)
    return bits & sign ? -INFINITY : INFINITY;
  double value = ldexp(magnitude % unit + (exponent ? unit : 0),
                       (int)PLAIT_MAX(exponent, 1) - type->bias - type->mantissa_bits);
  return bits & sign ? -value : value;
}

static uint64_t encode_narrow(const known_dtype *type, double value) {
  int exponent = PLAIT_MAX(ilogb(value), 1 - type->bias);
  double steps = nearbyint(ldexp(fabs(value), type->mantissa_bits - exponent));
  uint64_t magnitude =
      fmin(ldexp((double)exponent + type->bias - 1, type->mantissa_bits) + steps, type->overflow);
  bool negative = signbit(value) && (magnitude || !type->one_zero);
  return magnitude | (uint64_t)negative << (type->dtype.bits - 1);
}

typedef union {
  uint64_t bits;
  float singles[2];
  double doubles[2];
} lane;

static number load(const known_dtype *type, const uint8_t *bytes) {
  lane from = {.doubles = {0, 0}};
  memcpy(&from, bytes, (type->dtype.bits + 7) / 8);
  if (type->bias) return (number){.real = decode_narrow(type, from.bits)};
  if (type->kind >= NUMBER_FLOAT)
    return is_wide(type) ? (number){0, from.doubles[0], from.doubles[1]}
                         : (number){0, from.singles[0], from.singles[1]};
  int spare = type->kind == NUMBER_INT ? 64 - type->dtype.bits : 0;
  return (number){.integer = (int64_t)(from.bits << spare) >> spare};
}

static void store(const known_dtype *type, uint8_t *bytes, number value) {
  lane to = {.doubles = {value.real, value.imaginary}};
  if (type->bias)
    to.bits = encode_narrow(type, value.real);
  else if (type->kind < NUMBER_FLOAT)
    to.bits = (uint64_t)value.integer & UINT64_MAX >> (64 - type->dtype.bits);
  else if (!is_wide(type))
    to = (lane){.singles = {(float)value.real, (float)value.imaginary}};
  memcpy(bytes, &to, (type->dtype.bits + 7) / 8);
}

static int64_t combine_integers(number_kind kind, operation op, uint64_t x, uint64_t y) {
  if (kind == NUMBER_BOOL && op == SUM) op = BOR;
  bool less = kind == NUMBER_INT ? (int64_t)x < (int64_t)y : x < y;
  const uint64_t results[] = {
      [SUM] = x + y,  [PROD] = x * y, [MIN] = less ? x : y, [MAX] = less ? y : x,
      [BAND] = x & y, [BOR] = x | y,  [BXOR] = x ^ y};
  return (int64_t)results[op];
}

static number combine(const known_dtype *type, operation op, number x, number y) {
  if (op == SCRAMBLE) {
    unsigned mask = (1U << type->dtype.bits) - 1;
    return (number){.integer = scramble_bits(x.integer, y.integer) & mask};
  }
  if (type->kind < NUMBER_FLOAT)
    return (number){.integer = combine_integers(type->kind, op, x.integer, y.integer)};
  bool less = x.real < y.real || (x.real == y.real && signbit(x.real));
  if (op == MIN || op == MAX) return less == (op == MIN) ? x : y;
  if (op != PROD)
    return (number){0, accumulated(type, x.real + y.real),
                    accumulated(type, x.imaginary + y.imaginary)};
  double real = accumulated(type, x.real * y.real);
  if (type->kind == NUMBER_FLOAT) return (number){.real = real};
  return (number){0, accumulated(type, real - accumulated(type, x.imaginary * y.imaginary)),
                  accumulated(type, accumulated(type, x.real * y.imaginary) +
                                        accumulated(type, x.imaginary * y.real))};
}

/* Reduces 2^m + r values in the documented order: the first 2r in pairs, and then the 2^m that
 * remain as a perfect binary tree. It overwrites the values. */
static number combine_all(const known_dtype *type, operation op, number *values, int count) {
  while (count > 1) {
    int left = 1;
    while (left * 2 < count) left *= 2;
    int pairs = count - left;
    for (int i = 0; i < left; i++)
      values[i] =
          i < pairs ? combine(type, op, values[2 * i], values[2 * i + 1]) : values[i + pairs];
    count = left;
  }
  return values[0];
}

static number divide(const known_dtype *type, number value, int ranks) {
  return (number){0, accumulated(type, value.real / ranks),
                  accumulated(type, value.imaginary / ranks)};
}

static number reduce(const known_dtype *type, operation op, const number *values, int size,
                     const int *hosts) {
  number of_hosts[TEST_MOST_RANKS] = {0}, of_host[TEST_MOST_RANKS];
  bool taken[TEST_MOST_RANKS] = {0};
  int host_count = 0;
  for (int first = 0; first < size; first++) {
    if (taken[first]) continue;
    int count = 0;
    for (int rank = first; rank < size && (op != SCRAMBLE || hosts[rank] == hosts[first]); rank++) {
      if (hosts[rank] != hosts[first]) continue;
      taken[rank] = true;
      of_host[count++] = values[rank];
    }
    number result = combine_all(type, op, of_host, count);
    if (type->bias && !is_wide(type)) {
      int weight = op == AVG ? count : 1;
      result.real = decode_narrow(type, encode_narrow(type, divide(type, result, weight).real));
      result.real = accumulated(type, result.real * weight);
    }
    of_hosts[host_count++] = result;
  }
  number result = combine_all(type, op, of_hosts, host_count);
  return op == AVG ? divide(type, result, size) : result;
}

/* Takes the longest run whose length is a power of two, again and again, and combines the runs from
 * left to right. It overwrites the values. */
static number scan(const known_dtype *type, operation op, number *values, int count) {
  number result = {0};
  for (int first = 0, run = 1 << 16; first < count; first += run) {
    while (first + run > count) run /= 2;
    number of_run = combine_all(type, op, values + first, run);
    result = first ? combine(type, op, result, of_run) : of_run;
  }
  return result;
}

/* Sums get many magnitudes, so that their order shows. Products stay near 1. */
static double random_real(const known_dtype *type, operation op, uint64_t *state) {
  double value = 0.5 + ldexp((double)(test_random(state) >> 11), -53);
  if (op != PROD) value = ldexp(value, -(int)test_random_below(state, type->dtype.bits / 2));
  bool has_sign = !type->bias || type->mantissa_bits;
  return has_sign && test_random_below(state, 2) ? -value : value;
}

/* To "scramble", a lane is a row of unsigned integers of a byte or less. */
static known_dtype working_type(DLDataType dtype, operation op) {
  if (op != SCRAMBLE) return *find_dtype(dtype);
  return (known_dtype)PLAIN("bits", 1, PLAIT_MIN(dtype.bits, 8), UINT);
}

static test_pattern pattern_create(DLDataType dtype) {
  size_t element_bytes = (size_t)(dtype.bits + 7) / 8 * dtype.lanes;
  test_pattern pattern = {element_bytes, malloc(element_bytes * PATTERN_PERIOD)};
  CHECK(pattern.bytes);
  return pattern;
}

test_pattern pattern_of_rank(DLDataType dtype, const char *reduction, uint64_t seed, int rank) {
  operation op = find_operation(reduction);
  known_dtype type = working_type(dtype, op);
  test_pattern pattern = pattern_create(dtype);
  uint64_t state = plait_hash(test_random(&seed), rank);
  size_t step = (type.dtype.bits + 7) / 8;
  for (size_t at = 0; at < pattern.element_bytes * PATTERN_PERIOD; at += step) {
    number value = {.integer = (int64_t)test_random(&state)};
    if (type.kind == NUMBER_BOOL) value.integer &= 1;
    if (type.kind >= NUMBER_FLOAT) value.real = random_real(&type, op, &state);
    if (type.kind == NUMBER_COMPLEX) value.imaginary = random_real(&type, op, &state);
    store(&type, pattern.bytes + at, value);
  }
  return pattern;
}

/* Without `hosts` it is a scan. */
static test_pattern pattern_combined(DLDataType dtype, const char *reduction, uint64_t seed,
                                     int size, const int *hosts) {
  operation op = find_operation(reduction);
  known_dtype type = working_type(dtype, op);
  test_pattern result = pattern_create(dtype), inputs[TEST_MOST_RANKS];
  for (int rank = 0; rank < size; rank++)
    inputs[rank] = pattern_of_rank(dtype, reduction, seed, rank);
  size_t step = (type.dtype.bits + 7) / 8;
  for (size_t at = 0; at < result.element_bytes * PATTERN_PERIOD; at += step) {
    number values[TEST_MOST_RANKS];
    for (int rank = 0; rank < size; rank++) values[rank] = load(&type, inputs[rank].bytes + at);
    store(&type, result.bytes + at,
          hosts ? reduce(&type, op, values, size, hosts) : scan(&type, op, values, size));
  }
  for (int rank = 0; rank < size; rank++) free(inputs[rank].bytes);
  return result;
}

test_pattern pattern_reduced(DLDataType dtype, const char *reduction, uint64_t seed, int size,
                             const int *hosts) {
  return pattern_combined(dtype, reduction, seed, size, hosts);
}

test_pattern pattern_scanned(DLDataType dtype, const char *reduction, uint64_t seed, int count) {
  return pattern_combined(dtype, reduction, seed, count, NULL);
}
