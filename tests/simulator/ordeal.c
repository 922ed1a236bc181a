/* Strikes a simulated job, and judges what its ranks made of that. */
#include "simulator/ordeal.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/trial.h"
#include "socket/options.h"

enum { MOST_RANKS = 256, CALLS = 3 };
#define SHORT_TIMEOUT (3 * PLAIT_SECOND)
#define LONG_TIMEOUT (120 * PLAIT_SECOND)

static const char *const kind_names[] = {"kill", "stop", "cut"};

typedef struct {
  fault_kind kind;
  plait_time time;
  bool hit[MOST_RANKS];
} fault;

typedef struct {
  world *world;
  int32_t size;
  uint64_t hosts[MOST_RANKS];
  trial *trials[CALLS + 1];
  fault faults[2];
  int32_t fault_count;
  plait_time end; /* by when all must be over, and stopped ranks go on */
  ordeal_totals *totals;
  char story[160];
} ordeal;

static void expect(const ordeal *o, bool holds, int32_t rank, const char *what, int64_t number) {
  if (!holds)
    cr_assert_fail("%s: rank %d %s %ld; its failure: %s", o->story, rank, what, (long)number,
                   o->world->ranks[rank].comm.monitor.message);
}

/* ---- Striking ---- */

/* A rank or its host. A cut takes the host, a run of ranks with their hosts, or hosts at random. */
static void choose_victims(const ordeal *o, fault *f) {
  world *w = o->world;
  uint64_t size = (uint64_t)o->size;
  uint64_t first = world_random(w, 4) == 0 ? 0 : world_random(w, size), shape = world_random(w, 4);
  bool host_hit[MOST_RANKS] = {0};
  f->hit[first] = true;
  host_hit[o->hosts[first]] = f->kind == FAULT_CUT || shape == 0;
  for (uint64_t i = f->kind == FAULT_CUT && shape >= 2 ? world_random(w, size / 2) : 0; i > 0; i--)
    host_hit[o->hosts[shape == 2 ? (first + i) % size : world_random(w, size)]] = true;
  for (uint64_t rank = 0; rank < size; rank++) f->hit[rank] |= host_hit[o->hosts[rank]];
  if (!memchr(f->hit, false, size)) {
    for (uint64_t rank = 0; rank < size; rank++) f->hit[rank] = o->hosts[rank] == o->hosts[first];
  }
}

static void strike(ordeal *o, fault_kind kind, rank_stage stage) {
  static const char *const stage_names[] = {"creation", "a call", "the shrink"};
  world *w = o->world;
  fault *f = &o->faults[o->fault_count++];
  *f = (fault){.kind = kind, .time = w->now};
  choose_victims(o, f);
  int32_t victims = 0;
  for (int32_t rank = 0; rank < o->size; rank++) {
    if (!f->hit[rank]) continue;
    victims++;
    rank_state state = w->ranks[rank].state;
    if (kind == FAULT_KILL && state != RANK_DEAD) world_kill(w, rank);
    if (kind == FAULT_STOP && state == RANK_RUNS) world_stop(w, rank, o->end);
  }
  if (kind == FAULT_CUT) world_cut(w, f->hit);
  size_t used = strlen(o->story);
  (void)snprintf(o->story + used, sizeof o->story - used, ", a %s of %d in %s", kind_names[kind],
                 victims, stage_names[stage]);
  o->totals->faults++;
  o->totals->by_kind[kind]++;
  o->totals->by_stage[stage]++;
}

static void start_calls(ordeal *o) {
  for (int32_t i = 0; i < CALLS; i++) {
    plait_collective c =
        (plait_collective)(PLAIT_BARRIER + world_random(o->world, PLAIT_COLLECTIVE_COUNT - 1));
    trial_options options = trial_choose(o->world, c, plait_collective_has_blocks(c) ? 2 : 500);
    options.uneven &= c != PLAIT_ALLTOALL || o->size < 100;
    o->trials[i] = trial_start(o->world, options, -1);
  }
}

/* The moment follows a random rank's progress, since one call may take a thousand times another. */
static void run_into_a_call(ordeal *o) {
  world *w = o->world;
  const plait_ledger *ledger = &w->ranks[world_random(w, (uint64_t)o->size)].comm.monitor.ledger;
  uint64_t number = 1 + world_random(w, CALLS);
  while (ledger->entered < number && world_advance(w, o->end)) continue;
  world_run(w, (plait_time)world_random(w, 20 * PLAIT_MICROSECOND << world_random(w, 8)));
}

static void run_into_the_shrink(ordeal *o) {
  world *w = o->world;
  int32_t steps = 1 + (int32_t)world_random(w, 3 * (uint64_t)o->size / 2);
  if (steps > o->size / 2 && steps < o->size) steps = o->size / 2;
  while (w->shrink_steps < steps && world_advance(w, o->end - 1)) continue;
  if (w->shrink_steps >= steps)
    world_run(w, (plait_time)world_random(w, 20 * PLAIT_MICROSECOND << world_random(w, 7)));
}

/* ---- Judging ---- */

static bool has_fault(const ordeal *o, fault_kind kind) {
  return o->faults[0].kind == kind || (o->fault_count > 1 && o->faults[1].kind == kind);
}

/* Whether one of the first `count` faults has taken `other` away from `rank`. */
static bool is_lost_to(const ordeal *o, int32_t count, int32_t rank, int32_t other) {
  for (const fault *f = o->faults; f < o->faults + count; f++)
    if (f->kind == FAULT_CUT ? f->hit[rank] != f->hit[other] : f->hit[other]) return true;
  return false;
}

static bool is_unharmed(const ordeal *o, int32_t rank) {
  return !is_lost_to(o, o->fault_count, rank, rank);
}

/* Ranks find one another around a cut only once their dials across it have failed. */
static bool outlasts_cuts(const ordeal *o) {
  return !has_fault(o, FAULT_CUT) || o->world->options.timeout == LONG_TIMEOUT;
}

/* A small side may not even then, since its ranks look for each other one failed dial at a time. */
static bool stays_together(const ordeal *o, int32_t rank) {
  int32_t reachable = 0;
  for (int32_t other = 0; other < o->size; other++)
    reachable += o->world->ranks[other].side == o->world->ranks[rank].side;
  return outlasts_cuts(o) && 2 * reachable > o->size;
}

static void judge_blame(const ordeal *o, int32_t rank) {
  plait_monitor *monitor = &o->world->ranks[rank].comm.monitor;
  plait_status status = monitor->status;
  bool may_time_out = has_fault(o, FAULT_STOP) || !outlasts_cuts(o);
  bool may_lose = has_fault(o, FAULT_KILL) || has_fault(o, FAULT_CUT);
  expect(o, status == PLAIT_ERR_TIMEOUT ? may_time_out : may_lose && status == PLAIT_ERR_PEER_LOST,
         rank, "has status", status);
  int32_t blamed[MOST_RANKS], count = plait_monitor_failed_ranks(monitor, blamed, MOST_RANKS);
  bool named = false;
  for (int32_t i = 0; i < count; i++) {
    bool guilty = is_lost_to(o, o->fault_count, rank, blamed[i]);
    /* On a small side the first cause may not arrive, only that a rank gave up its creation. */
    guilty |= !stays_together(o, rank) && !o->world->ranks[blamed[i]].entered[STAGE_CALLING];
    expect(o, guilty || !outlasts_cuts(o), rank, "blames rank", blamed[i]);
    char name[24];
    (void)snprintf(name, sizeof name, "rank %d (", blamed[i]);
    named = named || strstr(monitor->message, name);
  }
  expect(o, named, rank, "names none of those that it lists, who are", count);
}

/* Whom a rank counts in has the same communicator, or else the rank knows that it has failed. */
static void judge_safety(const ordeal *o, int32_t rank) {
  const verdict *own = o->world->ranks[rank].verdicts;
  for (int32_t other = 0; own && other < o->size; other++) {
    const verdict *theirs = o->world->ranks[other].verdicts;
    if (own[other] == LEFT_OUT || !theirs) continue;
    bool same = true;
    for (int32_t i = 0; i < o->size; i++) same &= (own[i] == LEFT_OUT) == (theirs[i] == LEFT_OUT);
    expect(o, same || own[other] == COUNTED_BUT_LOST, rank, "has other survivors than rank", other);
    expect(o, same || is_lost_to(o, o->fault_count, rank, other) || !stays_together(o, rank), rank,
           "can reach, but has other survivors than, rank", other);
  }
}

static void judge_survivors(const ordeal *o, int32_t rank) {
  const simulated_rank *ranks = o->world->ranks;
  expect(o, ranks[rank].verdicts, rank, "was left out, with state", ranks[rank].agreement);
  for (int32_t other = 0; other < o->size; other++) {
    verdict given = ranks[rank].verdicts[other];
    if (is_lost_to(o, 1, rank, other) || !ranks[other].entered[STAGE_SHRINKING])
      expect(o, given == LEFT_OUT, rank, "counts in rank", other);
    else if (!is_lost_to(o, o->fault_count, rank, other))
      expect(o, given == COUNTED_IN, rank, "has given up on rank", other);
  }
}

static void judge_times(const ordeal *o, int32_t rank) {
  const simulated_rank *self = &o->world->ranks[rank];
  fault_kind kind = o->faults[0].kind;
  plait_time timeout = o->world->options.timeout, *entered = (plait_time *)self->entered;
  const plait_time report_limits[] = {0, timeout, PLAIT_SILENCE_LIMIT};
  const plait_time shrink_limits[] = {0, timeout, timeout};
  bool shrank = entered[STAGE_SHRINKING];
  plait_time report = entered[shrank ? STAGE_SHRINKING : STAGE_LEAVING] - o->faults[0].time;
  plait_time shrink = shrank ? entered[STAGE_SHRUNK] - entered[STAGE_SHRINKING] : 0;
  expect(o, report < report_limits[kind] + PLAIT_SECOND, rank, "failed after ns:", report);
  expect(o, shrink < shrink_limits[kind] + PLAIT_SECOND, rank, "shrank for ns:", shrink);
  if (kind == FAULT_STOP) report -= timeout, shrink -= timeout;
  ordeal_totals *totals = o->totals;
  totals->longest_report[kind] = PLAIT_MAX(totals->longest_report[kind], report);
  totals->longest_shrink[kind] = PLAIT_MAX(totals->longest_shrink[kind], shrink);
}

static void judge(const ordeal *o, int32_t rank) {
  const simulated_rank *self = &o->world->ranks[rank];
  if (self->state == RANK_DEAD) return;
  expect(o, self->stage == STAGE_SHRUNK || self->state == RANK_LEFT, rank, "hangs in stage",
         self->stage);
  bool created = self->entered[STAGE_CALLING];
  for (int32_t i = 0; created && i <= CALLS; i++) {
    plait_status status = trial_outcome(o->trials[i], rank);
    expect(o, status != PLAIT_OK || i < CALLS || !is_unharmed(o, rank), rank,
           "got through the barrier, call", i);
  }
  judge_safety(o, rank);
  if (!is_unharmed(o, rank)) return;
  expect(o, self->entered[created ? STAGE_SHRUNK : STAGE_LEAVING] < o->end, rank,
         "took too long to come to stage", self->stage);
  judge_blame(o, rank);
  if (!stays_together(o, rank)) return;
  if (created) judge_survivors(o, rank);
  if (o->fault_count == 1 || o->faults[1].kind == FAULT_KILL) judge_times(o, rank);
}

static bool has_stillborn(const ordeal *o) {
  for (int32_t rank = 0; rank < o->size; rank++) {
    const verdict *verdicts = o->world->ranks[rank].verdicts;
    for (int32_t other = 0; verdicts && is_unharmed(o, rank) && other < o->size; other++)
      if (verdicts[other] == COUNTED_BUT_LOST) return true;
  }
  return false;
}

/* ---- The job ---- */

void ordeal_run(int32_t size, uint64_t seed, ordeal_totals *totals) {
  ordeal o = {.size = size, .totals = totals};
  uint64_t dice = plait_hash(plait_hash(seed, 0), 0) >> 8;
  uint64_t per_host = 1 + dice % (uint64_t)PLAIT_MIN(size / 3, 8);
  for (uint64_t rank = 0; rank < (uint64_t)size; rank++)
    o.hosts[rank] = (dice >> 8) % 4 ? rank / per_host : rank % ((uint64_t)size / per_host);
  fault_kind first = seed % FAULT_KINDS, second = (dice >> 12) % (FAULT_KINDS + 1);
  bool in_creation = (dice >> 16) % 4 == 0;
  bool patient = (first == FAULT_CUT || second == FAULT_CUT) && (dice >> 20) % 4;
  plait_time timeout = patient ? LONG_TIMEOUT : SHORT_TIMEOUT;
  world *w = o.world = world_create((world_options){
      .size = size, .hosts = o.hosts, .seed = seed, .timeout = timeout, .unsettled = true});
  o.end = w->now + 6 * timeout + 3 * PLAIT_SILENCE_LIMIT;
  (void)snprintf(o.story, sizeof o.story, "%d ranks, seed %lu, timeout %g", size,
                 (unsigned long)seed, plait_time_to_seconds(timeout));

  start_calls(&o);
  if (in_creation)
    world_run(w, (plait_time)world_random(w, 400 * PLAIT_MICROSECOND));
  else
    run_into_a_call(&o);
  strike(&o, first, in_creation ? STAGE_CREATING : STAGE_CALLING);
  o.trials[CALLS] = trial_start(w, (trial_options){.collective = PLAIT_BARRIER}, -1);
  uint64_t leavers = world_random(w, 4) == 0 ? world_random(w, 101) : 0;
  for (int32_t rank = 0; rank < size; rank++) {
    world_shrink(w, rank);
    w->ranks[rank].leaves = world_random(w, 100) < leavers;
  }
  if (second != FAULT_KINDS) run_into_the_shrink(&o);
  if (second != FAULT_KINDS && w->shrink_steps > 0) strike(&o, second, STAGE_SHRINKING);
  world_run(w, o.end - w->now + 4 * timeout + 3 * PLAIT_SILENCE_LIMIT);

  for (int32_t rank = 0; rank < size; rank++) judge(&o, rank);
  totals->stillborn += has_stillborn(&o);
  for (int32_t i = 0; i <= CALLS; i++) trial_free(o.trials[i]);
  world_destroy(w);
}

void ordeal_print(int32_t size, const ordeal_totals *t) {
  cr_log_info("%d ranks: %d faults, %d in creation, %d in calls and %d in a shrink", size,
              t->faults, t->by_stage[STAGE_CREATING], t->by_stage[STAGE_CALLING],
              t->by_stage[STAGE_SHRINKING]);
  for (fault_kind kind = 0; kind < FAULT_KINDS; kind++)
    cr_log_info("%d %ss: reported within %.4f s, shrunk within %.4f s%s", t->by_kind[kind],
                kind_names[kind], plait_time_to_seconds(t->longest_report[kind]),
                plait_time_to_seconds(t->longest_shrink[kind]),
                kind == FAULT_STOP ? ", each beyond the timeout" : "");
  cr_log_info("in %d jobs a new communicator had failed already", t->stillborn);
}
