/* A communicator's data links, which open on first use, and the list of those a lane waits for. */
#ifndef PLAIT_PROGRESS_LINK_TABLE_H
#define PLAIT_PROGRESS_LINK_TABLE_H

#include "control/monitor.h"
#include "link.h"

/* Two ranks share one link for collectives, which the higher one dials. For send and receive each
 * sender dials a link of its own, since a receiver may not know who will send. */
typedef enum {
  PLAIT_PORT_COLLECTIVE,
  PLAIT_PORT_OUTBOUND,
  PLAIT_PORT_INBOUND,
  PLAIT_PORT_KINDS
} plait_port_kind;

typedef struct {
  _Atomic(plait_link *) link;
  bool dialled;
} plait_port;

typedef struct {
  int32_t rank, size;
  plait_port *ports;        /* by kind, and then by rank */
  _Atomic int32_t arrivals; /* of inbound links */
  void (*dial)(void *user, plait_port_kind kind, int32_t peer);
  void *user;
} plait_ports;

plait_status plait_ports_init(plait_ports *ports, int32_t rank, int32_t size,
                              void (*dial)(void *user, plait_port_kind kind, int32_t peer),
                              void *user);
/* Closes the links that are left. */
void plait_ports_free(plait_ports *ports);

/* From any thread. Takes the link, and closes it if the port has one. */
void plait_ports_attach(plait_ports *ports, plait_port_kind kind, int32_t peer, plait_link *link);
/* Closes the links that have delivered all that was sent. True if none is left. */
bool plait_ports_close_delivered(plait_ports *ports);

static inline bool plait_ports_dials(const plait_ports *ports, plait_port_kind kind, int32_t peer) {
  return kind == PLAIT_PORT_OUTBOUND || (kind == PLAIT_PORT_COLLECTIVE && ports->rank > peer);
}

/* NULL until it is open. */
static inline plait_link *plait_ports_link(plait_ports *ports, plait_port_kind kind, int32_t peer) {
  plait_port *port = &ports->ports[(size_t)kind * (size_t)ports->size + (size_t)peer];
  plait_link *link = atomic_load(&port->link);
  if (!link && !port->dialled && plait_ports_dials(ports, kind, peer)) {
    port->dialled = true;
    ports->dial(ports->user, kind, peer);
  }
  return link;
}

typedef struct {
  int32_t rank;
  plait_link *link; /* NULL if it is not open yet */
  short events;     /* worth waking for */
  short needed;     /* those without which some call cannot end */
  bool dials;       /* it is for this rank to open the link */
} plait_wait_entry;

/* Why a lane is stalled. */
typedef struct {
  plait_wait_entry *entries;
  int32_t count;
  plait_stalled_call call; /* but for its list of ranks */
} plait_waits;

static inline plait_wait_entry *plait_waits_add(plait_waits *waits, plait_ports *ports,
                                                plait_port_kind kind, int32_t peer) {
  waits->entries[waits->count] = (plait_wait_entry){.rank = peer,
                                                    .link = plait_ports_link(ports, kind, peer),
                                                    .dials = plait_ports_dials(ports, kind, peer)};
  return &waits->entries[waits->count++];
}

/* Lists the ranks that the call needs in `awaited`, which has room for every entry. */
void plait_waits_summarise(plait_waits *waits, plait_awaited *awaited);

#endif
