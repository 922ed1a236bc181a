/* The in-memory arena. A message can be read once the cost model says that it has been written. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/job.h"

enum { MOST_KEPT = 8, KEPT_BYTES = 4 * PLAIT_ARENA_MESSAGE_MAX };

#define LEFT UINT64_MAX

typedef struct {
  uint64_t step;
  plait_time arrival;
  size_t bytes;
  uint64_t header[PLAIT_HEADER_BYTES / 8];
  char *data;
} publication;

/* A member's end. The job owns it, as others read from it after it has closed. */
typedef struct memory_arena {
  plait_arena arena;
  simulated_rank *owner;
  uint64_t published, released;
  publication kept[MOST_KEPT]; /* oldest first, and then the one that is reserved */
  int32_t kept_count, window;
  int32_t awaited;     /* the member whose message or release it needs, for each, or -1 */
  int32_t slowest;     /* likewise */
  plait_time wakes_at; /* for a message that is being written */
  plait_link links[2];
} memory_arena;

static memory_arena *as_memory(plait_arena *arena) {
  return PLAIT_CONTAINER(arena, memory_arena, arena);
}

static const plait_topology *topology_of(const simulated_rank *rank) {
  return &rank->comm.executor.planner.topology;
}

static int32_t count_members(const simulated_rank *rank) {
  return plait_topology_ranks_on(topology_of(rank), topology_of(rank)->host_of[rank->comm.rank]);
}

/* The ends of a host lie side by side. */
static memory_arena *end_of(const memory_arena *self, int32_t member) {
  const plait_topology *topology = topology_of(self->owner);
  return &self->owner->job
              ->arenas[topology->host_start[topology->host_of[self->owner->comm.rank]] + member];
}

static int32_t own_member(const memory_arena *self) {
  return plait_topology_member(topology_of(self->owner), self->owner->comm.rank);
}

/* On a link, a byte is written once and read once in the time that the model gives it. */
static void charge_for_copy(simulated_rank *rank, size_t bytes) {
  job_keep_busy(rank, cost_of_bytes(&rank->job->memory, bytes) / 2);
}

static void wake_waiters(memory_arena *self, bool for_release, plait_time when) {
  int32_t own = own_member(self);
  for (memory_arena *other = end_of(self, 0), *end = other + count_members(self->owner);
       other < end; other++) {
    int32_t *awaited = for_release ? &other->slowest : &other->awaited;
    if (!other->owner || *awaited != own) continue;
    if (!for_release) *awaited = -1;
    job_wake(self->owner->job, other->owner->comm.rank, when);
  }
}

static bool has_room(const memory_arena *self, size_t bytes) {
  for (int32_t i = 0; i < self->kept_count; i++) bytes += self->kept[i].bytes;
  return self->kept_count < self->window && bytes <= KEPT_BYTES;
}

static void free_released(memory_arena *self) {
  int32_t slowest = 0;
  for (int32_t member = count_members(self->owner); member-- > 0;)
    if (end_of(self, member)->released < end_of(self, slowest)->released) slowest = member;
  self->slowest = slowest;
  while (self->kept_count > 0 && self->kept->step <= end_of(self, slowest)->released) {
    free(self->kept->data);
    memmove(self->kept, self->kept + 1, (size_t)--self->kept_count * sizeof *self->kept);
  }
}

static char *reserve(plait_arena *arena, size_t bytes) {
  memory_arena *self = as_memory(arena);
  if (bytes > PLAIT_ARENA_MESSAGE_MAX) cr_assert_fail("%zu bytes do not fit an arena", bytes);
  if (!has_room(self, bytes)) free_released(self);
  if (!has_room(self, bytes)) return NULL;
  self->slowest = -1;
  publication *next = &self->kept[self->kept_count];
  *next = (publication){.step = self->published + 1, .bytes = bytes};
  if (self->owner->job->options.without_data) return self->owner->job->nowhere;
  return next->data = memset(malloc(bytes + 1), 0xa5, bytes);
}

static void write_data(plait_arena *arena, char *to, const void *from, size_t bytes) {
  simulated_rank *owner = as_memory(arena)->owner;
  if (!owner->job->options.without_data) memcpy(to, from, bytes);
  charge_for_copy(owner, bytes);
}

static void publish(plait_arena *arena, const void *header) {
  memory_arena *self = as_memory(arena);
  simulated_job *job = self->owner->job;
  publication *next = &self->kept[self->kept_count++];
  memcpy(next->header, header, sizeof next->header);
  job_keep_busy(self->owner, job->memory.overhead);
  next->arrival = self->owner->busy_until + job->memory.latency + job_jitter(job, &job->memory);
  self->published++;
  wake_waiters(self, false, next->arrival);
}

static void skip(plait_arena *arena) { as_memory(arena)->published++; }

static bool read_message(plait_arena *arena, int32_t member, size_t offset, size_t bytes,
                         void *into, plait_message *message) {
  memory_arena *self = as_memory(arena), *theirs = end_of(self, member);
  simulated_job *job = self->owner->job;
  const publication *found = theirs->kept, *end = found + theirs->kept_count;
  while (found < end && found->step != self->released + 1) found++;
  if (found == end) {
    self->awaited = member;
    return false;
  }
  if (found->arrival > job->now) {
    if (self->wakes_at != found->arrival) job_wake(job, self->owner->comm.rank, found->arrival);
    self->wakes_at = found->arrival;
    return false;
  }
  offset = PLAIT_MIN(offset, found->bytes);
  bytes = PLAIT_MIN(bytes, found->bytes - offset);
  char *data = found->data ? found->data + offset : into ? into : job->nowhere;
  *message = (plait_message){found->header, data, bytes};
  charge_for_copy(self->owner, bytes);
  return true;
}

static void release(plait_arena *arena) {
  memory_arena *self = as_memory(arena);
  self->released++;
  wake_waiters(self, true, self->owner->job->now);
}

static int32_t slowest_reader(plait_arena *arena) { return as_memory(arena)->slowest; }

static plait_link *link_to_wait_on(plait_arena *arena, int32_t member, short direction) {
  memory_arena *self = as_memory(arena);
  plait_link *link = &self->links[direction == POLLOUT];
  link->ended = end_of(self, member)->released == LEFT ? direction : 0;
  return link;
}

static void close_end(plait_arena *arena) { (void)arena; }

static const plait_arena_transport transport = {.reserve = reserve,
                                                .write = write_data,
                                                .publish = publish,
                                                .skip = skip,
                                                .read = read_message,
                                                .release = release,
                                                .slowest_reader = slowest_reader,
                                                .link_to_wait_on = link_to_wait_on,
                                                .close = close_end};

void memory_arena_create(void *first_rank) {
  simulated_rank *first = first_rank;
  simulated_job *job = first->job;
  const plait_topology *topology = topology_of(first);
  if (!job->arenas) job->arenas = calloc((size_t)topology->size, sizeof *job->arenas);
  for (int32_t member = 0; member < count_members(first); member++)
    job_schedule(job, (event){.time = job->now + job_jitter(job, &job->network),
                              .kind = EVENT_ARENA,
                              .rank = plait_topology_rank_on(
                                  topology, topology->host_of[first->comm.rank], member)});
}

void memory_arena_open(simulated_rank *rank) {
  simulated_job *job = rank->job;
  memory_arena *self = &job->arenas[topology_of(rank)->position_of[rank->comm.rank]];
  *self = (memory_arena){.arena.transport = &transport,
                         .owner = rank,
                         .window = job->options.seed ? 1 + (int32_t)job_random(job, 3) : MOST_KEPT,
                         .awaited = -1,
                         .slowest = -1};
  rank->comm.links.arena = &self->arena;
  rank->comm.links.arena_is_open = true;
  job_wake(job, rank->comm.rank, job->now);
}

void memory_arena_leave(simulated_rank *rank) {
  if (!rank->comm.links.arena) return;
  memory_arena *self = as_memory(rank->comm.links.arena);
  self->released = LEFT;
  wake_waiters(self, false, rank->job->now);
  wake_waiters(self, true, rank->job->now);
}

void memory_arenas_free(simulated_job *job) {
  for (int32_t position = 0; job->arenas && position < job->options.size; position++)
    for (int32_t i = 0; i < job->arenas[position].kept_count; i++)
      free(job->arenas[position].kept[i].data);
  free(job->arenas);
}
