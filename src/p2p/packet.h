/* The protocol of send and receive, with its limits.
 *
 * A message of up to PLAIT_EAGER_LIMIT is sent eagerly, without waiting for its receive, if the
 * sender has credits for it. The receiver returns them once a receive has taken the message. Any
 * other message goes by rendezvous: the sender announces it with an RTS, the receiver answers with
 * a CTS when a receive has matched it, and the data follows in fragments. So a link can always be
 * drained into bounded memory, and no message holds up another.
 *
 * A sender may lack credits only because they are still on their way. It must not then depend on
 * the receive. So a short message that was announced for want of credits is sent as soon as they
 * come, as LATE_EAGER, unless its CTS comes first. A CTS that crosses it is ignored. */
#ifndef PLAIT_P2P_PACKET_H
#define PLAIT_P2P_PACKET_H

#include "link.h"
#include "tensor/dtype.h"

enum {
  /* A short send does not wait while the peer holds no more than this of unreceived messages. */
  PLAIT_EAGER_ALLOWANCE = 256 * 1024,
  /* What a message counts for beyond its data. */
  PLAIT_HEADER_COST = 128,
  /* Credits piggyback on any packet. They get one of their own once this many are due. */
  PLAIT_CREDIT_BATCH = 128 * 1024,
  /* What a sender starts with: enough for the longest short message, when the allowance is used up
   * and the receiver is holding back nearly a batch. */
  PLAIT_CREDITS = PLAIT_EAGER_ALLOWANCE + PLAIT_CREDIT_BATCH + PLAIT_EAGER_LIMIT + PLAIT_HEADER_COST
};

typedef enum {
  PLAIT_PACKET_NONE,
  PLAIT_PACKET_EAGER,      /* has `tag`, `count`, `dtype` and the data */
  PLAIT_PACKET_RTS,        /* has `tag`, `count`, `dtype` and `id` */
  PLAIT_PACKET_DATA,       /* has `id`, and the next `count` elements */
  PLAIT_PACKET_CTS,        /* has `id` */
  PLAIT_PACKET_CREDIT,     /* has nothing else */
  PLAIT_PACKET_LATE_EAGER, /* has `id` and the data */
} plait_packet_kind;

/* The header of a link's message. Every kind has `credits`. */
typedef struct {
  uint32_t kind;
  int32_t tag;
  uint64_t count;
  DLDataType dtype;
  uint32_t unused;
  uint64_t id; /* the sender numbers its RTS packets to each rank from 1 */
  uint64_t credits;
} plait_packet;

_Static_assert(sizeof(plait_packet) == PLAIT_HEADER_BYTES, "a packet fills a header");

/* The credits that a message with this much data takes. */
static inline uint64_t plait_eager_cost(uint64_t bytes) { return bytes + PLAIT_HEADER_COST; }

_Static_assert(PLAIT_EAGER_LIMIT <= PLAIT_MESSAGE_MAX, "an eager message is one packet");
_Static_assert((int)PLAIT_CREDITS <= (int)PLAIT_EAGER_BUFFER, "a link holds what credits allow");

/* For a packet that has found no room in the link. A fragment just waits, since its receive is
 * being served. Any other packet may have a receiver that is busy elsewhere. */
static inline void *plait_packet_reserve_overflow(plait_link *link, uint32_t kind, size_t bytes) {
  return kind != PLAIT_PACKET_DATA && link->transport->reserve_overflow
             ? link->transport->reserve_overflow(link, bytes)
             : NULL;
}

#endif
