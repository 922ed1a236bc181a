/* The library's own copies agree with memcpy. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/copy.h"
#include "random.h"

Test(copy, a_short_one_equals_memcpy_at_every_length_and_alignment) {
  enum { SIZE = 1024 };
  static uint8_t from[SIZE], to[SIZE], wanted[SIZE];
  uint64_t seed = 3;
  random_fill(&seed, from, SIZE);
  for (size_t bytes = 0; bytes < 700; bytes++) {
    for (size_t at = 64; at < 128; at++) {
      const uint8_t *source = from + random_below(&seed, 64);
      memset(to, 0, SIZE);
      memset(wanted, 0, SIZE);
      memcpy(wanted + at, source, bytes);
      plait_copy(to + at, source, bytes);
      if (memcmp(to, wanted, SIZE) != 0) cr_assert_fail("%zu bytes at %zu", bytes, at);
    }
  }
}

static void check_long_copies(void (*copy)(void *restrict, const void *restrict, size_t)) {
  enum { SIZE = 70000 };
  static uint8_t from[SIZE], to[SIZE], wanted[SIZE];
  uint64_t seed = 4;
  random_fill(&seed, from, SIZE);
  for (size_t bytes = 32700; bytes < SIZE - 128; bytes += 1 + random_below(&seed, 40)) {
    const uint8_t *source = from + random_below(&seed, 64);
    size_t at = random_below(&seed, 128);
    memset(to, 0, SIZE);
    memset(wanted, 0, SIZE);
    memcpy(wanted + at, source, bytes);
    copy(to + at, source, bytes);
    if (memcmp(to, wanted, SIZE) != 0) cr_assert_fail("%zu bytes at %zu", bytes, at);
  }
}

Test(copy, a_long_one_equals_memcpy) { check_long_copies(plait_copy); }
Test(copy, a_streaming_one_equals_memcpy) { check_long_copies(plait_copy_streaming); }
