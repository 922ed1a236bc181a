/* The in-memory transport: a queue each way, whose messages arrive when the cost model says. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/job.h"
#include "support/chunks.h"

typedef struct queued_message {
  struct queued_message *next;
  plait_time arrival;
  size_t bytes;
  uint64_t header[PLAIT_HEADER_BYTES / 8];
  char data[];
} queued_message;

typedef struct memory_link {
  plait_link link;
  simulated_rank *owner;
  struct memory_link *other;
  queued_message *first, *last; /* coming in */
  queued_message *reserved;
  int32_t queued, window;
  size_t queued_bytes, longest;
  bool partitioned;
  plait_time ends; /* when its owner's kernel knows that nothing more will come */
} memory_link;

/* What the buffers at the two ends of a socket hold, once the kernel has let them grow. */
enum { BUFFER_BYTES = 2 * 1024 * 1024 };

static bool is_full(const memory_link *receiver) {
  return receiver->queued >= receiver->window || receiver->queued_bytes >= BUFFER_BYTES;
}

static memory_link *as_memory(plait_link *link) { return PLAIT_CONTAINER(link, memory_link, link); }

static void *reserve(plait_link *link, size_t bytes) {
  memory_link *self = as_memory(link);
  const int32_t *host_of = self->owner->comm.executor.planner.topology.host_of;
  bool is_tcp = host_of[self->owner->comm.rank] != host_of[self->other->owner->comm.rank];
  if (bytes > (is_tcp ? PLAIT_TCP_MESSAGE_MAX : PLAIT_MESSAGE_MAX))
    cr_assert_fail("a message of %zu bytes does not fit its link", bytes);
  if (self->ends <= self->owner->job->now) link->ended |= POLLOUT;
  if (!self->reserved && is_full(self->other)) return NULL;
  const simulated_job *job = self->owner->job;
  if (!self->reserved)
    self->reserved = malloc(sizeof(queued_message) + (job->options.without_data ? 0 : bytes));
  return job->options.without_data ? job->nowhere : self->reserved->data;
}

static plait_time arrival_time(simulated_rank *from, simulated_rank *to, size_t bytes) {
  simulated_job *job = from->job;
  const int32_t *host_of = from->comm.executor.planner.topology.host_of;
  int32_t here = host_of[from->comm.rank], there = host_of[to->comm.rank];
  const cost_model *model = here == there ? &job->memory : &job->network;
  plait_time flow = cost_of_bytes(model, bytes), jitter = job_jitter(job, model);
  job_keep_busy(from, model->overhead);
  if (here == there) return (from->busy_until += flow) + model->latency + jitter;
  job->uplink_bytes[here] += PLAIT_HEADER_BYTES + bytes;
  if (job->options.without_data && !is_sending_last_chunk(&from->comm, to->comm.rank))
    job->shortest_message = PLAIT_MIN(job->shortest_message, bytes);
  plait_time start = PLAIT_MAX(from->busy_until, job->uplink_free[here]);
  job->uplink_free[here] = start + flow;
  /* Messages are charged in the order in which they are sent, which is not quite that in which they
   * would arrive, so the receiver's link is only kept from going above its rate. */
  job->downlink_free[there] = PLAIT_MAX(job->downlink_free[there], job->now) + flow;
  return PLAIT_MAX(start + flow, job->downlink_free[there]) + model->latency + jitter;
}

static bool send_message(plait_link *link, const void *header, const void *data, size_t bytes) {
  memory_link *self = as_memory(link), *other = self->other;
  void *buffer = reserve(link, bytes);
  if (!buffer) return false;
  queued_message *p = self->reserved;
  self->reserved = NULL;
  if (data != buffer && bytes > 0 && !self->owner->job->options.without_data)
    memcpy(buffer, data, bytes);
  memcpy(p->header, header, sizeof p->header);
  p->next = NULL;
  p->bytes = bytes;
  p->arrival = self->partitioned ? PLAIT_NEVER : arrival_time(self->owner, other->owner, bytes);
  *(other->first ? &other->last->next : &other->first) = p;
  other->last = p;
  other->queued++;
  other->queued_bytes += bytes;
  if (bytes > other->longest) other->owner->link_buffer_bytes += bytes - other->longest;
  other->longest = PLAIT_MAX(other->longest, bytes);
  if (!self->partitioned) job_wake(self->owner->job, other->owner->comm.rank, p->arrival);
  return true;
}

static bool receive_message(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected;
  memory_link *self = as_memory(link);
  queued_message *p = self->first;
  plait_time now = self->owner->job->now;
  if ((!p || p->arrival == PLAIT_NEVER) && self->ends <= now) link->ended = POLLIN | POLLOUT;
  if (!p || p->arrival > now) return false;
  *message = (plait_message){p->header, p->data, p->bytes};
  if (self->owner->job->options.without_data)
    message->data = into ? into : self->owner->job->nowhere;
  return true;
}

static void release(plait_link *link) {
  memory_link *self = as_memory(link);
  queued_message *p = self->first;
  self->first = p->next;
  simulated_job *job = self->owner->job;
  if (is_full(self)) job_wake(job, self->other->owner->comm.rank, job->now);
  self->queued--;
  self->queued_bytes -= p->bytes;
  free(p);
}

static void close_link(plait_link *link) {
  memory_link *self = as_memory(link);
  for (queued_message *next; self->first; self->first = next) {
    next = self->first->next;
    free(self->first);
  }
  free(self->reserved);
  free(self);
}

/* Reserving a new buffer for a reply takes the executor down the path that shared memory does. */
static const plait_transport transport = {.name = "memory",
                                          .reserve = reserve,
                                          .reserve_reply = reserve,
                                          .send = send_message,
                                          .receive = receive_message,
                                          .release = release,
                                          .close = close_link};

void memory_links_open(simulated_rank *dialler, plait_link_kind kind, simulated_rank *other) {
  simulated_job *job = dialler->job;
  memory_link *ends[2] = {malloc(sizeof(memory_link)), malloc(sizeof(memory_link))};
  const int32_t *host_of = dialler->comm.executor.planner.topology.host_of;
  simulated_rank *owners[2] = {dialler, other};
  for (int side = 0; side < 2; side++) {
    *ends[side] = (memory_link){.link.transport = &transport,
                                .owner = owners[side],
                                .other = ends[!side],
                                .ends = PLAIT_NEVER,
                                .window = job->options.seed ? 1 + (int32_t)job_random(job, 3) : 64};
    plait_link_table_insert(&owners[side]->comm.links, kind, owners[!side]->comm.rank,
                            &ends[side]->link);
    owners[side]->links++;
    owners[side]->network_links += host_of[dialler->comm.rank] != host_of[other->comm.rank];
    job_wake(job, owners[side]->comm.rank, job->now + 1);
  }
}

static void end_at(memory_link *self, plait_time time) {
  self->ends = PLAIT_MIN(self->ends, time);
  job_wake(self->owner->job, self->owner->comm.rank, time);
}

void memory_links_end(simulated_rank *gone) {
  const plait_link_table *links = &gone->comm.links;
  for (int32_t i = 0; i < links->size * PLAIT_LINK_KINDS; i++) {
    plait_link *link = links->entries[i].link;
    if (link && !as_memory(link)->partitioned) end_at(as_memory(link)->other, gone->job->now + 1);
  }
}

/* Half of the partitions break no link, as where data is in flight on a kernel before 6.15. */
void memory_links_partition(simulated_job *job) {
  bool breaks = job_random(job, 2);
  for (simulated_rank *owner = job->ranks; owner < job->ranks + job->options.size; owner++) {
    const plait_link_table *links = &owner->comm.links;
    for (int32_t i = 0; i < links->size * PLAIT_LINK_KINDS; i++) {
      memory_link *self = links->entries[i].link ? as_memory(links->entries[i].link) : NULL;
      if (!self || self->partitioned || self->other->owner->side == owner->side) continue;
      self->partitioned = true;
      for (queued_message *p = self->first; p; p = p->next)
        if (p->arrival > job->now) p->arrival = PLAIT_NEVER;
      if (breaks) end_at(self, job->now + job_time_to_break(job));
    }
  }
}
