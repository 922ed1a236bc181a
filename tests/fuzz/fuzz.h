/* What the libFuzzer targets share: the input as a cursor, and a check that ends the run. */
#ifndef PLAIT_TESTS_FUZZ_H
#define PLAIT_TESTS_FUZZ_H

#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition) \
  ((condition)             \
       ? (void)0           \
       : ((void)fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), abort()))

typedef struct {
  const uint8_t *bytes;
  size_t size;
} fuzz_input;

/* Past the end of the input come zeros. */
static inline void take_bytes(fuzz_input *input, void *target, size_t size) {
  size_t taken = PLAIT_MIN(size, input->size);
  if (size) memset(target, 0, size);
  if (taken == 0) return;
  memcpy(target, input->bytes, taken);
  input->bytes += taken;
  input->size -= taken;
}

static inline uint8_t take_byte(fuzz_input *input) {
  uint8_t byte;
  take_bytes(input, &byte, 1);
  return byte;
}

static inline uint32_t take_number(fuzz_input *input) {
  uint32_t number;
  take_bytes(input, &number, sizeof number);
  return number;
}

/* Of just that size, so that the sanitizer sees a step past its end. */
static inline void *exact_block(size_t size) {
  void *block = malloc(PLAIT_MAX(size, 1));
  REQUIRE(block);
  return block;
}

/* Has the sanitizer check that all of it may be read. */
static inline void touch(const void *bytes, size_t size) {
  REQUIRE(!__asan_region_is_poisoned((void *)bytes, size));
}

/* The rest, with a zero byte behind it. The caller frees it. */
static inline char *take_text(fuzz_input *input) {
  char *text = exact_block(input->size + 1);
  take_bytes(input, text, input->size + 1);
  return text;
}

#endif
