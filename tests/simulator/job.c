/* The simulator's ranks: what their threads would do, and what can befall them. */
#include "simulator/job.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "info/shape.h"
#include "tensor/check.h"

/* Between two looks at something that a message may never settle. */
#define LONGEST_PAUSE (200 * PLAIT_MILLISECOND)

static void check(plait_status status) {
  if (status != PLAIT_OK) cr_assert_fail("%s", plait_last_error());
}

int32_t number_from(const char *variable, int32_t usual) {
  const char *text = getenv(variable);
  return text ? (int32_t)strtol(text, NULL, 10) : usual;
}

uint64_t job_random(simulated_job *job, uint64_t bound) {
  job->random = plait_hash(job->random, 1);
  return (job->random >> 16) % bound;
}

plait_time job_jitter(simulated_job *job, const cost_model *model) {
  return job->options.seed ? (plait_time)job_random(job, 8 * (uint64_t)model->latency) : 0;
}

void job_keep_busy(simulated_rank *rank, plait_time duration) {
  rank->busy_until = PLAIT_MAX(rank->busy_until, rank->job->now) + duration;
}

static void wake_soon(simulated_job *job, int32_t rank) {
  job_wake(job, rank, job->now + (job->options.seed ? (plait_time)job_random(job, 100000) : 0));
}

/* ---- What a communicator asks of its surroundings ---- */

static void flush_messages(void *user) { (void)user; }

static void on_change(void *user) {
  simulated_rank *self = user;
  if (!self->woken) job_wake(self->job, self->comm.rank, self->job->now + PLAIT_MICROSECOND * 20);
  self->woken = true;
}

static void locate(void *user, int32_t rank, char *text, size_t capacity) {
  (void)snprintf(text, capacity, "host %d",
                 ((simulated_rank *)user)->comm.executor.planner.topology.host_of[rank]);
}

static void describe(void *user, plait_survey_answer *answer) {
  plait_survey_describe_history(&((simulated_rank *)user)->comm.control, answer);
}

static void deliver(void *user, const plait_survey_answer *answer) {
  ((simulated_rank *)user)->job->ranks[answer->rank].answers_delivered++;
}

static void connect_link(simulated_rank *self, plait_link_kind kind, simulated_rank *other) {
  simulated_job *job = self->job;
  bool partitioned = self->side != other->side;
  if (!partitioned && other->state == RANK_RUNS) {
    if (plait_link_table_dials(&self->comm.links, other->comm.rank))
      memory_links_open(self, kind, other);
    else
      plait_link_table_find_or_connect(&other->comm.links, kind, self->comm.rank);
  } else if (partitioned || other->state != RANK_STOPPED) {
    job_schedule(job, (event){.time = job->now + (partitioned ? job_connect_timeout(job)
                                                              : job->network.latency),
                              .kind = EVENT_REFUSED,
                              .rank = self->comm.rank,
                              .from = other->comm.rank});
  }
}

static void dial(void *user, plait_link_kind kind, int32_t peer) {
  simulated_rank *self = user;
  simulated_job *job = self->job;
  if (!job->options.seed) {
    connect_link(self, kind, &job->ranks[peer]);
    return;
  }
  job_schedule(job, (event){.time = job->now + job_jitter(job, &job->network),
                            .kind = EVENT_DIAL,
                            .rank = self->comm.rank,
                            .from = peer,
                            .link_kind = kind});
}

/* ---- A rank's life ---- */

static void set_alarm(simulated_rank *self, plait_time when) {
  if (self->alarm > self->job->now && self->alarm <= when) return;
  self->alarm = when;
  job_schedule(self->job, (event){.time = when, .kind = EVENT_ALARM, .rank = self->comm.rank});
}

static bool has_collectives(const plait_comm *comm) { return comm->executor.requests.first; }
static bool has_p2p(const plait_comm *comm) { return comm->p2p.pending_count > 0; }

/* Does what a driver does before it sleeps. False if that found more to do. */
static bool check_stall(simulated_rank *self, plait_work_queue *queue, plait_stall *stall) {
  simulated_job *job = self->job;
  if (!stall->since) stall->since = job->now;
  plait_wait_list waits = {.entries = job->entries};
  plait_time again = stall->since + PLAIT_LONGEST_BUSY_WAIT;
  if (job->now >= again) {
    queue->ops->list_waits(queue->worker, &waits);
    if (plait_work_queue_progress(queue)) return false;
    plait_wait_list_summarise(&waits, job->awaited);
    if (plait_control_check_stall(&self->comm.control, stall, &waits.call, job->now, &again)) {
      queue->ops->abandon(queue->worker);
      return false;
    }
  }
  if (again < PLAIT_NEVER) set_alarm(self, again);
  return true;
}

/* A rank may get a little ahead of the clock, which saves events. */
static bool must_catch_up(simulated_rank *self) {
  if (self->busy_until <= self->job->now + self->job->network.latency) return false;
  if (self->catches_up != self->busy_until) job_wake(self->job, self->comm.rank, self->busy_until);
  self->catches_up = self->busy_until;
  return true;
}

/* True if the queue still has work. */
static bool drive(simulated_rank *self, plait_work_queue *queue, plait_stall *stall,
                  bool (*busy)(const plait_comm *)) {
  while (!must_catch_up(self) && (plait_work_queue_progress(queue) ||
                                  (busy(&self->comm) && !check_stall(self, queue, stall)))) {
    *stall = (plait_stall){0};
    self->finished = self->job->now;
  }
  return busy(&self->comm);
}

static void enter_stage(simulated_rank *self, rank_stage stage) {
  self->stage = stage;
  self->entered[stage] = self->job->now;
}

static void create(simulated_rank *self) {
  plait_control *control = &self->comm.control;
  if (!self->entered[STAGE_CREATING]) enter_stage(self, STAGE_CREATING);
  plait_status status;
  if (plait_control_join(control, self->entered[STAGE_CREATING], plait_control_timeout(control),
                         self->job->now, &status))
    enter_stage(self, status == PLAIT_OK ? STAGE_CALLING : STAGE_LEAVING);
}

static void make_calls(simulated_rank *self) {
  bool busy = drive(self, self->comm.executor.queue, &self->stalls[0], has_collectives);
  busy |= drive(self, self->comm.p2p.queue, &self->stalls[1], has_p2p);
  if (busy || !self->shrinks) return;
  enter_stage(self, STAGE_SHRINKING);
  plait_control_shrink_join(&self->comm.control, self->job->now);
  self->job->shrink_steps++;
}

static void shrink(simulated_rank *self) {
  simulated_job *job = self->job;
  plait_control *control = &self->comm.control;
  while ((self->consensus = plait_control_shrink_step(control, plait_control_timeout(control),
                                                      job->now)) == PLAIT_CONSENSUS_DECIDED) {
    plait_control_shrink_confirm(control, job->now);
    job->shrink_steps++;
  }
  if (self->consensus == PLAIT_CONSENSUS_PENDING) return;
  enter_stage(self, STAGE_SHRUNK);
  if (self->consensus == PLAIT_CONSENSUS_CONFIRMED) {
    int32_t *ranks = malloc((size_t)job->options.size * sizeof *ranks);
    self->memberships = calloc((size_t)job->options.size, sizeof *self->memberships);
    for (int32_t i = plait_control_shrink_survivors(control, ranks); i-- > 0;)
      self->memberships[ranks[i]] =
          plait_control_shrink_has_lost(control, ranks[i]) ? COUNTED_BUT_LOST : COUNTED_IN;
    free(ranks);
  }
  if (self->leaves) enter_stage(self, STAGE_LEAVING);
}

static void leave(simulated_rank *self) {
  plait_status status;
  self->departure.began = self->entered[STAGE_LEAVING];
  self->departure.delivered = true;
  if (!plait_control_leave(&self->comm.control, &self->departure, self->job->now, &status)) return;
  self->state = RANK_LEFT;
  memory_arena_leave(self);
  memory_links_end(self);
}

static void step(simulated_rank *self) {
  self->woken = false;
  if (self->stage == STAGE_CREATING) create(self);
  if (self->stage == STAGE_CALLING) make_calls(self);
  if (self->stage == STAGE_SHRINKING) shrink(self);
  if (self->stage == STAGE_LEAVING) leave(self);
  if (self->stage != STAGE_CALLING && self->stage != STAGE_SHRUNK)
    set_alarm(self, self->job->now + LONGEST_PAUSE);
}

static void happen(simulated_job *job, const event *e) {
  simulated_rank *self = &job->ranks[e->rank];
  if (e->kind == EVENT_CONTROL_MESSAGES) control_connection_deliver(job, e);
  if (self->state != RANK_RUNS) return;
  if (e->kind == EVENT_CONNECTION_ENDS) control_connection_report_end(job, e);
  if (e->kind == EVENT_DIAL) connect_link(self, e->link_kind, &job->ranks[e->from]);
  if (e->kind == EVENT_ARENA) memory_arena_open(self);
  if (e->kind == EVENT_REFUSED)
    plait_control_peer_disconnected(&self->comm.control, e->from, "refused");
  if (e->kind == EVENT_WAKE || (e->kind == EVENT_ALARM && e->time == self->alarm)) step(self);
}

bool job_advance(simulated_job *job, plait_time end) {
  if (job->event_count == 0 || job->events[0].time > end) return false;
  event e = job_take_event(job);
  job->now = PLAIT_MAX(job->now, e.time);
  simulated_rank *self = &job->ranks[e.rank];
  if (e.kind == EVENT_RESUME && self->state == RANK_STOPPED) {
    /* Its own thread runs before the one that reads what has come meanwhile. */
    self->state = RANK_RUNS;
    step(self);
  } else if (self->state != RANK_STOPPED) {
    happen(job, &e);
  } else if (e.kind != EVENT_WAKE && e.kind != EVENT_ALARM) {
    e.time = self->resumes;
    job_schedule(job, e);
  }
  return true;
}

void job_run(simulated_job *job, plait_time duration) {
  plait_time end = job->now + duration;
  while (job_advance(job, end)) continue;
  if (duration < PLAIT_NEVER) job->now = end;
}

/* ---- Faults ---- */

void job_kill(simulated_job *job, int32_t rank) {
  job->ranks[rank].state = RANK_DEAD;
  memory_links_end(&job->ranks[rank]);
  control_connections_end(job, rank);
}

void job_stop(simulated_job *job, int32_t rank, plait_time until) {
  job->ranks[rank].state = RANK_STOPPED;
  job->ranks[rank].resumes = until;
  job_schedule(job, (event){.time = until, .kind = EVENT_RESUME, .rank = rank});
}

void job_partition(simulated_job *job, const bool *isolated) {
  for (int32_t rank = 0; rank < job->options.size; rank++)
    job->ranks[rank].side = 2 * job->ranks[rank].side + isolated[rank];
  memory_links_partition(job);
  control_connections_partition(job);
}

void job_shrink(simulated_job *job, int32_t rank) {
  job->ranks[rank].shrinks = true;
  job_wake(job, rank, job->now);
}

void job_survey(simulated_job *job, int32_t rank, uint64_t id) {
  if (job->ranks[rank].state == RANK_RUNS)
    plait_survey_start(&job->ranks[rank].comm.survey, id, job->now);
}

/* ---- Calls ---- */

static void prepare_request(simulated_job *job, int32_t rank, plait_request *request) {
  plait_request_init(request, 0);
  request->caller_only = true;
  request->interest = PLAIT_AWAITED;
  wake_soon(job, rank);
}

static void *new_request(simulated_job *job, int32_t rank, size_t size) {
  simulated_rank *self = &job->ranks[rank];
  plait_request *request = malloc(size);
  if (self->request_count == MOST_REQUESTS || !request) abort();
  return self->requests[self->request_count++] = request;
}

plait_request *job_collective(simulated_job *job, int32_t rank, plait_arguments arguments) {
  plait_comm *comm = &job->ranks[rank].comm;
  plait_coll_request *request = new_request(job, rank, sizeof *request);
  prepare_request(job, rank, &request->request);
  check(plait_arguments_check(comm, &arguments, request));
  plait_executor_ops.admit(&comm->executor, &request->request);
  return &request->request;
}

void job_admit_p2p(simulated_job *job, int32_t rank, plait_request *request) {
  prepare_request(job, rank, request);
  plait_p2p_ops.admit(&job->ranks[rank].comm.p2p, request);
}

void job_drain(simulated_rank *self) {
  if (self->drain.internal && !self->drain.done) return;
  prepare_request(self->job, self->comm.rank, &self->drain);
  self->drain.internal = true;
  plait_p2p_ops.admit(&self->comm.p2p, &self->drain);
}

plait_request *job_p2p(simulated_job *job, int32_t rank, const DLTensor *tensor,
                       plait_p2p_call call) {
  plait_p2p_request *request = new_request(job, rank, sizeof *request);
  request->call = call;
  if (tensor) check(plait_view_init(&request->view, tensor, "tensor", call.kind != PLAIT_SEND));
  job_admit_p2p(job, rank, &request->request);
  return &request->request;
}

plait_request *job_sendrecv(simulated_job *job, int32_t rank, const DLTensor *in,
                            plait_p2p_call send, const DLTensor *out, plait_p2p_call receive) {
  plait_sendrecv_request *both = new_request(job, rank, sizeof *both);
  both->send.call = send;
  both->receive.call = receive;
  check(plait_view_init(&both->send.view, in, "in", false));
  check(plait_view_init(&both->receive.view, out, "out", true));
  prepare_request(job, rank, &both->receive.request);
  plait_sendrecv_request_join(both);
  plait_p2p_ops.admit(&job->ranks[rank].comm.p2p, &both->receive.request);
  return &both->receive.request;
}

void job_forget_requests(simulated_job *job) {
  for (simulated_rank *self = job->ranks; self < job->ranks + job->options.size; self++) {
    for (; self->request_count > 0; self->request_count--) {
      free(self->requests[self->request_count - 1]->owned);
      free(self->requests[self->request_count - 1]);
    }
  }
}

/* ---- The job's life ---- */

simulated_job *job_create(job_options options) {
  if (options.shape) check(shape_parse(options.shape, &options.size, (uint64_t **)&options.hosts));
  size_t size = (size_t)options.size;
  simulated_job *job = calloc(1, sizeof *job);
  uint64_t *hosts = malloc(size * sizeof *hosts);
  for (size_t rank = 0; rank < size; rank++)
    hosts[rank] = options.hosts ? options.hosts[rank] : rank;
  /* The network is 25 Gbit/s Ethernet under TCP. */
  *job = (simulated_job){.options = options,
                         .memory = {300, 50, 10000},
                         .network = {20 * PLAIT_MICROSECOND, 2 * PLAIT_MICROSECOND, 3000},
                         .random = options.seed,
                         .now = PLAIT_SECOND,
                         .context.isa = plait_isa_choose(PLAIT_ISA_AUTO),
                         .ranks = calloc(size, sizeof *job->ranks),
                         .uplink_free = calloc(size, sizeof(plait_time)),
                         .downlink_free = calloc(size, sizeof(plait_time)),
                         .uplink_bytes = calloc(size, sizeof(uint64_t)),
                         .shortest_message = SIZE_MAX,
                         .nowhere = malloc(PLAIT_TCP_MESSAGE_MAX),
                         .connections = calloc(size * size, sizeof *job->connections),
                         .entries = calloc(size, sizeof *job->entries),
                         .awaited = calloc(size, sizeof *job->awaited)};
  for (int32_t rank = 0; rank < options.size; rank++) {
    simulated_rank *self = &job->ranks[rank];
    self->job = job;
    self->comm = (plait_comm){.context = &job->context, .rank = rank, .size = options.size};
    check(plait_comm_assemble(
        &self->comm, hosts, options.timeout ? options.timeout : 60 * PLAIT_SECOND,
        (plait_control_hooks){self, control_connection_send, flush_messages, on_change, locate},
        dial, memory_arena_create));
    self->comm.survey = (plait_survey){&self->comm.control, {describe, deliver}, NULL};
    /* This one thread is the driver of every queue, for good. */
    plait_work_queue_claim(self->comm.executor.queue);
    plait_work_queue_claim(self->comm.p2p.queue);
  }
  free(hosts);
  for (int32_t rank = 0; rank < options.size; rank++) wake_soon(job, rank);
  if (!options.still_creating) job_run(job, PLAIT_NEVER);
  return job;
}

static void shorten_choices(plait_choices *choices, uint64_t message_bytes, uint64_t row_bytes) {
  for (int32_t collective = 0; collective < PLAIT_COLLECTIVE_COUNT; collective++) {
    for (int32_t row = 0; row < choices->counts[collective]; row++) {
      plait_choice *choice = &choices->rows[collective][row];
      choice->message_bytes = message_bytes;
      if (choice->most_bytes < UINT64_MAX && collective != PLAIT_ALLTOALL)
        choice->most_bytes = row_bytes * (uint64_t)(row + 1);
    }
  }
}

void job_shorten_messages(simulated_job *job, uint64_t message_bytes, uint64_t row_bytes) {
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    plait_executor *executor = &job->ranks[rank].comm.executor;
    shorten_choices(&executor->planner.choices, message_bytes, row_bytes);
    shorten_choices(&executor->in_order_planner.choices, message_bytes, row_bytes);
  }
}

void job_destroy(simulated_job *job) {
  job_forget_requests(job);
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    plait_comm_disassemble(&job->ranks[rank].comm);
    free(job->ranks[rank].memberships);
  }
  memory_arenas_free(job);
  for (size_t i = 0; i < job->event_count; i++) free(job->events[i].batch);
  void *arrays[] = {job->events,        job->ranks,        job->uplink_free,
                    job->downlink_free, job->connections,  job->entries,
                    job->awaited,       job->uplink_bytes, job->nowhere};
  for (size_t i = 0; i < PLAIT_LENGTH(arrays); i++) free(arrays[i]);
  if (job->options.shape) free((void *)job->options.hosts);
  free(job);
}
