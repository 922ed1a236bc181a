/* Injects faults into a simulated job, and checks what its ranks made of them. */
#include "simulator/fault_scenario.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/checked_call.h"

enum { MOST_RANKS = 256, CALLS = 3 };
#define SHORT_TIMEOUT (3 * PLAIT_SECOND)
#define LONG_TIMEOUT (120 * PLAIT_SECOND)

static const char *const kind_names[] = {"kill", "stop", "partition"};

typedef struct {
  fault_kind kind;
  plait_time time;
  bool hit[MOST_RANKS];
} fault;

typedef struct {
  simulated_job *job;
  int32_t size;
  uint64_t hosts[MOST_RANKS];
  checked_call *calls[CALLS + 1];
  fault faults[2];
  int32_t fault_count;
  plait_time end; /* by when all must be over, and stopped ranks go on */
  fault_totals *totals;
  char description[160];
} scenario;

static void expect(const scenario *s, bool holds, int32_t rank, const char *what, int64_t number) {
  if (!holds)
    cr_assert_fail("%s: rank %d %s %ld; its failure: %s", s->description, rank, what, (long)number,
                   s->job->ranks[rank].comm.control.error.message);
}

/* ---- Injecting faults ---- */

/* A rank or its host. A partition takes the host, a run of ranks with their hosts, or hosts at
 * random. */
static void choose_victims(const scenario *s, fault *f) {
  simulated_job *job = s->job;
  uint64_t size = (uint64_t)s->size;
  uint64_t first = job_random(job, 4) == 0 ? 0 : job_random(job, size), shape = job_random(job, 4);
  bool host_hit[MOST_RANKS] = {0};
  f->hit[first] = true;
  bool has_other_hosts = job->ranks->comm.executor.planner.topology.host_count > 1;
  host_hit[s->hosts[first]] = f->kind == FAULT_PARTITION || (shape == 0 && has_other_hosts);
  for (uint64_t i = f->kind == FAULT_PARTITION && shape >= 2 ? job_random(job, size / 2) : 0; i > 0;
       i--)
    host_hit[s->hosts[shape == 2 ? (first + i) % size : job_random(job, size)]] = true;
  for (uint64_t rank = 0; rank < size; rank++) f->hit[rank] |= host_hit[s->hosts[rank]];
  if (!memchr(f->hit, false, size)) {
    for (uint64_t rank = 0; rank < size; rank++) f->hit[rank] = s->hosts[rank] == s->hosts[first];
  }
}

static void inject(scenario *s, fault_kind kind, rank_stage stage) {
  static const char *const stage_names[] = {"creation", "a call", "the shrink"};
  simulated_job *job = s->job;
  fault *f = &s->faults[s->fault_count++];
  *f = (fault){.kind = kind, .time = job->now};
  choose_victims(s, f);
  int32_t victims = 0;
  for (int32_t rank = 0; rank < s->size; rank++) {
    if (!f->hit[rank]) continue;
    victims++;
    rank_state state = job->ranks[rank].state;
    if (kind == FAULT_KILL && state != RANK_DEAD) job_kill(job, rank);
    if (kind == FAULT_STOP && state == RANK_RUNS) job_stop(job, rank, s->end);
  }
  if (kind == FAULT_PARTITION) job_partition(job, f->hit);
  size_t used = strlen(s->description);
  (void)snprintf(s->description + used, sizeof s->description - used, ", a %s of %d in %s",
                 kind_names[kind], victims, stage_names[stage]);
  s->totals->faults++;
  s->totals->by_kind[kind]++;
  s->totals->by_stage[stage]++;
}

static void start_calls(scenario *s) {
  for (int32_t i = 0; i < CALLS; i++) {
    plait_collective c =
        (plait_collective)(PLAIT_BARRIER + job_random(s->job, PLAIT_COLLECTIVE_COUNT - 1));
    call_options options = call_options_random(s->job, c, plait_collective_has_blocks(c) ? 2 : 500);
    options.uneven &= c != PLAIT_ALLTOALL || s->size < 100;
    s->calls[i] = checked_call_start(s->job, options, -1);
  }
}

/* The moment follows a random rank's progress, since one call may take a thousand times another. */
static void run_into_a_call(scenario *s) {
  simulated_job *job = s->job;
  const plait_call_history *history =
      &job->ranks[job_random(job, (uint64_t)s->size)].comm.control.history;
  uint64_t number = 1 + job_random(job, CALLS);
  while (history->entered < number && job_advance(job, s->end)) continue;
  job_run(job, (plait_time)job_random(job, 20 * PLAIT_MICROSECOND << job_random(job, 8)));
}

static void run_into_the_shrink(scenario *s) {
  simulated_job *job = s->job;
  int32_t steps = 1 + (int32_t)job_random(job, 3 * (uint64_t)s->size / 2);
  if (steps > s->size / 2 && steps < s->size) steps = s->size / 2;
  while (job->shrink_steps < steps && job_advance(job, s->end - 1)) continue;
  if (job->shrink_steps >= steps)
    job_run(job, (plait_time)job_random(job, 20 * PLAIT_MICROSECOND << job_random(job, 7)));
}

/* ---- Checking ---- */

static bool has_fault(const scenario *s, fault_kind kind) {
  return s->faults[0].kind == kind || (s->fault_count > 1 && s->faults[1].kind == kind);
}

/* Whether one of the first `count` faults has taken `other` away from `rank`. */
static bool is_lost_to(const scenario *s, int32_t count, int32_t rank, int32_t other) {
  for (const fault *f = s->faults; f < s->faults + count; f++)
    if (f->kind == FAULT_PARTITION ? f->hit[rank] != f->hit[other] : f->hit[other]) return true;
  return false;
}

static bool is_unharmed(const scenario *s, int32_t rank) {
  return !is_lost_to(s, s->fault_count, rank, rank);
}

/* Ranks find one another around a partition only once their dials across it have failed. */
static bool outlasts_partitions(const scenario *s) {
  return !has_fault(s, FAULT_PARTITION) || s->job->options.timeout == LONG_TIMEOUT;
}

/* A small side may not even then, since its ranks look for each other one failed dial at a time. */
static bool stays_together(const scenario *s, int32_t rank) {
  int32_t reachable = 0;
  for (int32_t other = 0; other < s->size; other++)
    reachable += s->job->ranks[other].side == s->job->ranks[rank].side;
  return outlasts_partitions(s) && 2 * reachable > s->size;
}

static void check_blame(const scenario *s, int32_t rank) {
  plait_control *control = &s->job->ranks[rank].comm.control;
  plait_status status = control->error.published;
  bool may_time_out = has_fault(s, FAULT_STOP) || !outlasts_partitions(s);
  bool may_lose = has_fault(s, FAULT_KILL) || has_fault(s, FAULT_PARTITION);
  expect(s, status == PLAIT_ERR_TIMEOUT ? may_time_out : may_lose && status == PLAIT_ERR_PEER_LOST,
         rank, "has status", status);
  int32_t blamed[MOST_RANKS], count = plait_control_failed_ranks(control, blamed, MOST_RANKS);
  bool named = false;
  for (int32_t i = 0; i < count; i++) {
    bool guilty = is_lost_to(s, s->fault_count, rank, blamed[i]);
    /* On a small side the first cause may not arrive, only that a rank gave up its creation. */
    guilty |= !stays_together(s, rank) && !s->job->ranks[blamed[i]].entered[STAGE_CALLING];
    expect(s, guilty || !outlasts_partitions(s), rank, "blames rank", blamed[i]);
    char name[24];
    (void)snprintf(name, sizeof name, "rank %d (", blamed[i]);
    named = named || strstr(control->error.message, name);
  }
  expect(s, named, rank, "names none of those that it lists, who are", count);
}

/* Whom a rank counts in has the same communicator, or else the rank knows that it has failed. */
static void check_safety(const scenario *s, int32_t rank) {
  const membership *own = s->job->ranks[rank].memberships;
  for (int32_t other = 0; own && other < s->size; other++) {
    const membership *theirs = s->job->ranks[other].memberships;
    if (own[other] == LEFT_OUT || !theirs) continue;
    bool same = true;
    for (int32_t i = 0; i < s->size; i++) same &= (own[i] == LEFT_OUT) == (theirs[i] == LEFT_OUT);
    expect(s, same || own[other] == COUNTED_BUT_LOST, rank, "has other survivors than rank", other);
    expect(s, same || is_lost_to(s, s->fault_count, rank, other) || !stays_together(s, rank), rank,
           "can reach, but has other survivors than, rank", other);
  }
}

static void check_survivors(const scenario *s, int32_t rank) {
  const simulated_rank *ranks = s->job->ranks;
  expect(s, ranks[rank].memberships, rank, "was left out, with state", ranks[rank].consensus);
  for (int32_t other = 0; other < s->size; other++) {
    membership given = ranks[rank].memberships[other];
    if (is_lost_to(s, 1, rank, other) || !ranks[other].entered[STAGE_SHRINKING])
      expect(s, given == LEFT_OUT, rank, "counts in rank", other);
    else if (!is_lost_to(s, s->fault_count, rank, other))
      expect(s, given == COUNTED_IN, rank, "has given up on rank", other);
  }
}

static void check_times(const scenario *s, int32_t rank) {
  const simulated_rank *self = &s->job->ranks[rank];
  fault_kind kind = s->faults[0].kind;
  plait_time timeout = s->job->options.timeout, *entered = (plait_time *)self->entered;
  const plait_time report_limits[] = {0, timeout, PLAIT_DEFAULT_KEEPALIVE};
  const plait_time shrink_limits[] = {0, timeout, timeout};
  bool shrank = entered[STAGE_SHRINKING];
  plait_time report = entered[shrank ? STAGE_SHRINKING : STAGE_LEAVING] - s->faults[0].time;
  plait_time shrink = shrank ? entered[STAGE_SHRUNK] - entered[STAGE_SHRINKING] : 0;
  expect(s, report < report_limits[kind] + PLAIT_SECOND, rank, "failed after ns:", report);
  expect(s, shrink < shrink_limits[kind] + PLAIT_SECOND, rank, "shrank for ns:", shrink);
  if (kind == FAULT_STOP) report -= timeout, shrink -= timeout;
  fault_totals *totals = s->totals;
  totals->longest_report[kind] = PLAIT_MAX(totals->longest_report[kind], report);
  totals->longest_shrink[kind] = PLAIT_MAX(totals->longest_shrink[kind], shrink);
}

static void check_rank(const scenario *s, int32_t rank) {
  const simulated_rank *self = &s->job->ranks[rank];
  if (self->state == RANK_DEAD) return;
  expect(s, self->stage == STAGE_SHRUNK || self->state == RANK_LEFT, rank, "hangs in stage",
         self->stage);
  bool created = self->entered[STAGE_CALLING];
  for (int32_t i = 0; created && i <= CALLS; i++) {
    plait_status status = checked_call_outcome(s->calls[i], rank);
    expect(s, status != PLAIT_OK || i < CALLS || !is_unharmed(s, rank), rank,
           "got through the barrier, call", i);
  }
  check_safety(s, rank);
  if (!is_unharmed(s, rank)) return;
  expect(s, self->entered[created ? STAGE_SHRUNK : STAGE_LEAVING] < s->end, rank,
         "took too long to come to stage", self->stage);
  check_blame(s, rank);
  if (!stays_together(s, rank)) return;
  if (created) check_survivors(s, rank);
  if (s->fault_count == 1 || s->faults[1].kind == FAULT_KILL) check_times(s, rank);
}

static bool has_failed_new_comm(const scenario *s) {
  for (int32_t rank = 0; rank < s->size; rank++) {
    const membership *memberships = s->job->ranks[rank].memberships;
    for (int32_t other = 0; memberships && is_unharmed(s, rank) && other < s->size; other++)
      if (memberships[other] == COUNTED_BUT_LOST) return true;
  }
  return false;
}

/* ---- The job ---- */

void fault_scenario_run(int32_t size, uint64_t seed, fault_totals *totals) {
  scenario s = {.size = size, .totals = totals};
  uint64_t bits = plait_hash(plait_hash(seed, 0), 0) >> 8;
  fault_kind first = seed % FAULT_KINDS, second = (bits >> 12) % (FAULT_KINDS + 1);
  bool partitions = first == FAULT_PARTITION || second == FAULT_PARTITION;
  uint64_t per_host = 1 + bits % (uint64_t)PLAIT_MIN(size / 3, 12);
  if (!partitions && (bits >> 24) % 4 == 0) per_host = (uint64_t)size;
  for (uint64_t rank = 0; rank < (uint64_t)size; rank++)
    s.hosts[rank] = (bits >> 8) % 4 ? rank / per_host : rank % ((uint64_t)size / per_host);
  bool in_creation = (bits >> 16) % 4 == 0;
  bool long_timeout = partitions && (bits >> 20) % 4;
  plait_time timeout = long_timeout ? LONG_TIMEOUT : SHORT_TIMEOUT;
  simulated_job *job = s.job = job_create((job_options){
      .size = size, .hosts = s.hosts, .seed = seed, .timeout = timeout, .still_creating = true});
  s.end = job->now + 6 * timeout + 3 * PLAIT_DEFAULT_KEEPALIVE;
  (void)snprintf(s.description, sizeof s.description, "%d ranks, seed %lu, timeout %g", size,
                 (unsigned long)seed, plait_time_to_seconds(timeout));

  if ((bits >> 28) % 2) job_shorten_messages(job, 1024, 0);
  start_calls(&s);
  if (in_creation)
    job_run(job, (plait_time)job_random(job, 400 * PLAIT_MICROSECOND));
  else
    run_into_a_call(&s);
  inject(&s, first, in_creation ? STAGE_CREATING : STAGE_CALLING);
  bool is_surveyed = (bits >> 32) % 4 == 0;
  if (is_surveyed) job_survey(job, (int32_t)job_random(job, (uint64_t)size), 1);
  s.calls[CALLS] = checked_call_start(job, (call_options){.collective = PLAIT_BARRIER}, -1);
  uint64_t leavers = job_random(job, 4) == 0 ? job_random(job, 101) : 0;
  for (int32_t rank = 0; rank < size; rank++) {
    job_shrink(job, rank);
    job->ranks[rank].leaves = job_random(job, 100) < leavers;
  }
  if (second != FAULT_KINDS) run_into_the_shrink(&s);
  if (second != FAULT_KINDS && job->shrink_steps > 0) inject(&s, second, STAGE_SHRINKING);
  if (is_surveyed) job_survey(job, (int32_t)job_random(job, (uint64_t)size), 2);
  job_run(job, s.end - job->now + 4 * timeout + 3 * PLAIT_DEFAULT_KEEPALIVE);

  for (int32_t rank = 0; rank < size; rank++) check_rank(&s, rank);
  totals->failed_new_comms += has_failed_new_comm(&s);
  for (int32_t i = 0; i <= CALLS; i++) checked_call_free(s.calls[i]);
  job_destroy(job);
}

void fault_totals_print(int32_t size, const fault_totals *t) {
  cr_log_info("%d ranks: %d faults, %d in creation, %d in calls and %d in a shrink", size,
              t->faults, t->by_stage[STAGE_CREATING], t->by_stage[STAGE_CALLING],
              t->by_stage[STAGE_SHRINKING]);
  for (fault_kind kind = 0; kind < FAULT_KINDS; kind++)
    cr_log_info("%d %ss: reported within %.4f s, shrunk within %.4f s%s", t->by_kind[kind],
                kind_names[kind], plait_time_to_seconds(t->longest_report[kind]),
                plait_time_to_seconds(t->longest_shrink[kind]),
                kind == FAULT_STOP ? ", each beyond the timeout" : "");
  cr_log_info("in %d jobs a new communicator had failed already", t->failed_new_comms);
}
