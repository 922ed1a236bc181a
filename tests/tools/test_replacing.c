/* plait-run --replacements. The ranks are shell scripts, which no job ever admits: the suite
 * `examples` has replacements that join. */
#include "shell.h"

Test(replacing, a_replacement_has_the_same_rank_and_is_told_to_join) {
  EXPECT_SHELL(
      "PLAIT_JOIN=1 plait-run -n 2 --tag --replacements 3 sh -c '"
      "echo ${PLAIT_JOIN-creates}; [ $RANK = 1 ] && exit 7; exec sleep 50'",
      7, "\\[1] creates\n", "(\\[1] 1\n.*){3}", "exited with status 7; starting replacement 3 of 3",
      "exited with status 7; ending the others");
}

Test(replacing, a_replacement_that_nobody_admits_is_ended_and_the_failure_counts) {
  EXPECT_SHELL(
      "plait-run -n 2 --replacements 5 sh -c '"
      "[ $PLAIT_JOIN ] && touch waits && exec sleep 50; [ $RANK = 1 ] && kill -KILL $$;"
      "until [ -e waits ]; do sleep 0.01; done'",
      137, "starting replacement 1 of 5", "no rank is left to admit");
}

Test(replacing, the_last_rank_is_not_replaced) {
  EXPECT_SHELL("plait-run -n 1 --replacements 5 sh -c 'echo runs; exit 3'", 3,
               "^runs\nplait-run: rank 0 [^\n]* status 3\n$");
}

Test(replacing, takes_only_a_number) {
  EXPECT_SHELL("plait-run -n 1 --replacements ' 0 ' true", 0, "^$");
  EXPECT_SHELL("plait-run -n 1 --replacements many true", 2, "takes a number from 0 to .*\"many\"");
}
