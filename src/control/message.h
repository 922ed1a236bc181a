/* The control messages that ranks send each other. They travel as they lie in memory. */
#ifndef PLAIT_CONTROL_MESSAGE_H
#define PLAIT_CONTROL_MESSAGE_H

#include "base/error.h"
#include "control/signature.h"

enum { PLAIT_CONTROL_MESSAGE_MAX = 128 + PLAIT_ERROR_CAPACITY };

/* The flags of a report. The first four hold for one report, and the others for good. */
enum {
  PLAIT_REPORT_BUSY = 1,    /* the rank is inside a call */
  PLAIT_REPORT_STALLED = 2, /* and that call makes no progress */
  PLAIT_REPORT_ASKS_CHANGED =
      4, /* ranks that have entered a call since their last report should report */
  PLAIT_REPORT_ASKS_ALL = 8, /* every rank should report */
  PLAIT_REPORT_LEAVING = 16, /* it is in plait_comm_destroy, and still reads control messages */
  PLAIT_REPORT_LEFT = 32,
  PLAIT_REPORT_SHRINKING = 64, /* it has entered plait_comm_shrink */
  PLAIT_REPORT_DECIDED = 128,  /* and its proposal is final */
  PLAIT_REPORT_PERMANENT = 0xf0
};

/* What a rank says of itself. A higher version replaces a lower one. */
typedef struct {
  uint32_t version, flags;
  uint64_t entered; /* the number of its last collective */
  uint64_t number;  /* of `call`, or 0 */
  plait_signature call;
  uint64_t proposal; /* in a shrink, a hash of the survivors that it proposes; or 0 */
} plait_report;

/* A peer's state is what other ranks have found out about it. A bit is never cleared. */
enum {
  PLAIT_PEER_DEAD = 1,         /* its control connection ended without a goodbye */
  PLAIT_PEER_DISCONNECTED = 2, /* it has left or cannot be dialled, which alone fails nothing */
  PLAIT_PEER_EXCLUDED = 4,     /* a shrink has gone on without it */
  PLAIT_PEER_BLAMED = 8,       /* plait_comm_failed_ranks lists it */
  PLAIT_PEER_OUT = PLAIT_PEER_DEAD | PLAIT_PEER_DISCONNECTED | PLAIT_PEER_EXCLUDED
};

enum {
  PLAIT_CONTROL_HELLO, /* the sender has made the receiver its neighbour */
  PLAIT_CONTROL_RANK,  /* has `rank`, `state` and `report` */
  PLAIT_CONTROL_ERROR, /* has `status`, `last_valid_call` and the text */
  PLAIT_CONTROL_DRAIN, /* the sender's link for sends to the receiver is full */
  PLAIT_CONTROL_PING,  /* a link between the two has ended: is the receiver still there? */
  PLAIT_CONTROL_PONG,  /* it is, and it has closed no link */
  /* These have a header of their own, in survey.c. */
  PLAIT_CONTROL_QUESTION,
  PLAIT_CONTROL_ANSWER,
  PLAIT_CONTROL_NO_ANSWER /* the sender has had that question already, or has no room for it */
};

typedef struct {
  uint32_t kind;
  int32_t rank;
  uint32_t state;
  plait_status status;
  uint64_t last_valid_call;
  plait_report report;
} plait_control_header;

/* The text travels without its final zero byte. */
typedef struct {
  plait_control_header header;
  char text[PLAIT_ERROR_CAPACITY];
} plait_control_message;

/* False for bytes that are no message of a communicator with that many ranks. */
bool plait_control_message_parse(const void *bytes, size_t size, int32_t ranks,
                                 plait_control_message *message);

#endif
