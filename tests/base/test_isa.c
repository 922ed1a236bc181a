/* PLAIT_ISA limits the copies of the whole process. Each test runs in a process of its own, and so
 * starts with no limit. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/copy.h"
#include "base/isa.h"
#include "support/ranks.h"

static const size_t vector_bytes[] = {
    [PLAIT_ISA_SCALAR] = 16, [PLAIT_ISA_NEON] = 16, [PLAIT_ISA_AVX2] = 32, [PLAIT_ISA_AVX512] = 64};

static void start_clean(void) { clearenv(); }

TestSuite(isa, .init = start_clean, .timeout = 120);

static void need_avx2(void) {
  if (plait_isa_widest(PLAIT_ISA_AUTO) < PLAIT_ISA_AVX2)
    cr_skip_test("this processor has only one width of copy, so a limit changes nothing");
}

/* Makes and destroys a communicator of one rank. `isa` may be NULL. */
static void use_communicator(const char *isa) {
  plait_config config;
  plait_config_init(&config);
  config.rank = 0;
  config.size = 1;
  config.isa = isa;
  plait_comm *comm;
  CHECK_OK(plait_comm_create(&config, &comm));
  CHECK_OK(plait_comm_destroy(comm));
}

Test(isa, without_a_limit_copies_use_the_widest_vectors) {
  use_communicator(NULL);
  cr_assert_eq(plait_copy_vector_bytes(), vector_bytes[plait_isa_widest(PLAIT_ISA_AUTO)]);
}

Test(isa, the_variable_limits_the_copies) {
  need_avx2();
  setenv("PLAIT_ISA", "avx2", 1);
  use_communicator(NULL);
  cr_assert_eq(plait_copy_vector_bytes(), 32);
  setenv("PLAIT_ISA", "scalar", 1);
  use_communicator(NULL);
  cr_assert_eq(plait_copy_vector_bytes(), 16);
}

Test(isa, a_later_communicator_gets_wider_kernels_but_not_wider_copies) {
  need_avx2();
  use_communicator("scalar");
  use_communicator("auto");
  cr_assert_eq(plait_isa_choose(PLAIT_ISA_AVX2), PLAIT_ISA_AVX2);
  cr_assert_eq(plait_copy_vector_bytes(), 16);
}

Test(isa, a_reduction_without_a_communicator_limits_the_copies_too) {
  need_avx2();
  setenv("PLAIT_ISA", "scalar", 1);
  float x = 1, y = 2;
  CHECK_OK(
      plait_reduction_call(plait_reduction_find("sum"), (DLDataType){kDLFloat, 32, 1}, &x, &y, 1));
  cr_assert_eq(plait_copy_vector_bytes(), 16);
}
