/* The short examples. The training runs are in tests/suites/examples.sh. */
#include "shell.h"

Test(examples, the_first_program_sums) {
  EXPECT_SHELL("plait-run -n 3 first | sort", 0,
               "^rank 0 has 3 3 1.5\nrank 1 has 3 3 1.5\nrank 2 has 3 3 1.5\n$");
  EXPECT_SHELL("first", 0, "^rank 0 has 1 0 0.5\n$");
}

Test(examples, argmax_finds_the_best_rank_and_the_lowest_of_equals) {
  EXPECT_SHELL("plait-run -n 4 argmax | cut -d ' ' -f 4,7", 0, "^0 0\n4 3\n6 2\n6 1\n5 2\n$");
}

Test(examples, training_explains_missing_or_damaged_data) {
  EXPECT_SHELL("train 1 .", 1, "cannot open ./train-images", "dataset-fashion-mnist");
  EXPECT_SHELL("echo rubbish >train-images-idx3-ubyte.gz; train 1 .", 1, "is damaged");
  EXPECT_SHELL("train many", 1, "EPOCHS");
}
