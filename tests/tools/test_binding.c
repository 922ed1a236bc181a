/* plait-run --bind, on this machine and on machines that are described to hwloc. */
#include <stdio.h>
#include <unistd.h>

#include "shell.h"

/* With HWLOC_THISSYSTEM=0, hwloc neither reads nor sets the affinity. */
static void expect_binding(const char *machine, int ranks, const char *processors) {
  char script[2048], pattern[512];
  snprintf(script, sizeof script,
           "%s HWLOC_THISSYSTEM=0 plait-run -n %d --show-binding true 2>&1 |"
           "awk '{ printf \"%%s \", $NF }'",
           machine, ranks);
  snprintf(pattern, sizeof pattern, "^%s $", processors);
  EXPECT_SHELL(script, 0, pattern);
}

/* Linux numbers the first threads of all cores before the second ones. */
Test(binding, keeps_the_threads_of_a_core_together) {
  const char *machine = "HWLOC_SYNTHETIC='pack:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)'";
  expect_binding(machine, 1, "0-7");
  expect_binding(machine, 2, "0-1,4-5 2-3,6-7");
  expect_binding(machine, 4, "0,4 1,5 2,6 3,7");
  expect_binding(machine, 6, "0,4 1,5 2,6 3,7 0,4 1,5");
}

Test(binding, follows_packages_whose_processors_are_numbered_in_turn) {
  const char *machine = "HWLOC_SYNTHETIC='pack:2 core:4 pu:1(indexes=0,2,4,6,1,3,5,7)'";
  expect_binding(machine, 2, "0,2,4,6 1,3,5,7");
  expect_binding(machine, 4, "0,2 4,6 1,3 5,7");
}

Test(binding, spreads_ranks_that_leave_cores_over) {
  expect_binding("HWLOC_SYNTHETIC='pack:2 core:5 pu:1'", 4, "0-1 2-3 5-6 7-8");
  expect_binding("HWLOC_SYNTHETIC='pack:2 core:5 pu:1'", 6, "0 1 2 5 6 7");
  expect_binding("HWLOC_SYNTHETIC='pack:1 numa:3 core:3 pu:1'", 6, "0 1 3 4 6 7");
  expect_binding("HWLOC_SYNTHETIC='pack:2 l3:2 core:3 pu:1'", 8, "0 1 3 4 6 7 9 10");
  expect_binding("HWLOC_SYNTHETIC='pack:2 l2:3 core:2 pu:1'", 7, "0 1 2 4 6 8 10");
}

Test(binding, crosses_a_boundary_only_to_keep_the_shares_equal) {
  expect_binding("HWLOC_SYNTHETIC='pack:2 core:6 pu:1'", 3, "0-3 4-7 8-11");
  expect_binding("HWLOC_SYNTHETIC='pack:2 l3:2 core:4 pu:1'", 6, "0-1 2-3 4-5 8-9 10-11 12-13");
}

Test(binding, knows_more_than_1024_processors) {
  expect_binding("HWLOC_SYNTHETIC='pack:4 core:256 pu:2'", 2, "0-1023 1024-2047");
}

#define SETS(cpus) \
  "cpuset=\"" cpus "\" complete_cpuset=\"" cpus "\" nodeset=\"1\" complete_nodeset=\"1\""
#define PU(index, cpus) "<object type=\"PU\" os_index=\"" #index "\" " SETS(cpus) "/>"
#define PACKAGE(cpus, inside) "<object type=\"Package\" " SETS(cpus) ">" inside "</object>"

/* As in a cgroup that has one processor of the first package, and three of the second. The system
 * names no cores. */
Test(binding, uses_only_what_the_cgroup_allows) {
  const char *machine =
      "echo '<topology version=\"2.0\">\n"
      "<object type=\"Machine\" allowed_cpuset=\"0x3a\" allowed_nodeset=\"1\" " SETS("0x3f") ">"
      "<object type=\"NUMANode\" os_index=\"0\" " SETS("0x3f") "/>"
      PACKAGE("0x7", PU(0, "0x1") PU(1, "0x2") PU(2, "0x4"))
      PACKAGE("0x38", PU(3, "0x8") PU(4, "0x10") PU(5, "0x20"))
      "</object></topology>' >machine.xml; HWLOC_XMLFILE=machine.xml";
  expect_binding(machine, 2, "1,3 4-5");
  expect_binding(machine, 3, "1 3 4");
  expect_binding(machine, 5, "1 3 4 5 1");
}

#define OWN_PROCESSORS "grep Cpus_allowed_list: /proc/self/status"

Test(binding, gives_ranks_different_cores_of_this_machine) {
  if (access("/sys/devices/system/cpu/possible", R_OK) != 0)
    cr_skip_test("lscpu cannot count the cores, since /sys is not mounted");
  EXPECT_SHELL(
      "cores=$(lscpu -p=CPU,CORE | grep -v '#' | while IFS=, read -r cpu core; do"
      "  taskset -c $cpu echo $core 2>/dev/null; done | sort -u | wc -l);"
      "plait-run -n $((2 * cores)) --bind " OWN_PROCESSORS
      " | sort | uniq -c |"
      "awk '{ print $1 }' | uniq",
      0, "^2\n$");
}

Test(binding, stays_within_the_callers_mask) {
  EXPECT_SHELL("last=$(" OWN_PROCESSORS
               " | grep -o '[0-9]*$');"
               "taskset -c $last plait-run -n 3 --bind " OWN_PROCESSORS
               " | cut -f 2 | grep -cx $last",
               0, "^3\n$");
}

Test(binding, takes_a_described_machine_for_this_one) {
  if (system("taskset -c 0 true 2>/dev/null && taskset -c 1 true 2>/dev/null") != 0)
    cr_skip_test("it needs processors 0 and 1");
  EXPECT_SHELL(
      "HWLOC_SYNTHETIC='pack:2 core:4 pu:1' taskset -c 0,1 plait-run -n 2 --bind sh -c '"
      "echo $RANK $(" OWN_PROCESSORS ") $HWLOC_THISSYSTEM' | sort",
      0, "^0 Cpus_allowed_list: 0\n1 Cpus_allowed_list: 1\n$");
  EXPECT_SHELL("HWLOC_SYNTHETIC='core:1 pu:1' taskset -c 1 plait-run -n 1 --bind true", 125,
               "none of the cores .* HWLOC_SYNTHETIC");
}
