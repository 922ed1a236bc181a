/* Threads, on Linux. */
#include "os/thread.h"

#include <sys/resource.h>

bool plait_os_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
                              struct timespec deadline) {
  return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

void plait_os_name_thread(const char *name) { pthread_setname_np(pthread_self(), name); }

long plait_os_involuntary_switches(void) {
  struct rusage usage = {0};
  (void)getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}
