/* The state of a communicator's sends and receives, which sender.c and receiver.c share. Only the
 * driver of their work queue uses it. */
#ifndef PLAIT_P2P_STATE_H
#define PLAIT_P2P_STATE_H

#include "p2p/matching.h"
#include "p2p/packet.h"
#include "progress/traffic.h"
#include "progress/work_queue.h"

/* A packet that its link has yet to take whole. */
typedef struct {
  plait_packet packet; /* of kind PLAIT_PACKET_NONE if there is none */
  const void *data;
  size_t bytes;
  plait_p2p_request *send; /* whose data it has, or NULL */
} plait_outgoing;

/* What this rank keeps for each rank that it has had to do with. */
typedef struct plait_p2p_peer {
  int32_t rank;
  plait_link *link; /* NULL until it is open */
  plait_traffic *traffic;
  plait_list in_all, in_active;
  int32_t requests;       /* pending ones that need this peer */
  int32_t timed_requests; /* those of them that have the communicator's timeout */
  plait_outgoing outgoing;

  /* As the sender. */
  plait_list unsent;           /* sends whose first packet has yet to leave */
  plait_list awaiting_credits; /* short sends that await a CTS, or credits instead */
  plait_list sending;          /* sends whose CTS has come */
  uint64_t credits, last_id;

  /* As the receiver. */
  plait_list needing_cts; /* matched messages */
  int32_t incoming;       /* matched messages whose data has yet to come */
  uint64_t credits_held;  /* by unexpected messages */
  uint64_t credits_due;   /* to be returned */
} plait_p2p_peer;

typedef enum {
  PLAIT_DEFAULT_TIMEOUT,
  PLAIT_OWN_TIMEOUT,
  PLAIT_NO_TIMEOUT,
  PLAIT_TIMEOUT_KINDS
} plait_timeout_kind;

typedef struct {
  plait_work_queue *queue;
  plait_link_table *links;
  plait_control *control;
  plait_traffic traffic, traffic_with_self;
  bool abandoned; /* the requests are gone, so no list or table of them may be used */

  plait_list pending[PLAIT_TIMEOUT_KINDS];
  int32_t pending_count, any_source_count;
  plait_time next_own_timeout; /* none runs out before this */
  plait_request_fifo drains;   /* internal requests, which end when the links are empty */

  plait_p2p_peer **peer_of; /* by rank, from the first call on */
  plait_list peers;
  plait_list active_peers; /* those that have requests, and some that lately had */
  int32_t links_seen;
  bool polls_all; /* the next poll reads every link, and not only the active peers' */

  plait_matching matching;
  plait_queue_table awaiting_cts; /* sends, by peer and id */
  plait_queue_table announced;    /* messages whose RTS has come, by peer and id */
  plait_list messages;            /* all of the receiver's records of messages */
  uint64_t credits_held;          /* of all peers */
} plait_p2p;

/* Ranks have 16 bits. An id of more than 48 would take years. */
static inline uint64_t plait_p2p_id_key(const plait_p2p_peer *peer, uint64_t id) {
  return id << 16 | (uint64_t)peer->rank;
}

/* These two give NULL if memory is short, and have then failed the communicator. */
void *plait_p2p_allocate(plait_p2p *p2p, size_t bytes);
plait_p2p_peer *plait_p2p_add_peer(plait_p2p *p2p, int32_t rank);

static inline plait_p2p_peer *plait_p2p_peer_of(plait_p2p *p2p, int32_t rank) {
  return p2p->peer_of && p2p->peer_of[rank] ? p2p->peer_of[rank] : plait_p2p_add_peer(p2p, rank);
}

/* Fails the communicator, because a peer has broken the protocol. */
void plait_p2p_reject_packet(plait_p2p *p2p, const plait_p2p_peer *peer);

/* ---- Pending requests ---- */

/* `peer` is NULL for any source. */
void plait_p2p_add_request(plait_p2p *p2p, plait_p2p_request *request, plait_p2p_peer *peer);
/* A receive has matched a message from `peer`, whose data has yet to come. */
void plait_p2p_bind(plait_p2p *p2p, plait_p2p_request *request, plait_p2p_peer *peer);
/* A part of the request has been done, which restarts a timeout of its own. */
void plait_p2p_note_progress(plait_p2p_request *request);
/* Notes that a call is over. Gives the request that ends with it, or NULL if that waits for its
 * other half. */
static inline plait_request *plait_p2p_end_call(plait_p2p_request *request) {
  const plait_p2p_request *other = request->call.other_half;
  request->call.half_has_ended = true;
  return other && !other->call.half_has_ended ? NULL : plait_p2p_program_request(request);
}
/* The request must be in no table, and in no list of a peer's. */
void plait_p2p_complete(plait_p2p *p2p, plait_p2p_request *request);
/* Fails them all. */
void plait_p2p_fail_requests(plait_p2p *p2p);

#endif
