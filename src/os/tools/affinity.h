/* Which processors a process may run on. Like the rest of this subfolder, it is compiled into
 * the tools and not into the library. A failure is reported with -1 and errno. */
#ifndef PLAIT_OS_TOOLS_AFFINITY_H
#define PLAIT_OS_TOOLS_AFFINITY_H

#include <stdbool.h>

enum { PLAIT_OS_MOST_PROCESSORS = 1024 };

/* A processor is a hardware thread, so a core may have several. */
typedef struct {
  bool contains[PLAIT_OS_MOST_PROCESSORS];
} plait_os_processor_set;

int plait_os_get_affinity(plait_os_processor_set *processors);
int plait_os_set_affinity(const plait_os_processor_set *processors);

/* The lowest processor on the same core, or `processor` itself if the system does not say. */
int plait_os_first_processor_of_core(int processor);

#endif
