/* Control connections in memory. Like real ones they are dialled by their first message, keep
 * order, and carry what is sent close together in one piece. A reset loses none of their messages,
 * so here it is only the delay of dialling again. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/job.h"
#include "socket/options.h"

enum { BATCH_BYTES = 4000, BATCHES_PER_RESET = 50 };
#define POLL_PERIOD (100 * PLAIT_MICROSECOND)

/* Messages, each after its size. */
typedef struct batch {
  size_t length;
  char bytes[BATCH_BYTES];
} batch;

plait_time job_connect_timeout(const simulated_job *job) {
  return plait_socket_connect_timeout(job->ranks[0].comm.control.timeout, PLAIT_DEFAULT_KEEPALIVE);
}

/* The peer's host was last heard at most one keep-alive before the partition. */
plait_time job_time_to_break(simulated_job *job) {
  return PLAIT_DEFAULT_KEEPALIVE - (plait_time)job_random(job, PLAIT_DEFAULT_KEEPALIVE / 10);
}

static control_connection *connection(simulated_job *job, int32_t from, int32_t to) {
  return &job->connections[(size_t)from * (size_t)job->options.size + (size_t)to];
}

static bool is_connected(simulated_job *job, int32_t a, int32_t b) {
  return connection(job, a, b)->heard || connection(job, b, a)->heard;
}

static plait_time transit(simulated_job *job) {
  return job->network.latency + (plait_time)job_random(job, 4 * (uint64_t)job->network.latency);
}

/* A rank's thread reads all its connections at one go, which also keeps the simulator in cache. */
static plait_time next_poll(int32_t rank, plait_time arrival) {
  plait_time phase = (plait_time)(plait_hash(0, (uint64_t)rank) % POLL_PERIOD);
  return arrival + (POLL_PERIOD - (arrival + phase) % POLL_PERIOD);
}

/* `rank` learns it after what `peer` has sent. */
static void end_connection(simulated_job *job, int32_t rank, int32_t peer, plait_time delay) {
  if (connection(job, rank, peer)->ending) return;
  connection(job, rank, peer)->ending = true;
  job_schedule(job,
               (event){.time = PLAIT_MAX(job->now + delay, connection(job, peer, rank)->arrival),
                       .kind = EVENT_CONNECTION_ENDS,
                       .rank = rank,
                       .from = peer});
}

void control_connection_send(void *rank, int32_t to, const void *message, size_t size) {
  simulated_rank *self = rank;
  simulated_job *job = self->job;
  int32_t from = self->comm.rank;
  bool partitioned = self->side != job->ranks[to].side;
  if (partitioned || job->ranks[to].state == RANK_DEAD) {
    end_connection(job, from, to, partitioned ? job_connect_timeout(job) : transit(job));
    return;
  }
  control_connection *out = connection(job, from, to);
  if (!out->batch || out->arrival < job->now + job->network.latency ||
      out->batch->length + sizeof size + size > BATCH_BYTES) {
    bool is_reset = job->options.seed && job_random(job, BATCHES_PER_RESET) == 0;
    bool is_open = !is_reset && (out->arrival || is_connected(job, from, to));
    plait_time dialling = is_open ? 0 : 2 * transit(job);
    out->arrival = PLAIT_MAX(out->arrival, next_poll(to, job->now + dialling + transit(job)));
    out->batch = malloc(sizeof(batch));
    out->batch->length = 0;
    job_schedule(job, (event){.time = out->arrival,
                              .kind = EVENT_CONTROL_MESSAGES,
                              .rank = to,
                              .from = from,
                              .batch = out->batch});
  }
  char *end = out->batch->bytes + out->batch->length;
  memcpy(mempcpy(end, &size, sizeof size), message, size);
  out->batch->length += sizeof size + size;
}

void control_connection_deliver(simulated_job *job, const event *e) {
  simulated_rank *self = &job->ranks[e->rank];
  control_connection *in = connection(job, e->from, e->rank);
  if (in->batch == e->batch) in->batch = NULL;
  /* A process that no longer has the communicator says so. */
  if (self->state == RANK_LEFT && !in->lost) end_connection(job, e->from, e->rank, transit(job));
  for (size_t at = 0, size; self->state == RANK_RUNS && !in->lost && at < e->batch->length;
       at += sizeof size + size) {
    in->heard = true;
    memcpy(&size, e->batch->bytes + at, sizeof size);
    const char *message = e->batch->bytes + at + sizeof size;
    if (plait_survey_receive(&self->comm.survey, e->from, message, size, job->now)) continue;
    plait_control_receipt receipt =
        plait_control_receive(&self->comm.control, e->from, message, size, job->now);
    if (receipt == PLAIT_RECEIVED_DRAIN_REQUEST) job_drain(self);
    if (receipt == PLAIT_RECEIVED_MALFORMED)
      cr_assert_fail("a message of rank %d's was refused", e->from);
  }
  free(e->batch);
}

void control_connection_report_end(simulated_job *job, const event *e) {
  plait_control *control = &job->ranks[e->rank].comm.control;
  const simulated_rank *peer = &job->ranks[e->from];
  bool answered = peer->state == RANK_LEFT && peer->side == job->ranks[e->rank].side;
  if (!answered && connection(job, e->from, e->rank)->heard)
    plait_control_peer_died(control, e->from);
  else
    plait_control_peer_disconnected(
        control, e->from, answered || is_connected(job, e->rank, e->from) ? NULL : "refused");
}

void control_connections_end(simulated_job *job, int32_t dead) {
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    if (job->ranks[rank].side != job->ranks[dead].side) continue;
    bool connected = is_connected(job, rank, dead);
    connection(job, dead, rank)->lost |= !connected;
    /* A process that dies with unread bytes resets its connection, and a dial must confirm that. */
    bool is_reset = connection(job, rank, dead)->batch != NULL;
    if (connected || connection(job, rank, dead)->arrival)
      end_connection(job, rank, dead, (is_reset ? 3 : 1) * transit(job));
  }
}

void control_connections_partition(simulated_job *job) {
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    for (int32_t peer = 0; peer < job->options.size; peer++) {
      if (job->ranks[rank].side == job->ranks[peer].side) continue;
      connection(job, rank, peer)->lost = true;
      if (is_connected(job, rank, peer))
        end_connection(job, rank, peer, job_time_to_break(job));
      else if (connection(job, rank, peer)->arrival)
        end_connection(job, rank, peer, job_connect_timeout(job));
    }
  }
}
