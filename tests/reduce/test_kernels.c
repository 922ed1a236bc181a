/* Every instruction set that can run here gives the scalar kernels' bits. */
#include <criterion/criterion.h>
#include <string.h>

#include "reduce/reducers.h"

TestSuite(kernels, .timeout = 120);

static void on_every_set(bool (*holds)(const instruction_set *)) {
  cr_assert_str_eq(instruction_sets()->name, "scalar");
  for (const instruction_set *set = instruction_sets(); set->name; set++)
    cr_expect(holds(set), "on %s", set->name);
}

/* Each instruction set has a test of its own, so that the report says which ones really ran. */
static void expect_scalar_bits(plait_isa isa) {
  if (plait_isa_widest(isa) != isa) cr_skip_test("this processor lacks %s", plait_isa_name(isa));
  instruction_set set = {plait_isa_name(isa), plait_kernels_by_isa[isa]};
  cr_expect(agrees_with_scalar_at_any_length_and_position(&set));
}

Test(kernels, scalar_gives_the_same_bits_at_any_length_and_position) {
  expect_scalar_bits(PLAIT_ISA_SCALAR);
}
Test(kernels, neon_gives_the_scalar_bits) { expect_scalar_bits(PLAIT_ISA_NEON); }
Test(kernels, avx2_gives_the_scalar_bits) { expect_scalar_bits(PLAIT_ISA_AVX2); }

Test(kernels, avx512_gives_the_scalar_bits) {
  expect_scalar_bits(PLAIT_ISA_AVX512);
  cr_expect_eq(plait_kernels_by_isa[PLAIT_ISA_AVX512]->vector_bytes, 64);
}

Test(kernels, emulated_avx512_gives_the_scalar_bits) {
  const instruction_set *set = instruction_sets();
  while (set->name && strcmp(set->name, "avx512-emulated") != 0) set++;
  if (!set->name) cr_skip_test("the emulation is for processors that have AVX2 but not AVX-512");
  cr_expect(agrees_with_scalar_at_any_length_and_position(set));
}

Test(kernels, give_the_same_bits_in_two_levels_as_in_one) {
  on_every_set(gives_the_same_bits_in_two_levels);
}

Test(kernels, ignore_and_keep_the_callers_float_mode) {
  on_every_set(ignores_and_keeps_the_float_mode);
}

Test(kernels, are_never_wider_than_the_limit) {
  for (plait_isa limit = PLAIT_ISA_SCALAR; limit <= PLAIT_ISA_AUTO; limit++) {
    cr_expect_leq(plait_isa_choose(limit), limit);
    cr_expect_not_null(plait_kernels_by_isa[plait_isa_choose(limit)]);
  }
}
