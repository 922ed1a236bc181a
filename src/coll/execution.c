/* What a collective does with a message whose header or length is not the expected one. */
#include "coll/execution.h"

bool plait_execution_accept_other_header(plait_execution *e, int32_t peer, int32_t stage,
                                         const plait_signature *ours, size_t bytes,
                                         const plait_message *message) {
  plait_signature theirs;
  memcpy(&theirs, message->header, sizeof theirs);
  if (message->bytes != bytes || !plait_signature_equal_but_for_lists(ours, &theirs)) {
    plait_control_mismatch(e->control, peer, &theirs, ours);
    return false;
  }
  e->headers_vary = true;
  return plait_list_check_receive(&e->list_check, e->control, ours, &theirs, peer, stage);
}
