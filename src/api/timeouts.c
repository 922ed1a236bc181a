/* Checks timeouts, and keeps each thread's next one. */
#include "api/timeouts.h"

#include "base/error.h"

_Atomic bool plait_next_timeout_is_used;
static _Thread_local plait_time next_timeout;

plait_status plait_timeout_from_seconds(const char *function, double seconds, plait_time *timeout) {
  if (!(seconds > 0))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: seconds is %g, but a timeout must be above 0",
                      function, seconds);
  *timeout = PLAIT_MAX(plait_time_from_seconds(seconds), 1);
  return PLAIT_OK;
}

plait_status plait_set_next_timeout(double seconds) {
  if (!plait_next_timeout_is_used) plait_next_timeout_is_used = true;
  return plait_timeout_from_seconds(__func__, seconds, &next_timeout);
}

plait_time plait_take_thread_timeout(void) {
  plait_time timeout = next_timeout;
  next_timeout = 0;
  return timeout;
}
