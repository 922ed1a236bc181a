/* Control connections in memory. Like real ones they are dialled by their first notice, keep order,
 * and carry what is sent close together in one piece. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/world.h"
#include "socket/options.h"

enum { BATCH_BYTES = 4000 };
#define VISIT_PERIOD (100 * PLAIT_MICROSECOND)

/* Notices, each after its size. */
typedef struct batch {
  size_t length;
  char bytes[BATCH_BYTES];
} batch;

plait_time world_dial_patience(const world *w) {
  return plait_socket_connect_timeout(w->ranks[0].comm.monitor.timeout);
}

/* The peer's host was last heard at most one keep-alive before the cut. */
plait_time world_silence(world *w) {
  return PLAIT_SILENCE_LIMIT - (plait_time)world_random(w, PLAIT_SILENCE_LIMIT / 2);
}

static memory_wire *wire(world *w, int32_t from, int32_t to) {
  return &w->wires[(size_t)from * (size_t)w->options.size + (size_t)to];
}

static bool is_connected(world *w, int32_t a, int32_t b) {
  return wire(w, a, b)->heard || wire(w, b, a)->heard;
}

static plait_time transit(world *w) {
  return w->network.latency + (plait_time)world_random(w, 4 * (uint64_t)w->network.latency);
}

/* A rank's thread reads all its connections at one go, which also keeps the simulator in cache. */
static plait_time next_visit(int32_t rank, plait_time arrival) {
  plait_time phase = (plait_time)(plait_hash(0, (uint64_t)rank) % VISIT_PERIOD);
  return arrival + (VISIT_PERIOD - (arrival + phase) % VISIT_PERIOD);
}

/* `rank` learns it after what `peer` has sent. */
static void end_wire(world *w, int32_t rank, int32_t peer, plait_time delay) {
  if (wire(w, rank, peer)->ending) return;
  wire(w, rank, peer)->ending = true;
  world_schedule(w, (event){.time = PLAIT_MAX(w->now + delay, wire(w, peer, rank)->arrival),
                            .kind = EVENT_WIRE_ENDS,
                            .rank = rank,
                            .from = peer});
}

void memory_wire_send(void *rank, int32_t to, const void *notice, size_t size) {
  simulated_rank *self = rank;
  world *w = self->world;
  int32_t from = self->comm.rank;
  bool cut = self->side != w->ranks[to].side;
  if (cut || w->ranks[to].state == RANK_DEAD) {
    end_wire(w, from, to, cut ? world_dial_patience(w) : transit(w));
    return;
  }
  memory_wire *out = wire(w, from, to);
  if (!out->batch || out->arrival < w->now + w->network.latency ||
      out->batch->length + sizeof size + size > BATCH_BYTES) {
    plait_time dialling = out->arrival || is_connected(w, from, to) ? 0 : 2 * transit(w);
    out->arrival = PLAIT_MAX(out->arrival, next_visit(to, w->now + dialling + transit(w)));
    out->batch = malloc(sizeof(batch));
    out->batch->length = 0;
    world_schedule(w, (event){.time = out->arrival,
                              .kind = EVENT_NOTICES,
                              .rank = to,
                              .from = from,
                              .batch = out->batch});
  }
  char *end = out->batch->bytes + out->batch->length;
  memcpy(mempcpy(end, &size, sizeof size), notice, size);
  out->batch->length += sizeof size + size;
}

void memory_wire_deliver(world *w, const event *e) {
  simulated_rank *self = &w->ranks[e->rank];
  memory_wire *in = wire(w, e->from, e->rank);
  if (in->batch == e->batch) in->batch = NULL;
  /* A process that no longer has the communicator says so. */
  if (self->state == RANK_LEFT && !in->lost) end_wire(w, e->from, e->rank, transit(w));
  for (size_t at = 0, size; self->state == RANK_RUNS && !in->lost && at < e->batch->length;
       at += sizeof size + size) {
    in->heard = true;
    memcpy(&size, e->batch->bytes + at, sizeof size);
    if (!plait_monitor_receive(&self->comm.monitor, e->from, e->batch->bytes + at + sizeof size,
                               size, w->now))
      cr_assert_fail("a notice of rank %d's was refused", e->from);
  }
  free(e->batch);
}

void memory_wire_report_end(world *w, const event *e) {
  plait_monitor *monitor = &w->ranks[e->rank].comm.monitor;
  const simulated_rank *peer = &w->ranks[e->from];
  bool answered = peer->state == RANK_LEFT && peer->side == w->ranks[e->rank].side;
  if (!answered && wire(w, e->from, e->rank)->heard)
    plait_monitor_died(monitor, e->from);
  else
    plait_monitor_gone(monitor, e->from,
                       answered || is_connected(w, e->rank, e->from) ? NULL : "refused");
}

void memory_wires_end(world *w, int32_t dead) {
  for (int32_t rank = 0; rank < w->options.size; rank++) {
    if (w->ranks[rank].side != w->ranks[dead].side) continue;
    bool connected = is_connected(w, rank, dead);
    wire(w, dead, rank)->lost |= !connected;
    if (connected || wire(w, rank, dead)->arrival) end_wire(w, rank, dead, transit(w));
  }
}

void memory_wires_cut(world *w) {
  for (int32_t rank = 0; rank < w->options.size; rank++) {
    for (int32_t peer = 0; peer < w->options.size; peer++) {
      if (w->ranks[rank].side == w->ranks[peer].side) continue;
      wire(w, rank, peer)->lost = true;
      if (is_connected(w, rank, peer))
        end_wire(w, rank, peer, world_silence(w));
      else if (wire(w, rank, peer)->arrival)
        end_wire(w, rank, peer, world_dial_patience(w));
    }
  }
}
