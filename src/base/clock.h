/* Monotonic time, in nanoseconds. */
#ifndef PLAIT_BASE_CLOCK_H
#define PLAIT_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

typedef int64_t plait_time;

#define PLAIT_MICROSECOND INT64_C(1000)
#define PLAIT_MILLISECOND INT64_C(1000000)
#define PLAIT_SECOND INT64_C(1000000000)
/* Later than any deadline, and still safe to add a time to. */
#define PLAIT_NEVER (INT64_MAX / 4)

static inline plait_time plait_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * PLAIT_SECOND + now.tv_nsec;
}

static inline plait_time plait_time_from_seconds(double seconds) {
  double time = seconds * (double)PLAIT_SECOND;
  if (!(time > 0)) return 0;
  return time < (double)PLAIT_NEVER ? (plait_time)time : PLAIT_NEVER;
}

static inline double plait_time_to_seconds(plait_time time) {
  return (double)time / (double)PLAIT_SECOND;
}

static inline struct timespec plait_time_to_timespec(plait_time time) {
  return (struct timespec){.tv_sec = time / PLAIT_SECOND, .tv_nsec = time % PLAIT_SECOND};
}

#endif
