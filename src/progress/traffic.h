/* A lane's use of its links, counted for the user and for the lane's own sense of progress. */
#ifndef PLAIT_PROGRESS_TRAFFIC_H
#define PLAIT_PROGRESS_TRAFFIC_H

#include <stdatomic.h>

#include "link.h"

typedef struct {
  _Atomic uint64_t sent, received; /* written by the lane's driver, and read by any thread */
  bool moved;                      /* in this turn, if only by part of a message */
} plait_traffic;

/* For a counter that one thread at a time writes. */
static inline void plait_tally(_Atomic uint64_t *counter, uint64_t amount) {
  atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                        memory_order_relaxed);
}

static inline bool plait_traffic_send(plait_traffic *traffic, plait_link *link, const void *header,
                                      const void *data, size_t bytes) {
  uint64_t before = link->bytes_moved;
  bool sent = link->transport->send(link, header, data, bytes);
  traffic->moved |= sent || link->bytes_moved != before;
  if (sent) plait_tally(&traffic->sent, bytes);
  return sent;
}

static inline bool plait_traffic_receive(plait_traffic *traffic, plait_link *link, size_t expected,
                                         void *into, plait_message *message) {
  uint64_t before = link->bytes_moved;
  bool came = link->transport->receive(link, expected, into, message);
  traffic->moved |= link->bytes_moved != before;
  return came;
}

static inline void plait_traffic_release(plait_traffic *traffic, plait_link *link, size_t bytes) {
  link->transport->release(link);
  plait_tally(&traffic->received, bytes);
  traffic->moved = true;
}

#endif
