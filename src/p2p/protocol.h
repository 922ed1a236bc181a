/* The inside of a mailbox: mailbox.c matches messages with receives, and post.c moves packets. */
#ifndef PLAIT_P2P_PROTOCOL_H
#define PLAIT_P2P_PROTOCOL_H

#include "p2p/matching.h"

enum {
  PLAIT_ALLOWANCE = 256 * 1024, /* for each sender */
  PLAIT_POSTAGE = 128           /* what a message takes of it beyond its data */
};

/* The first three go from sender to receiver, and the others back. */
enum {
  PLAIT_PACKET_MESSAGE = 1,
  PLAIT_PACKET_OFFER,
  PLAIT_PACKET_PIECE, /* of the oldest offer that was asked for */
  PLAIT_PACKET_ASK,
  PLAIT_PACKET_CREDIT
};

typedef struct {
  uint32_t kind;
  int32_t tag;
  uint64_t count;
  DLDataType dtype;
  uint32_t unused;
  uint64_t id, credit;
} plait_packet;

/* A packet that its link has yet to take. */
typedef struct {
  plait_packet packet; /* of kind 0 if there is none */
  const void *data;
  size_t bytes;
  plait_requests *queue; /* whose first request it is for, or NULL */
} plait_parcel;

typedef struct plait_correspondent {
  struct plait_correspondent *next;
  int32_t rank;
  plait_requests unsent, offered, sending; /* this rank's sends */
  plait_requests asking, receiving;        /* receives that have matched an offer */
  int32_t posted;                          /* receives that name this rank and have no match */
  uint64_t credit;                         /* what this rank may still send unasked */
  uint64_t stored, owed;                   /* of the peer's allowance: in use, and to give back */
  plait_parcel outward, backward;
} plait_correspondent;

static inline uint64_t plait_packet_cost(const plait_packet *packet) {
  return plait_dtype_bytes(packet->dtype, packet->count) + PLAIT_POSTAGE;
}

/* The message, if it is short and there is credit for it, which is then spent; or else its offer.
 */
plait_packet plait_post_announce(plait_mailbox *mailbox, plait_correspondent *peer,
                                 plait_request *send);
/* Moves at most one packet each way on each of the two links. */
void plait_post_exchange(plait_mailbox *mailbox, plait_correspondent *peer);
/* Asks for an offer, or gives back credit, if either is due and the link has room. */
void plait_post_answer(plait_mailbox *mailbox, plait_correspondent *peer);
void plait_post_list_waits(plait_mailbox *mailbox, plait_correspondent *peer, plait_waits *waits);

/* In mailbox.c. A message with its data, or an offer, has come. */
void plait_mailbox_arrive(plait_mailbox *mailbox, plait_correspondent *peer,
                          const plait_packet *packet, const void *data);
void plait_mailbox_finish(plait_mailbox *mailbox, plait_request *request);

#endif
