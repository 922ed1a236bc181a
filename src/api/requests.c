/* The public functions on requests. */
#include "api/entry.h"

static bool is_inherited(const plait_request *request) {
  return request->generation != plait_fork_generation();
}

static plait_status check(const plait_request *request, const char *function) {
  if (!request) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: request is NULL", function);
  if (!is_inherited(request)) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT,
                    "%s: the request belongs to the process that forked this one", function);
}

plait_status plait_wait(plait_request *request) {
  plait_status status = check(request, __func__);
  if (status != PLAIT_OK) return status;
  if (request->done) plait_request_run_deferred_callback(request);
  if (!request->done && plait_in_callback()) {
    status = plait_fail(PLAIT_ERR_ARGUMENT, "plait_wait: a completion callback must not wait");
  } else {
    if (!request->done) plait_caller_wait(request);
    if (request->status != PLAIT_OK) status = plait_request_report(request->queue, request);
  }
  plait_request_unreference(request);
  return status;
}

/* A request that cannot be waited for counts as ended, so that a loop goes on to plait_wait. */
static bool has_ended(const plait_request *request) {
  return !request || is_inherited(request) || request->done;
}

int32_t plait_test(const plait_request *request) {
  if (has_ended(request)) return 1;
  plait_caller_mark_watched((plait_request *)request);
  return 0;
}

int32_t plait_wait_for(plait_request *request, double seconds) {
  if (has_ended(request)) return 1;
  if (plait_in_callback()) return 0;
  return plait_caller_wait_until(request, plait_now() + plait_time_from_seconds(seconds));
}

plait_status plait_request_on_completion(plait_request *request, plait_completion_fn fn,
                                         void *user) {
  plait_status status = check(request, __func__);
  if (status != PLAIT_OK) return status;
  if (!fn) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: fn is NULL", __func__);
  plait_caller_mark_watched(request);
  if (plait_request_set_callback(request, fn, user)) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s: the request has a callback already", __func__);
}

void plait_request_release(plait_request *request) {
  if (!request || is_inherited(request)) return;
  plait_caller_mark_watched(request);
  plait_request_unreference(request);
}
