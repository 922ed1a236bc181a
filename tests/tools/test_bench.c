/* plait-bench and paired-bench: that they check what they time, and how they read their flags. */
#include "shell.h"

#define BRIEFLY " -n 1 -w 1 "
#define ALL_RIGHT "Wrong values: 0 OK\n$"
#define BUILD "$(dirname \"$(command -v plait-run)\")"

Test(bench, every_collective_is_right_in_both_places) {
  EXPECT_SHELL("plait-run -n 3 plait-bench -C all -p all -r 1 -s 0,8,40004 --meet file" BRIEFLY, 0,
               "# alltoallv\n", "# pingpong\n", "# exchange\n", ALL_RIGHT);
  EXPECT_SHELL("plait-run -n 3 plait-bench -C all -p all -d int4 --gap 48 -s 20K" BRIEFLY, 0,
               ALL_RIGHT);
}

Test(bench, every_collective_is_right_in_shared_tensors) {
  EXPECT_SHELL("plait-run -n 3 plait-bench -C all -p all --shared -s 0,300K" BRIEFLY, 0, ALL_RIGHT);
}

#define ON_A_HOST_EACH "plait-run -n 3 sh -c 'PLAIT_HOST=$RANK exec \"$@\"' sh "

Test(bench, compressed_calls_are_within_their_bound) {
  EXPECT_SHELL(ON_A_HOST_EACH "plait-bench --compress INT8 -C all -d all -o all -s 40K" BRIEFLY, 0,
               "# allreduce\n", "# reduce_scatter\n", "bfloat16 +avg", ALL_RIGHT);
  EXPECT_SHELL("plait-bench --compress bfloat16 -s 8 -J -" BRIEFLY, 0,
               "\"compression\": \"bfloat16\"");
  EXPECT_SHELL("plait-bench --compress int4", 2, "\"int4\"; the names are");
  EXPECT_SHELL("plait-bench --compress int8 -o max", 2, "nothing to measure");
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

Test(bench, names_the_processor) {
  EXPECT_SHELL(
      "name=$(sed -n 's/^model name\\s*: //p' /proc/cpuinfo | head -n 1); name=${name:-$(uname "
      "-m)};"
      "plait-bench -s 8 -J json" BRIEFLY
      "| grep -cxF \"# Processor of rank 0: $name\";"
      "grep -cF \"\\\"processor\\\": \\\"$name\\\"\" json",
      0, "^1\n1\n$");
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

Test(bench, paired_series_each_get_a_time_for_every_turn) {
  EXPECT_SHELL("plait-run -n 3 paired-bench 3 plait -C exchange -s 8,40K --meet file" BRIEFLY
               "+ \"" BUILD "/libplait.so\" -C exchange" BRIEFLY "+ plait -d int8 --shared" BRIEFLY,
               0,
               "^\\[(\n [^\n]*\"bytes\": 8, [^\n]*){3}(\n [^\n]*\"bytes\": 40960, [^\n]*){3}\n]\n$",
               "\"rounds\": 1, \"turns_us\": \\[[0-9.]+, [0-9.]+, [0-9.]+]");
}

/* The two series use the same output, in which the first leaves a right result each time. */
Test(bench, notices_which_paired_build_does_nothing) {
  EXPECT_SHELL(
      "plait-run -n 2 paired-bench 1 plait -C allgather -p out -s 1K --meet file -J json" BRIEFLY
      "+ \"" BUILD "/libidle-allgather.so\" -C allgather -p out" BRIEFLY
      "2>errors; status=$?; grep series errors; exit $status",
      1, "^[^\n]*series 2 gave [0-9]+ wrong values at 1024 bytes\n$");
}

Test(bench, paired_explains_wrong_arguments) {
  EXPECT_SHELL("paired-bench 0 plait --meet file", 2, "TURNS takes a number");
  EXPECT_SHELL("paired-bench 1 plait", 2, "--meet is required");
  EXPECT_SHELL("paired-bench 1 plait --meet file +", 2, "a series has no library");
  EXPECT_SHELL("paired-bench 1 nccl", 2, "\"nccl\" is not a library");
  EXPECT_SHELL("paired-bench 1 ./absent.so", 1, "absent.so");
  EXPECT_SHELL("paired-bench 1 plait -d all", 2, "one collective, dtype");
  EXPECT_SHELL("paired-bench 1 plait -o band", 2, "band of float32 is not defined");
}
