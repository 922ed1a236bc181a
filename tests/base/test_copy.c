/* The library's own copies agree with memcpy, on every instruction set that can run here. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/copy.h"
#include "base/isa.h"
#include "tensor/random.h"

typedef void copy_fn(void *restrict, const void *restrict, size_t);

/* The limit on a process's copies can only fall, so this starts with the widest. */
static void on_every_set(void (*check)(copy_fn *), copy_fn *copy) {
  for (int isa = PLAIT_ISA_AVX512; isa >= PLAIT_ISA_SCALAR; isa--)
    if (plait_isa_choose((plait_isa)isa) == (plait_isa)isa) check(copy);
}

static void check_short_copies(copy_fn *copy) {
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
      copy(to + at, source, bytes);
      if (memcmp(to, wanted, SIZE) != 0)
        cr_assert_fail("%zu bytes at %zu on %s", bytes, at, plait_isa_name(plait_isa_for_copies()));
    }
  }
}

static void check_long_copies(copy_fn *copy) {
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
    if (memcmp(to, wanted, SIZE) != 0)
      cr_assert_fail("%zu bytes at %zu on %s", bytes, at, plait_isa_name(plait_isa_for_copies()));
  }
}

Test(copy, a_short_one_equals_memcpy_at_every_length_and_alignment) {
  on_every_set(check_short_copies, plait_copy);
}

Test(copy, a_long_one_equals_memcpy) { on_every_set(check_long_copies, plait_copy); }

Test(copy, a_streaming_one_equals_memcpy) { on_every_set(check_long_copies, plait_copy_streaming); }
