/* The in-memory transport: a queue each way, whose messages arrive when the cost model says. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/world.h"

typedef struct parcel {
  struct parcel *next;
  plait_time arrival;
  size_t bytes;
  uint64_t header[PLAIT_HEADER_BYTES / 8];
  char data[];
} parcel;

typedef struct memory_link {
  plait_link link;
  simulated_rank *owner;
  struct memory_link *other;
  parcel *first, *last; /* coming in */
  parcel *reserved;
  int32_t queued, window;
  bool cut;
  plait_time ends; /* when its owner's kernel knows that nothing more will come */
} memory_link;

static memory_link *as_memory(plait_link *link) { return PLAIT_CONTAINER(link, memory_link, link); }

static void *reserve(plait_link *link, size_t bytes) {
  memory_link *self = as_memory(link);
  if (bytes > PLAIT_MESSAGE_MAX) cr_assert_fail("a message of %zu bytes fits no link", bytes);
  if (self->ends <= self->owner->world->now) link->ended |= POLLOUT;
  if (!self->reserved && self->other->queued >= self->other->window) return NULL;
  if (!self->reserved) self->reserved = malloc(sizeof(parcel) + bytes);
  return self->reserved->data;
}

static plait_time arrival_time(simulated_rank *from, simulated_rank *to, size_t bytes) {
  world *w = from->world;
  const int32_t *host_of = from->comm.by_hosts.topology.host_of;
  int32_t here = host_of[from->comm.rank], there = host_of[to->comm.rank];
  const cost_model *model = here == there ? &w->memory : &w->network;
  plait_time flow = (plait_time)((double)bytes / model->bytes_per_us * PLAIT_MICROSECOND);
  plait_time jitter = w->options.seed ? (plait_time)world_random(w, 8 * model->latency) : 0;
  from->busy_until = PLAIT_MAX(from->busy_until, w->now) + model->overhead;
  if (here == there) return (from->busy_until += flow) + model->latency + jitter;
  plait_time start = PLAIT_MAX(from->busy_until, w->uplink_free[here]);
  w->uplink_free[here] = start + flow;
  /* Messages are charged in the order in which they are sent, which is not quite that in which they
   * would arrive, so the receiver's link is only kept from going above its rate. */
  w->downlink_free[there] = PLAIT_MAX(w->downlink_free[there], w->now) + flow;
  return PLAIT_MAX(start + flow, w->downlink_free[there]) + model->latency + jitter;
}

static bool send_parcel(plait_link *link, const void *header, const void *data, size_t bytes) {
  memory_link *self = as_memory(link), *other = self->other;
  void *buffer = reserve(link, bytes);
  if (!buffer) return false;
  parcel *p = self->reserved;
  self->reserved = NULL;
  if (data != buffer && bytes > 0) memcpy(buffer, data, bytes);
  memcpy(p->header, header, sizeof p->header);
  p->next = NULL;
  p->bytes = bytes;
  p->arrival = self->cut ? PLAIT_NEVER : arrival_time(self->owner, other->owner, bytes);
  *(other->first ? &other->last->next : &other->first) = p;
  other->last = p;
  other->queued++;
  if (!self->cut) world_wake(self->owner->world, other->owner->comm.rank, p->arrival);
  return true;
}

static bool receive_parcel(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected, (void)into;
  memory_link *self = as_memory(link);
  parcel *p = self->first;
  plait_time now = self->owner->world->now;
  if ((!p || p->arrival == PLAIT_NEVER) && self->ends <= now) link->ended = POLLIN | POLLOUT;
  if (!p || p->arrival > now) return false;
  *message = (plait_message){p->header, p->data, p->bytes};
  return true;
}

static void release(plait_link *link) {
  memory_link *self = as_memory(link);
  parcel *p = self->first;
  self->first = p->next;
  free(p);
  world *w = self->owner->world;
  if (self->queued-- == self->window) world_wake(w, self->other->owner->comm.rank, w->now);
}

static void close_link(plait_link *link) {
  memory_link *self = as_memory(link);
  for (parcel *next; self->first; self->first = next) {
    next = self->first->next;
    free(self->first);
  }
  free(self->reserved);
  free(self);
}

/* Lending a new buffer as a reply takes the executor down the path that shared memory does. */
static const plait_transport transport = {.name = "memory",
                                          .reserve = reserve,
                                          .reserve_reply = reserve,
                                          .send = send_parcel,
                                          .receive = receive_parcel,
                                          .release = release,
                                          .close = close_link};

void memory_links_open(simulated_rank *dialler, plait_port_kind kind, simulated_rank *other) {
  world *w = dialler->world;
  memory_link *ends[2] = {malloc(sizeof(memory_link)), malloc(sizeof(memory_link))};
  simulated_rank *owners[2] = {dialler, other};
  for (int side = 0; side < 2; side++) {
    *ends[side] = (memory_link){.link.transport = &transport,
                                .owner = owners[side],
                                .other = ends[!side],
                                .ends = PLAIT_NEVER,
                                .window = w->options.seed ? 1 + (int32_t)world_random(w, 3) : 64};
    bool inbound = side == 1 && kind == PLAIT_PORT_OUTBOUND;
    plait_ports_attach(&owners[side]->comm.ports, inbound ? PLAIT_PORT_INBOUND : kind,
                       owners[!side]->comm.rank, &ends[side]->link);
    owners[side]->links++;
    world_wake(w, owners[side]->comm.rank, w->now + 1);
  }
}

static void end_at(memory_link *self, plait_time time) {
  self->ends = PLAIT_MIN(self->ends, time);
  world_wake(self->owner->world, self->owner->comm.rank, time);
}

void memory_links_end(simulated_rank *gone) {
  const plait_ports *ports = &gone->comm.ports;
  for (int32_t i = 0; i < ports->size * PLAIT_PORT_KINDS; i++) {
    plait_link *link = ports->ports[i].link;
    if (link && !as_memory(link)->cut) end_at(as_memory(link)->other, gone->world->now + 1);
  }
}

/* Half of the cuts break no link, as where data is in flight on a kernel before 6.15. */
void memory_links_cut(world *w) {
  bool breaks = world_random(w, 2);
  for (simulated_rank *owner = w->ranks; owner < w->ranks + w->options.size; owner++) {
    const plait_ports *ports = &owner->comm.ports;
    for (int32_t i = 0; i < ports->size * PLAIT_PORT_KINDS; i++) {
      memory_link *self = ports->ports[i].link ? as_memory(ports->ports[i].link) : NULL;
      if (!self || self->cut || self->other->owner->side == owner->side) continue;
      self->cut = true;
      for (parcel *p = self->first; p; p = p->next)
        if (p->arrival > w->now) p->arrival = PLAIT_NEVER;
      if (breaks) end_at(self, w->now + world_silence(w));
    }
  }
}
