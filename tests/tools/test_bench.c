/* plait-bench: that it checks what it times, and how it reads its flags. */
#include "shell.h"

#define BRIEFLY " -n 1 -w 1 "
#define ALL_RIGHT "Wrong values: 0 OK\n$"

Test(bench, every_collective_is_right_in_both_places) {
  EXPECT_SHELL("plait-run -n 3 plait-bench -C all -p all -r 1 -s 0,8,40004 --meet file" BRIEFLY, 0,
               "# alltoallv\n", "# pingpong\n", ALL_RIGHT);
  EXPECT_SHELL("plait-run -n 3 plait-bench -C all -p all -d int4 --gap 48 -s 20K" BRIEFLY, 0,
               ALL_RIGHT);
}

Test(bench, every_collective_is_right_in_shared_tensors) {
  EXPECT_SHELL("plait-run -n 3 plait-bench -C all -p all --shared -s 0,300K" BRIEFLY, 0, ALL_RIGHT);
}

Test(bench, every_dtype_and_reduction_is_right) {
  EXPECT_SHELL("plait-run -n 3 plait-bench -C allreduce,kernel -d all -o all -s 400" BRIEFLY, 0,
               "float4_e2m1fn +avg", "complex128 +prod", "int2 +min", ALL_RIGHT);
}

/* It is the root, so its broadcast and its block of an in-place scatter are right untouched. */
Test(bench, notices_a_library_that_does_nothing) {
  EXPECT_SHELL(
      "idle-bench -C all -p all -d all -o all -s 1K -n 1 -w 0 >table; status=$?; tail -n 1 table;"
      "awk '/^# [a-z_]+$/ { name = $2 } $NF == 0 { print name }' table | uniq; exit $status",
      1, "^[^\n]*FAILED\nbroadcast\nbarrier\nscatter\nmemcpy\nrewrite\n$");
}

Test(bench, prints_the_columns_of_nccl_tests) {
  EXPECT_SHELL("plait-run -n 2 plait-bench -C All-Gather -d HALF -b 1k -e '4 KiB' -f 2" BRIEFLY, 0,
               "size +count +type +redop +root +place +time +algbw +busbw +#wrong\n",
               "\n +1024 +256 +float16 +none +-1 +in( +[0-9.]+){3} +0\n +2048 [^\n]*\n +4096 ");
}

Test(bench, writes_json_in_which_text_stays_text) {
  EXPECT_SHELL("idle-bench -s 1K -n 7 -c 0 -J -", 0,
               "^\\{\"library\": \"a \\\\u0022quoted\\\\u0022\\\\u000a\\\\u005cname\"",
               "\"bytes\": 1024, \"count\": 256, \"rounds\": 7, ", "\"wrong\": null", "]}\n$");
}

Test(bench, explains_wrong_flags) {
  EXPECT_SHELL("plait-bench -b 12Q", 2, "-b takes a size.*\"12Q\"");
  EXPECT_SHELL("plait-bench -s 1K,,2K", 2, "-s takes a size");
  EXPECT_SHELL("plait-bench -b 2M -e 1M", 2, "-b 2M is more than -e 1M");
  EXPECT_SHELL("plait-bench -f 1", 2, "-f takes a number");
  EXPECT_SHELL("plait-bench -i 1", 2, "over 4096 sizes");
  EXPECT_SHELL("plait-bench -d float33", 2, "\"float33\" is unknown.*bfloat16");
  EXPECT_SHELL("plait-bench -o band", 2, "nothing to measure");
  EXPECT_SHELL("plait-bench -r 1", 2, "-r 1 is no rank");
  EXPECT_SHELL("plait-bench -J absent/file", 1, "cannot write absent/file");
  EXPECT_SHELL("echo mine >file; plait-bench --meet file; cat file", 0, "a new file.*\nmine\n$");
}
