/* A send, a receive or a probe whose arguments have been checked. */
#ifndef PLAIT_P2P_CALL_H
#define PLAIT_P2P_CALL_H

#include "control/signature.h"
#include "p2p/queue_table.h"
#include "progress/request.h"
#include "tensor/view.h"

typedef enum { PLAIT_SEND, PLAIT_RECV, PLAIT_RECV_UP_TO, PLAIT_PROBE } plait_p2p_kind;

typedef struct {
  plait_p2p_kind kind;
  int32_t rank; /* the other one, or PLAIT_ANY_SOURCE */
  int32_t tag;
  /* Where to tell the program of the message that matched. Either may be NULL. */
  int32_t *sender;
  plait_message_info *info;
  /* A combined send and receive is two of these calls, which point at each other. The program's
   * request is that of the receive, and it ends with the later of the two. */
  struct plait_p2p_request *other_half;
  bool half_has_ended;
} plait_p2p_call;

typedef struct plait_p2p_request {
  plait_request request;
  plait_p2p_call call;

  /* The worker's. */
  struct plait_p2p_peer *peer; /* NULL while a message from any rank would do */
  plait_list in_pending;       /* one of the worker's lists of all that is pending */
  plait_list in_peer;          /* one of the peer's lists of sends */
  plait_table_node in_table;   /* of posted receives, of probes, or of sends that await a CTS */
  uint64_t number;             /* a send's id, or a receive's place in the order of posting */
  uint64_t transferred;        /* elements */
  plait_time last_progress;    /* on the running clock, if it has a timeout of its own */

  plait_view
      view; /* a probe has none; it is last, since its unused dimensions may not be allocated */
} plait_p2p_request;

/* A combined send and receive. Only `receive` is given to the work queue. */
typedef struct {
  plait_p2p_request receive, send;
} plait_sendrecv_request;

/* Makes one call of the two, once both calls and the receive's request have been filled in. */
static inline void plait_sendrecv_request_join(plait_sendrecv_request *both) {
  plait_request_init(&both->send.request, 0);
  both->send.request.timeout = both->receive.request.timeout;
  both->send.call.other_half = &both->receive;
  both->receive.call.other_half = &both->send;
}

/* The request that the program has for this call. */
static inline plait_request *plait_p2p_program_request(plait_p2p_request *request) {
  bool is_send_half = request->call.other_half && request->call.kind == PLAIT_SEND;
  return is_send_half ? &request->call.other_half->request : &request->request;
}

/* As "send of 4 x float32 to rank 1 with tag 7". */
plait_call_text plait_p2p_describe(plait_p2p_call call, uint64_t count, DLDataType dtype);
plait_call_text plait_p2p_describe_request(const plait_p2p_request *request);

#endif
