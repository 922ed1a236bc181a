/* Seeded values, and their reduction in the documented order, computed without plait. */
#ifndef PLAIT_TESTS_REFERENCE_H
#define PLAIT_TESTS_REFERENCE_H

#include <plait/plait.h>
#include <stdbool.h>

#define DTYPE(code, bits) ((DLDataType){code, bits, 1})
#define INT32 DTYPE(kDLInt, 32)
#define UINT8 DTYPE(kDLUInt, 8)
#define FLOAT32 DTYPE(kDLFloat, 32)

typedef enum { NUMBER_BOOL, NUMBER_INT, NUMBER_UINT, NUMBER_FLOAT, NUMBER_COMPLEX } number_kind;

typedef struct {
  const char *name;
  DLDataType dtype;
  number_kind kind;
  /* For floats narrower than float32. */
  int mantissa_bits;
  int bias;
  unsigned overflow; /* the bits of a magnitude that is too large */
  bool one_zero;
} known_dtype;

enum { KNOWN_DTYPES = 28, REDUCTIONS = 9 };
extern const known_dtype known_dtypes[KNOWN_DTYPES];
/* The built-in reductions, followed by "scramble". */
extern const char *const reduction_names[REDUCTIONS];

bool reduction_applies(const char *reduction, DLDataType dtype);

/* A user-defined reduction for any dtype; `user` points to the DLDataType. Any change in the order
 * or the grouping of its operands changes the result. */
int32_t scramble(void *x, const void *y, size_t n, void *user);

uint64_t test_random(uint64_t *state);
/* Returns a number in [0, limit). */
int64_t test_random_below(uint64_t *state, int64_t limit);

/* An endless sequence of elements that repeats with a prime period, so that a long tensor is cheap
 * to predict and a misplaced chunk still shows. Each lane takes whole bytes here. */
enum { PATTERN_PERIOD = 251 };
typedef struct {
  size_t element_bytes;
  uint8_t *bytes; /* from malloc */
} test_pattern;

/* What `rank` contributes. `reduction` may be NULL. */
test_pattern pattern_of_rank(DLDataType dtype, const char *reduction, uint64_t seed, int rank);
/* The reduction of all the ranks' patterns. `hosts` gives each rank's host number. */
test_pattern pattern_reduced(DLDataType dtype, const char *reduction, uint64_t seed, int size,
                             const int *hosts);
/* What a scan gives for the patterns of the first `count` ranks. */
test_pattern pattern_scanned(DLDataType dtype, const char *reduction, uint64_t seed, int count);

#endif
