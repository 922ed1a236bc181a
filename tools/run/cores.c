/* Groups the allowed processors into cores, so that no two ranks get threads of one core. */
#include "cores.h"

#include <err.h>

#include "exit_status.h"

static plait_os_processor_set allowed;
/* For each allowed processor, the index of its core among the cores that have one. */
static int core_of[PLAIT_OS_MOST_PROCESSORS];
static int core_count;

static void find_cores(void) {
  if (plait_os_get_affinity(&allowed)) err(EXIT_CANNOT_START, "cannot list the cores for --bind");
  int first_of[PLAIT_OS_MOST_PROCESSORS];
  for (int i = 0; i < PLAIT_OS_MOST_PROCESSORS; i++)
    first_of[i] = allowed.contains[i] ? plait_os_first_processor_of_core(i) : -1;
  for (int first = 0; first < PLAIT_OS_MOST_PROCESSORS; first++) {
    bool found = false;
    for (int i = first; i < PLAIT_OS_MOST_PROCESSORS; i++) {
      if (first_of[i] != first) continue;
      core_of[i] = core_count;
      found = true;
    }
    core_count += found;
  }
  if (!core_count) errx(EXIT_CANNOT_START, "found no cores for --bind");
}

plait_os_processor_set cores_of_rank(int rank, int size) {
  if (!core_count) find_cores();
  int share = size < core_count ? core_count / size : 1, first = rank * share % core_count;
  plait_os_processor_set processors = allowed;
  for (int i = 0; i < PLAIT_OS_MOST_PROCESSORS; i++)
    processors.contains[i] &= core_of[i] >= first && core_of[i] < first + share;
  return processors;
}
