/* plait-info --shape. Its other use is tested under each launcher. */
#include "tools/shell.h"

TestSuite(info, .timeout = 120);

Test(info, prints_the_algorithms_for_a_shape) {
  EXPECT_SHELL("plait-info --shape 24x8", 0, "ranks: 192, hosts: 24",
               "allreduce +up to [0-9]+ K?i?B +[0-9]+ KiB +recursive doubling",
               "longer +128 KiB +multi-tree\n", "alltoall +up to [^\n]*hierarchical alltoall \\*");
  EXPECT_SHELL("plait-info --shape=96", 0, "ranks: 96, hosts: 1", "longer [^\n]*arena, two-shot",
               "other blocks [^\n]*pairwise");
  EXPECT_SHELL("PLAIT_TRANSPORT=tcp plait-info --shape 96 | grep -c arena", 1, "^0");
}

Test(info, reads_a_shape_as_people_write_it) {
  EXPECT_SHELL("plait-info --shape ' 16 + 2 X 4+3×2 + 2*1\r'", 0, "ranks: 32, hosts: 8");
}

Test(info, refuses_what_is_no_shape) {
  EXPECT_SHELL(
      "for s in '' 0 4x 4x0 x4 2x2x2 3+ -1 1.5 four; do plait-info --shape \"$s\"; done "
      "2>&1 | grep -c 'is no shape: write 24x8'",
      0, "^10");
  EXPECT_SHELL("plait-info --shape 99999999999999999999x8", 2, "more than 65536 ranks");
  EXPECT_SHELL("plait-info --shape", 2, "usage");
}
