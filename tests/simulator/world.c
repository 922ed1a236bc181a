/* The simulator's clock, its queue of events, and the stand-ins for threads and control wires. */
#include "simulator/world.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum { EVENT_WAKE, EVENT_ALARM, EVENT_NOTICE, EVENT_DIED, EVENT_REFUSED } event_kind;

typedef struct event {
  plait_time time;
  uint64_t order;
  event_kind kind;
  int32_t rank, from;
  uint32_t size;
  void *notice;
} event;

static void check(plait_status status) {
  if (status != PLAIT_OK) cr_assert_fail("%s", plait_last_error());
}

uint64_t world_random(world *w, uint64_t bound) {
  w->random = plait_hash(w->random, 1);
  return (w->random >> 16) % bound;
}

/* ---- Events, in a binary heap ---- */

static bool is_before(const event *a, const event *b) {
  return a->time != b->time ? a->time < b->time : a->order < b->order;
}

static void schedule(world *w, event e) {
  if (w->event_count == w->event_capacity) {
    w->event_capacity = 2 * w->event_capacity + 64;
    event *larger = realloc(w->events, w->event_capacity * sizeof e);
    if (!larger) abort();
    w->events = larger;
  }
  e.order = w->events_made++;
  size_t at = w->event_count++;
  for (; at > 0 && is_before(&e, &w->events[(at - 1) / 2]); at = (at - 1) / 2)
    w->events[at] = w->events[(at - 1) / 2];
  w->events[at] = e;
}

static event take_event(world *w) {
  event first = w->events[0], last = w->events[--w->event_count];
  size_t at = 0;
  for (size_t child; (child = 2 * at + 1) < w->event_count; at = child) {
    child += child + 1 < w->event_count && is_before(&w->events[child + 1], &w->events[child]);
    if (!is_before(&w->events[child], &last)) break;
    w->events[at] = w->events[child];
  }
  w->events[at] = last;
  return first;
}

void world_wake(world *w, int32_t rank, plait_time when) {
  schedule(w, (event){.time = when, .kind = EVENT_WAKE, .rank = rank});
}

/* ---- What a communicator's threads and sockets would do ---- */

static plait_time *wire(world *w, int32_t from, int32_t to) {
  return &w->wire_free[(size_t)from * (size_t)w->options.size + (size_t)to];
}

static void send_on_wire(world *w, event e) {
  plait_time *last = wire(w, e.from, e.rank);
  plait_time jitter = (plait_time)world_random(w, 4 * (uint64_t)w->network.latency);
  e.time = *last = PLAIT_MAX(*last, w->now + w->network.latency + jitter);
  schedule(w, e);
}

static void send_notice(void *user, int32_t to, const void *notice, size_t size) {
  simulated_rank *self = user;
  world *w = self->world;
  int32_t from = self->comm.rank;
  if (w->ranks[to].state != RANK_DEAD)
    send_on_wire(w, (event){.kind = EVENT_NOTICE,
                            .rank = to,
                            .from = from,
                            .size = (uint32_t)size,
                            .notice = memcpy(malloc(size), notice, size)});
  else if (!*wire(w, to, from))
    send_on_wire(w, (event){.kind = EVENT_REFUSED, .rank = from, .from = to});
}

static void flush_notices(void *user) { (void)user; }

static void on_change(void *user) {
  simulated_rank *self = user;
  if (!self->woken)
    world_wake(self->world, self->comm.rank, self->world->now + PLAIT_MICROSECOND * 20);
  self->woken = true;
}

static void locate(void *user, int32_t rank, char *text, size_t capacity) {
  (void)snprintf(text, capacity, "host %d",
                 ((simulated_rank *)user)->comm.by_hosts.topology.host_of[rank]);
}

static void dial(void *user, plait_port_kind kind, int32_t peer) {
  simulated_rank *self = user, *other = &self->world->ranks[peer];
  if (other->state == RANK_RUNS) memory_links_open(self, kind, other);
  if (other->state == RANK_DEAD)
    send_on_wire(self->world,
                 (event){.kind = EVENT_REFUSED, .rank = self->comm.rank, .from = peer});
}

static void set_alarm(simulated_rank *self, plait_time when) {
  if (self->alarm > self->world->now && self->alarm <= when) return;
  self->alarm = when;
  schedule(self->world, (event){.time = when, .kind = EVENT_ALARM, .rank = self->comm.rank});
}

/* True if the lane still has work. */
static bool drive(simulated_rank *self, plait_lane *lane, plait_stall *stall,
                  bool (*busy)(plait_comm *)) {
  world *w = self->world;
  for (; plait_lane_turn(lane); self->finished = w->now) *stall = (plait_stall){0};
  if (!busy(&self->comm)) return false;
  if (!stall->since) stall->since = w->now;
  plait_time again = stall->since + 2 * PLAIT_MILLISECOND;
  if (w->now >= again) {
    plait_waits waits = {.entries = w->entries};
    lane->kind->list_waits(lane->work, &waits);
    plait_waits_summarise(&waits, w->awaited);
    if (plait_monitor_supervise(&self->comm.monitor, stall, &waits.call, w->now, &again)) {
      lane->kind->abandon(lane->work);
      self->finished = w->now;
      return false;
    }
  }
  set_alarm(self, again);
  return true;
}

static bool has_collectives(plait_comm *comm) { return comm->sequence.queue.first; }
static bool has_transfers(plait_comm *comm) { return comm->monitor.transfers_pending > 0; }

static void go_on_shrinking(simulated_rank *self) {
  plait_monitor *monitor = &self->comm.monitor;
  plait_time now = self->world->now;
  if (self->agreement > PLAIT_AGREEMENT_REACHED) return;
  plait_monitor_join(monitor, now);
  self->agreement = plait_monitor_agree(monitor, now);
  if (self->agreement == PLAIT_AGREEMENT_REACHED) plait_monitor_confirm(monitor, now);
  self->finished = now;
  set_alarm(self, now + 50 * PLAIT_MILLISECOND);
}

static void step(simulated_rank *self) {
  self->woken = false;
  bool busy = drive(self, self->comm.sequence.lane, &self->stalls[0], has_collectives);
  busy |= drive(self, self->comm.mailbox.lane, &self->stalls[1], has_transfers);
  if (!busy && self->shrinks) go_on_shrinking(self);
}

static void happen(world *w, const event *e) {
  simulated_rank *self = &w->ranks[e->rank];
  plait_monitor *monitor = &self->comm.monitor;
  if (e->kind == EVENT_NOTICE &&
      !plait_monitor_receive(monitor, e->from, e->notice, e->size, w->now))
    cr_assert_fail("a notice of rank %d's was refused", e->from);
  if (e->kind == EVENT_DIED) plait_monitor_died(monitor, e->from);
  if (e->kind == EVENT_REFUSED) plait_monitor_gone(monitor, e->from, "refused");
  if (e->kind == EVENT_WAKE || (e->kind == EVENT_ALARM && e->time == self->alarm)) step(self);
}

void world_run(world *w, plait_time duration) {
  plait_time end = w->now + duration;
  while (w->event_count > 0 && w->events[0].time <= end) {
    event e = take_event(w);
    w->now = PLAIT_MAX(w->now, e.time);
    if (w->ranks[e.rank].state == RANK_RUNS) happen(w, &e);
    free(e.notice); /* NOLINT(clang-analyzer-unix.Malloc): each event leaves the heap once */
  }
  if (duration < PLAIT_NEVER) w->now = end;
}

void world_kill(world *w, int32_t rank) {
  w->ranks[rank].state = RANK_DEAD;
  memory_links_end(&w->ranks[rank]);
  for (int32_t peer = 0; peer < w->options.size; peer++) {
    event_kind kind = *wire(w, rank, peer) ? EVENT_DIED : EVENT_REFUSED;
    if (kind == EVENT_DIED || *wire(w, peer, rank))
      send_on_wire(w, (event){.kind = kind, .rank = peer, .from = rank});
  }
}

void world_stop(world *w, int32_t rank) { w->ranks[rank].state = RANK_STOPPED; }

void world_shrink(world *w, int32_t rank) {
  w->ranks[rank].shrinks = true;
  world_wake(w, rank, w->now);
}

/* ---- Calls ---- */

static plait_request *new_request(world *w, int32_t rank) {
  simulated_rank *self = &w->ranks[rank];
  plait_request *request = malloc(sizeof *request);
  if (self->request_count == MOST_REQUESTS || !request) abort();
  plait_request_init(request, 0);
  request->direct = true;
  world_wake(w, rank, w->now + (w->options.seed ? (plait_time)world_random(w, 100000) : 0));
  return self->requests[self->request_count++] = request;
}

plait_request *world_collective(world *w, int32_t rank, plait_arguments arguments) {
  plait_comm *comm = &w->ranks[rank].comm;
  plait_request *request = new_request(w, rank);
  check(plait_arguments_check(comm, &arguments, request));
  plait_sequence_work.admit(&comm->sequence, request);
  return request;
}

plait_request *world_transfer(world *w, int32_t rank, const DLTensor *tensor,
                              plait_postal_call call) {
  plait_request *request = new_request(w, rank);
  request->postal = call;
  check(plait_view_init(request->views, tensor, "tensor", !call.sends));
  plait_mailbox_work.admit(&w->ranks[rank].comm.mailbox, request);
  return request;
}

void world_forget_requests(world *w) {
  for (simulated_rank *self = w->ranks; self < w->ranks + w->options.size; self++) {
    for (; self->request_count > 0; self->request_count--) {
      free(self->requests[self->request_count - 1]->arrays);
      free(self->requests[self->request_count - 1]);
    }
  }
}

/* ---- The world's life ---- */

world *world_create(world_options options) {
  size_t size = (size_t)options.size;
  world *w = calloc(1, sizeof *w);
  uint64_t *hosts = malloc(size * sizeof *hosts);
  bool networked = false;
  for (size_t rank = 0; rank < size; rank++) {
    hosts[rank] = options.hosts ? options.hosts[rank] : rank;
    networked |= hosts[rank] != hosts[0];
  }
  /* The network is 25 Gbit/s Ethernet under TCP. */
  *w = (world){.options = options,
               .memory = {300, 50, 10000},
               .network = {20 * PLAIT_MICROSECOND, 2 * PLAIT_MICROSECOND, 3000},
               .random = options.seed,
               .now = PLAIT_SECOND,
               .node.isa = plait_isa_choose(PLAIT_ISA_AUTO),
               .ranks = calloc(size, sizeof *w->ranks),
               .uplink_free = calloc(size, sizeof(plait_time)),
               .downlink_free = calloc(size, sizeof(plait_time)),
               .wire_free = calloc(size * size, sizeof(plait_time)),
               .entries = calloc(2 * size + PLAIT_EXECUTOR_WAITS, sizeof *w->entries),
               .awaited = calloc(2 * size + PLAIT_EXECUTOR_WAITS, sizeof *w->awaited)};
  for (int32_t rank = 0; rank < options.size; rank++) {
    simulated_rank *self = &w->ranks[rank];
    self->world = w;
    self->comm = (plait_comm){.node = &w->node, .rank = rank, .size = options.size};
    check(plait_comm_assemble(
        &self->comm, hosts, networked, options.timeout ? options.timeout : 60 * PLAIT_SECOND,
        (plait_monitor_hooks){self, send_notice, flush_notices, on_change, locate}, dial));
  }
  free(hosts);
  for (int32_t rank = 0; rank < options.size; rank++)
    plait_monitor_start(&w->ranks[rank].comm.monitor);
  world_run(w, PLAIT_NEVER);
  return w;
}

void world_destroy(world *w) {
  world_forget_requests(w);
  for (int32_t rank = 0; rank < w->options.size; rank++)
    plait_comm_disassemble(&w->ranks[rank].comm);
  for (size_t i = 0; i < w->event_count; i++) free(w->events[i].notice);
  void *arrays[] = {w->events,    w->ranks,   w->uplink_free, w->downlink_free,
                    w->wire_free, w->entries, w->awaited};
  for (size_t i = 0; i < PLAIT_LENGTH(arrays); i++) free(arrays[i]);
  free(w);
}
