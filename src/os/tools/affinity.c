/* sched_getaffinity, sched_setaffinity and the topology in /sys. */
#include "os/tools/affinity.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(PLAIT_OS_MOST_PROCESSORS == CPU_SETSIZE, "both kinds of set have the same range");

int plait_os_get_affinity(plait_os_processor_set *processors) {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set)) return -1;
  for (int i = 0; i < CPU_SETSIZE; i++) processors->contains[i] = CPU_ISSET(i, &set);
  return 0;
}

int plait_os_set_affinity(const plait_os_processor_set *processors) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (int i = 0; i < CPU_SETSIZE; i++)
    if (processors->contains[i]) CPU_SET(i, &set);
  return sched_setaffinity(0, sizeof set, &set);
}

int plait_os_first_processor_of_core(int processor) {
  char text[96];
  snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
           processor);
  FILE *file = fopen(text, "re");
  if (!file) return processor;
  long first = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : processor;
  fclose(file);
  return first >= 0 && first < processor ? (int)first : processor;
}
