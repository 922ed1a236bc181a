/* Describes calls, for error messages and the timeline. */
#include "p2p/call.h"

#include <inttypes.h>
#include <stdio.h>

plait_call_text plait_p2p_describe(plait_p2p_call call, uint64_t count, DLDataType dtype) {
  static const char *const openings[] = {"send of", "recv of", "recv of up to"};
  char what[96] = "probe for a message", rank[24] = "any rank";
  if (call.kind != PLAIT_PROBE)
    (void)snprintf(what, sizeof what, "%s %" PRIu64 " x %s", openings[call.kind], count,
                   plait_dtype_describe(dtype).text);
  if (call.rank != PLAIT_ANY_SOURCE) (void)snprintf(rank, sizeof rank, "rank %d", call.rank);
  plait_call_text text;
  (void)snprintf(text.text, sizeof text.text, "%s %s %s with tag %d", what,
                 call.kind == PLAIT_SEND ? "to" : "from", rank, call.tag);
  return text;
}

plait_call_text plait_p2p_describe_request(const plait_p2p_request *request) {
  if (request->call.kind == PLAIT_PROBE)
    return plait_p2p_describe(request->call, 0, (DLDataType){0});
  return plait_p2p_describe(request->call, request->view.count, request->view.dtype);
}
