/* Threads, on Linux. */
#include "os/thread.h"

#include <pthread.h>
#include <sys/resource.h>

void plait_os_name_thread(const char *name) { pthread_setname_np(pthread_self(), name); }

long plait_os_involuntary_switches(void) {
  struct rusage usage = {0};
  (void)getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}
