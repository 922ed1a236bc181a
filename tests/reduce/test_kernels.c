/* Every instruction set that can run here gives the scalar kernels' bits. */
#include <criterion/criterion.h>

#include "reduce/folding.h"

TestSuite(kernels, .timeout = 120);

static void on_every_set(bool (*holds)(const instruction_set *)) {
  cr_assert_str_eq(instruction_sets()->name, "scalar");
  for (const instruction_set *set = instruction_sets(); set->name; set++)
    cr_expect(holds(set), "on %s", set->name);
}

Test(kernels, agree_with_scalar_at_any_length_and_position) {
  on_every_set(agrees_with_scalar_at_any_length_and_position);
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
