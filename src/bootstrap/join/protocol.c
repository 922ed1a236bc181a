/* Checks what a newcomer and a job tell each other. */
#include "bootstrap/join/protocol.h"

plait_status plait_join_request_check(const plait_join_request *request,
                                      const plait_settings *settings) {
  if (request->transport > PLAIT_TRANSPORT_MPI)
    return plait_fail(PLAIT_ERR_MISMATCH, "the request to join is malformed");
  if (request->transport != settings->transport)
    return plait_fail(PLAIT_ERR_MISMATCH, "the job has PLAIT_TRANSPORT=%s, but the newcomer has %s",
                      plait_transport_names[settings->transport],
                      plait_transport_names[request->transport]);
  if (request->tls != settings->tls)
    return plait_fail(PLAIT_ERR_AUTH, "the job has PLAIT_TLS=%d, but the newcomer has %d",
                      settings->tls, request->tls);
  return PLAIT_OK;
}

plait_status plait_invitation_check(const plait_invitation *invitation) {
  plait_status status = plait_bootstrap_reply_parse(&invitation->reply);
  if (status != PLAIT_OK) return status;
  if (invitation->rank < 1 || invitation->rank >= invitation->size ||
      invitation->size > PLAIT_MAX_RANKS)
    return plait_fail(PLAIT_ERR_MISMATCH, "the job's invitation is malformed");
  return PLAIT_OK;
}

plait_status plait_announcement_parse(const void *bytes, size_t size, plait_rank_info *announced) {
  if (!plait_rank_info_parse(bytes, PLAIT_MIN(size, sizeof *announced), announced))
    return plait_fail(PLAIT_ERR_MISMATCH, "the job's address in the store is malformed");
  if (announced->version != PLAIT_WIRE_VERSION)
    return plait_fail(PLAIT_ERR_MISMATCH,
                      "it speaks wire version %u, but this process speaks %d: use one version of "
                      "plait on every rank",
                      announced->version, PLAIT_WIRE_VERSION);
  return PLAIT_OK;
}
