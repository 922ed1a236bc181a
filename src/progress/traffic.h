/* Every send and receive on a link goes through these functions. They count bytes for
 * plait_comm_get_counters, and note whether anything moved, which is what a timeout goes by. */
#ifndef PLAIT_PROGRESS_TRAFFIC_H
#define PLAIT_PROGRESS_TRAFFIC_H

#include <stdatomic.h>

#include "link.h"

typedef struct {
  _Atomic uint64_t sent, received; /* written by the queue's driver, and read by any thread */
  bool moved;                      /* some bytes have moved since the worker cleared this */
} plait_traffic;

/* For a counter that one thread at a time writes. */
static inline void plait_counter_add(_Atomic uint64_t *counter, uint64_t amount) {
  atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                        memory_order_relaxed);
}

static inline bool plait_traffic_count_send(plait_traffic *traffic, bool sent, size_t bytes) {
  traffic->moved |= sent;
  if (sent) plait_counter_add(&traffic->sent, bytes);
  return sent;
}

static inline bool plait_traffic_send(plait_traffic *traffic, plait_link *link, const void *header,
                                      const void *data, size_t bytes) {
  uint64_t before = link->bytes_moved;
  bool sent = link->transport->send(link, header, data, bytes);
  traffic->moved |= link->bytes_moved != before;
  return plait_traffic_count_send(traffic, sent, bytes);
}

static inline bool plait_traffic_send_zero_copy(plait_traffic *traffic, plait_link *link,
                                                const void *header, plait_remote_buffer data,
                                                plait_remote_buffer reply, size_t bytes,
                                                uint32_t *number) {
  return plait_traffic_count_send(
      traffic, link->transport->send_zero_copy(link, header, data, reply, bytes, number), bytes);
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
  plait_counter_add(&traffic->received, bytes);
  traffic->moved = true;
}

#endif
