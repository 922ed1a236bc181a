/* What the benchmarks report about the machine and about their own use of it. This is compiled into
 * them, and not into the library. A failure is reported with -1 and errno. */
#ifndef PLAIT_OS_TOOLS_MACHINE_H
#define PLAIT_OS_TOOLS_MACHINE_H

#include <stddef.h>

/* The processor's model, or only its architecture where the system knows no model name. */
int plait_os_processor_name(char *name, size_t capacity);

/* The most memory that this process has had resident, with shared pages counted in full. */
int plait_os_peak_resident_bytes(size_t *bytes);
/* The memory that is resident now, with each page divided among the processes that map it. */
int plait_os_proportional_resident_bytes(size_t *bytes);

#endif
