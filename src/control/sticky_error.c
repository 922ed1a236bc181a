/* Recording and reporting a communicator's first failure. */
#include "control/sticky_error.h"

#include <stdio.h>

#include "base/assert.h"

bool plait_sticky_error_record(plait_sticky_error *error, plait_status status,
                               uint64_t last_valid_call, const char *message) {
  PLAIT_ASSERT(status != PLAIT_OK);
  if (error->recorded == PLAIT_OK) {
    error->recorded = status;
    (void)snprintf(error->message, sizeof error->message, "%s", message);
  } else if (last_valid_call >= error->last_valid_call) {
    return false;
  }
  error->last_valid_call = last_valid_call;
  return true;
}

plait_status plait_sticky_error_report(plait_sticky_error *error) {
  PLAIT_ASSERT(error->published != PLAIT_OK);
  plait_sticky_error_mark_reported(error);
  return plait_fail(error->published, "%s", error->message);
}
