/* Groups the allowed processors into cores, so that no two ranks get threads of one core. */
#include "cores.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "job.h"

/* The lowest processor of its core. */
static int first_sibling(int processor) {
  char text[96];
  snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
           processor);
  FILE *file = fopen(text, "re");
  if (!file) return processor;
  long first = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : processor;
  fclose(file);
  return first >= 0 && first < processor ? (int)first : processor;
}

cpu_set_t cores_of_rank(int rank, int size) {
  static cpu_set_t cores[CPU_SETSIZE];
  static int count;
  if (!count) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
      err(EXIT_CANNOT_START, "cannot list the cores for --bind");
    for (int processor = 0; processor < CPU_SETSIZE; processor++)
      if (CPU_ISSET(processor, &allowed)) CPU_SET(processor, &cores[first_sibling(processor)]);
    for (int i = 0; i < CPU_SETSIZE; i++)
      if (CPU_COUNT(&cores[i])) cores[count++] = cores[i];
    if (!count) errx(EXIT_CANNOT_START, "found no cores for --bind");
  }
  int share = size < count ? count / size : 1, first = rank * share % count;
  cpu_set_t mine = cores[first];
  for (int i = 1; i < share; i++) CPU_OR(&mine, &mine, &cores[first + i]);
  return mine;
}
