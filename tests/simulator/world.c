/* The simulator's ranks: what their threads would do, and what can befall them. */
#include "simulator/world.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

/* Between two looks at something that a notice may never settle. */
#define LONGEST_PAUSE (200 * PLAIT_MILLISECOND)

static void check(plait_status status) {
  if (status != PLAIT_OK) cr_assert_fail("%s", plait_last_error());
}

uint64_t world_random(world *w, uint64_t bound) {
  w->random = plait_hash(w->random, 1);
  return (w->random >> 16) % bound;
}

static void wake_soon(world *w, int32_t rank) {
  world_wake(w, rank, w->now + (w->options.seed ? (plait_time)world_random(w, 100000) : 0));
}

/* ---- What a communicator asks of its surroundings ---- */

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

static void connect_link(simulated_rank *self, plait_port_kind kind, simulated_rank *other) {
  world *w = self->world;
  bool cut = self->side != other->side;
  if (!cut && other->state == RANK_RUNS) {
    memory_links_open(self, kind, other);
  } else if (cut || other->state != RANK_STOPPED) {
    world_schedule(w, (event){.time = w->now + (cut ? world_dial_patience(w) : w->network.latency),
                              .kind = EVENT_REFUSED,
                              .rank = self->comm.rank,
                              .from = other->comm.rank});
  }
}

static void dial(void *user, plait_port_kind kind, int32_t peer) {
  simulated_rank *self = user;
  world *w = self->world;
  if (!w->options.seed) {
    connect_link(self, kind, &w->ranks[peer]);
    return;
  }
  plait_time handshake = (plait_time)world_random(w, 8 * (uint64_t)w->network.latency);
  world_schedule(w, (event){.time = w->now + handshake,
                            .kind = EVENT_DIAL,
                            .rank = self->comm.rank,
                            .from = peer,
                            .port = kind});
}

/* ---- A rank's life ---- */

static void set_alarm(simulated_rank *self, plait_time when) {
  if (self->alarm > self->world->now && self->alarm <= when) return;
  self->alarm = when;
  world_schedule(self->world, (event){.time = when, .kind = EVENT_ALARM, .rank = self->comm.rank});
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

static void enter_stage(simulated_rank *self, rank_stage stage) {
  self->stage = stage;
  self->entered[stage] = self->world->now;
}

static void settle(simulated_rank *self) {
  plait_monitor *monitor = &self->comm.monitor;
  if (!self->entered[STAGE_CREATING]) enter_stage(self, STAGE_CREATING);
  plait_monitor_start(monitor);
  plait_status status;
  if (plait_monitor_settled(monitor, self->entered[STAGE_CREATING], self->world->now, &status))
    enter_stage(self, status == PLAIT_OK ? STAGE_CALLING : STAGE_LEAVING);
}

static void make_calls(simulated_rank *self) {
  bool busy = drive(self, self->comm.sequence.lane, &self->stalls[0], has_collectives);
  busy |= drive(self, self->comm.mailbox.lane, &self->stalls[1], has_transfers);
  if (busy || !self->shrinks) return;
  enter_stage(self, STAGE_SHRINKING);
  plait_monitor_join(&self->comm.monitor, self->world->now);
  self->world->shrink_steps++;
}

static void shrink(simulated_rank *self) {
  world *w = self->world;
  plait_monitor *monitor = &self->comm.monitor;
  while ((self->agreement = plait_monitor_agree(monitor, w->now)) == PLAIT_AGREEMENT_REACHED) {
    plait_monitor_confirm(monitor, w->now);
    w->shrink_steps++;
  }
  if (self->agreement == PLAIT_AGREEMENT_OPEN) return;
  enter_stage(self, STAGE_SHRUNK);
  if (self->agreement == PLAIT_AGREEMENT_CONFIRMED) {
    int32_t *ranks = malloc((size_t)w->options.size * sizeof *ranks);
    self->verdicts = calloc((size_t)w->options.size, sizeof *self->verdicts);
    for (int32_t i = plait_monitor_survivors(monitor, ranks); i-- > 0;)
      self->verdicts[ranks[i]] =
          plait_monitor_lost_meanwhile(monitor, ranks[i]) ? COUNTED_BUT_LOST : COUNTED_IN;
    free(ranks);
  }
  if (self->leaves) enter_stage(self, STAGE_LEAVING);
}

static void leave(simulated_rank *self) {
  plait_status status;
  self->departure.began = self->entered[STAGE_LEAVING];
  if (!plait_monitor_depart(&self->comm.monitor, &self->departure, true, self->world->now, &status))
    return;
  self->state = RANK_LEFT;
  memory_links_end(self);
}

static void step(simulated_rank *self) {
  self->woken = false;
  if (self->stage == STAGE_CREATING) settle(self);
  if (self->stage == STAGE_CALLING) make_calls(self);
  if (self->stage == STAGE_SHRINKING) shrink(self);
  if (self->stage == STAGE_LEAVING) leave(self);
  if (self->stage != STAGE_CALLING && self->stage != STAGE_SHRUNK)
    set_alarm(self, self->world->now + LONGEST_PAUSE);
}

static void happen(world *w, const event *e) {
  simulated_rank *self = &w->ranks[e->rank];
  if (e->kind == EVENT_NOTICES) memory_wire_deliver(w, e);
  if (self->state != RANK_RUNS) return;
  if (e->kind == EVENT_WIRE_ENDS) memory_wire_report_end(w, e);
  if (e->kind == EVENT_DIAL) connect_link(self, e->port, &w->ranks[e->from]);
  if (e->kind == EVENT_REFUSED) plait_monitor_gone(&self->comm.monitor, e->from, "refused");
  if (e->kind == EVENT_WAKE || (e->kind == EVENT_ALARM && e->time == self->alarm)) step(self);
}

bool world_advance(world *w, plait_time end) {
  if (w->event_count == 0 || w->events[0].time > end) return false;
  event e = world_take_event(w);
  w->now = PLAIT_MAX(w->now, e.time);
  simulated_rank *self = &w->ranks[e.rank];
  if (e.kind == EVENT_RESUME && self->state == RANK_STOPPED) {
    /* Its own thread runs before the one that reads what has come meanwhile. */
    self->state = RANK_RUNS;
    step(self);
  } else if (self->state != RANK_STOPPED) {
    happen(w, &e);
  } else if (e.kind != EVENT_WAKE && e.kind != EVENT_ALARM) {
    e.time = self->resumes;
    world_schedule(w, e);
  }
  return true;
}

void world_run(world *w, plait_time duration) {
  plait_time end = w->now + duration;
  while (world_advance(w, end)) continue;
  if (duration < PLAIT_NEVER) w->now = end;
}

/* ---- Faults ---- */

void world_kill(world *w, int32_t rank) {
  w->ranks[rank].state = RANK_DEAD;
  memory_links_end(&w->ranks[rank]);
  memory_wires_end(w, rank);
}

void world_stop(world *w, int32_t rank, plait_time until) {
  w->ranks[rank].state = RANK_STOPPED;
  w->ranks[rank].resumes = until;
  world_schedule(w, (event){.time = until, .kind = EVENT_RESUME, .rank = rank});
}

void world_cut(world *w, const bool *severed) {
  for (int32_t rank = 0; rank < w->options.size; rank++)
    w->ranks[rank].side = 2 * w->ranks[rank].side + severed[rank];
  memory_links_cut(w);
  memory_wires_cut(w);
}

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
  wake_soon(w, rank);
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
               .context.isa = plait_isa_choose(PLAIT_ISA_AUTO),
               .ranks = calloc(size, sizeof *w->ranks),
               .uplink_free = calloc(size, sizeof(plait_time)),
               .downlink_free = calloc(size, sizeof(plait_time)),
               .wires = calloc(size * size, sizeof *w->wires),
               .entries = calloc(2 * size + PLAIT_EXECUTOR_WAITS, sizeof *w->entries),
               .awaited = calloc(2 * size + PLAIT_EXECUTOR_WAITS, sizeof *w->awaited)};
  for (int32_t rank = 0; rank < options.size; rank++) {
    simulated_rank *self = &w->ranks[rank];
    self->world = w;
    self->comm = (plait_comm){.context = &w->context, .rank = rank, .size = options.size};
    check(plait_comm_assemble(
        &self->comm, hosts, networked, options.timeout ? options.timeout : 60 * PLAIT_SECOND,
        (plait_monitor_hooks){self, memory_wire_send, flush_notices, on_change, locate}, dial));
  }
  free(hosts);
  for (int32_t rank = 0; rank < options.size; rank++) wake_soon(w, rank);
  if (!options.unsettled) world_run(w, PLAIT_NEVER);
  return w;
}

void world_destroy(world *w) {
  world_forget_requests(w);
  for (int32_t rank = 0; rank < w->options.size; rank++) {
    plait_comm_disassemble(&w->ranks[rank].comm);
    free(w->ranks[rank].verdicts);
  }
  for (size_t i = 0; i < w->event_count; i++) free(w->events[i].batch);
  void *arrays[] = {w->events, w->ranks,   w->uplink_free, w->downlink_free,
                    w->wires,  w->entries, w->awaited};
  for (size_t i = 0; i < PLAIT_LENGTH(arrays); i++) free(arrays[i]);
  free(w);
}
