/* Each communicator of plait_comm_grow is a simulated job, and all share one clock. The members
 * follow the real decisions, with real collectives and the real consensus. Only the connections
 * between rank 0 and the newcomers are a model. In the end every process shrinks the communicator
 * that it is left with, which shows whom it is together with. */
#include "simulator/grow_scenario.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#include "bootstrap/join/decisions.h"
#include "simulator/job.h"

enum { MOST_PROCESSES = 12, MOST_ATTEMPTS = 4 };
#define TIMEOUT (3 * PLAIT_SECOND)
#define LONG_STOP (10 * TIMEOUT)
#define PAUSE (50 * PLAIT_MILLISECOND)

typedef struct {
  simulated_job *ballot, *grown;
  int32_t size, processes[MOST_PROCESSES]; /* of the grown one, by rank */
} attempt;

/* Where a process is inside a step of plait_growth, and after the last. */
typedef enum {
  BEGINNING,
  GATHERING,
  AWAITING_NEWCOMERS,
  BROADCASTING,
  AWAITING_BALLOT,
  WAITING, /* a newcomer, to be invited */
  INVITED,
  AWAITING_NEIGHBOURS,
  SUMMING,
  SHRINKING
} phase;

typedef struct {
  int32_t number, rank;
  phase phase;
  bool is_dead, is_harmed;
  plait_time stopped_until, alarm, began;
  int32_t attempts;   /* that it has begun, or for a newcomer that of its invitation */
  simulated_job *job; /* that it is left with */
  int64_t sum;

  /* A member's. */
  plait_growth growth;
  int32_t rounds;
  plait_request *request;
  plait_rank_info all[MOST_PROCESSES];
  struct {
    plait_rank_info newcomers[MOST_PROCESSES];
    plait_grow_verdict verdict;
  } round;

  /* A newcomer's connection. */
  plait_time mail_arrives; /* or 0 */
  bool mail_commits, has_answered, is_hung_up;
} process;

typedef struct {
  uint64_t seed;
  simulated_job *old;
  plait_time now;
  int32_t members, count, rounds_to_start_up, progress;
  process processes[MOST_PROCESSES];
  attempt attempts[MOST_ATTEMPTS];
  int32_t attempt_count, job_count;
  simulated_job *jobs[1 + 2 * MOST_ATTEMPTS];
} world;

static void expect(const world *w, const process *p, bool holds, const char *what) {
  if (holds) return;
  for (const process *q = w->processes; q < w->processes + w->count; q++) {
    const simulated_rank *rank = q->job ? &q->job->ranks[q->rank] : NULL;
    cr_log_warn(
        "process %d: dead %d, harmed %d, step %d, phase %d, consensus %d, shrank from %.3f to %.3f "
        "s; %s",
        q->number, q->is_dead, q->is_harmed, q->growth.step, q->phase,
        rank ? (int)rank->consensus : -1,
        rank ? plait_time_to_seconds(rank->entered[STAGE_SHRINKING]) : 0,
        rank ? plait_time_to_seconds(rank->entered[STAGE_SHRUNK]) : 0,
        rank ? rank->comm.control.error.message : "");
  }
  cr_assert_fail("seed %lu: process %d of %d and %d, in step %d and phase %d, %s",
                 (unsigned long)w->seed, p->number, w->members, w->count - w->members,
                 p->growth.step, p->phase, what);
}

static plait_time delay(world *w) {
  return 1 + (plait_time)job_random(w->old, 200 * PLAIT_MICROSECOND);
}

/* ---- Communicators ---- */

static void apply_fault(const world *w, const process *p, simulated_job *job, int32_t rank) {
  rank_state state = job->ranks[rank].state;
  if (p->is_dead && state != RANK_DEAD) job_kill(job, rank);
  /* A short stop holds up only the caller's thread. */
  if (!p->is_dead && p->stopped_until > w->now + TIMEOUT && state == RANK_RUNS)
    job_stop(job, rank, p->stopped_until);
}

static void apply_faults(world *w) {
  for (int32_t rank = 0; rank < w->members; rank++)
    apply_fault(w, &w->processes[rank], w->old, rank);
  for (attempt *a = w->attempts; a < w->attempts + w->attempt_count; a++) {
    for (int32_t rank = 0; rank < a->size; rank++) {
      if (rank < w->members) apply_fault(w, &w->processes[rank], a->ballot, rank);
      apply_fault(w, &w->processes[a->processes[rank]], a->grown, rank);
    }
  }
}

/* Its ranks answer control messages, and do nothing else until they are given a stage. */
static simulated_job *add_job(world *w, int32_t size) {
  simulated_job *job = job_create((job_options){.size = size,
                                                .seed = plait_hash(w->seed, (uint64_t)w->job_count),
                                                .timeout = TIMEOUT,
                                                .still_creating = true});
  job->now = w->now;
  for (int32_t rank = 0; rank < size; rank++) job->ranks[rank].stage = STAGE_SHRUNK;
  return w->jobs[w->job_count++] = job;
}

static void enter(simulated_job *job, int32_t rank, rank_stage stage) {
  job->ranks[rank].stage = stage;
  job->ranks[rank].entered[stage] = job->now;
  job_wake(job, rank, job->now);
}

static void destroy(simulated_job *job, int32_t rank) {
  if (job->ranks[rank].state == RANK_RUNS) enter(job, rank, STAGE_LEAVING);
}

static void start_call(process *p, simulated_job *job, plait_collective collective, void *in,
                       void *out, size_t bytes) {
  simulated_rank *rank = &job->ranks[p->rank];
  if (rank->request_count) free(rank->requests[--rank->request_count]);
  bool sums = collective == PLAIT_ALLREDUCE;
  int64_t length = (int64_t)(sums ? 1 : bytes);
  int64_t out_length = collective == PLAIT_ALLGATHER ? length * job->options.size : length;
  DLDataType dtype = {kDLInt, sums ? 64 : 8, 1};
  DLTensor input = {in, {kDLCPU, 0}, 1, dtype, &length, NULL, 0};
  DLTensor output = {out, {kDLCPU, 0}, 1, dtype, &out_length, NULL, 0};
  p->request =
      job_collective(job, p->rank,
                     (plait_arguments){.collective = collective,
                                       .in = &input,
                                       .out = in == out && length == out_length ? &input : &output,
                                       .reduction = plait_reduction_find("sum")});
}

/* ---- Rank 0 and the newcomers ---- */

static attempt *attempt_of(world *w, const process *p) { return &w->attempts[p->attempts - 1]; }

static void send_to_newcomers(world *w, const attempt *a, bool commits) {
  for (int32_t rank = w->members; rank < a->size; rank++) {
    process *newcomer = &w->processes[a->processes[rank]];
    newcomer->mail_arrives = newcomer->alarm = w->now + delay(w);
    newcomer->mail_commits = commits;
    newcomer->has_answered = false;
  }
}

static void hang_up(world *w) {
  for (process *p = w->processes + w->members; p < w->processes + w->count; p++)
    p->is_hung_up = p->phase == INVITED;
}

static int32_t take_newcomers(world *w, int32_t room) {
  attempt *a = &w->attempts[w->attempt_count];
  if (w->attempt_count == MOST_ATTEMPTS) return 0;
  for (a->size = 0; a->size < w->members; a->size++) a->processes[a->size] = a->size;
  for (process *p = w->processes + w->members; room > 0 && p < w->processes + w->count; p++) {
    if (p->is_dead || p->phase != WAITING || p->began > w->now) continue;
    p->phase = INVITED;
    p->attempts = w->attempt_count + 1;
    p->rank = a->size;
    p->has_answered = p->is_hung_up = false;
    a->processes[a->size++] = p->number;
  }
  if (a->size == w->members) return 0;
  a->ballot = add_job(w, w->members);
  a->grown = add_job(w, a->size);
  w->attempt_count++;
  apply_faults(w);
  return a->size - w->members;
}

static plait_rank_info info_of(const process *p, int32_t size) {
  return (plait_rank_info){.version = PLAIT_WIRE_VERSION, .rank = p->rank, .size = size};
}

/* False while rank 0 still waits. */
static bool receive_from_newcomers(world *w, process *p) {
  const attempt *a = attempt_of(w, p);
  memset(p->all + w->members, 0, (size_t)(a->size - w->members) * sizeof *p->all);
  for (int32_t rank = w->members; rank < a->size; rank++) {
    const process *newcomer = &w->processes[a->processes[rank]];
    if (!newcomer->has_answered) return newcomer->is_dead || w->now >= p->began + TIMEOUT / 4;
    p->all[rank] = info_of(newcomer, a->size);
  }
  return true;
}

/* ---- What a process does. Each function is true if it has moved on. ---- */

static bool move_to(process *p, phase next) {
  p->phase = next;
  return true;
}

/* For a call on the old communicator that has ended. */
static bool has_failed(process *p) {
  if (p->request->status != PLAIT_OK) plait_growth_fail(&p->growth);
  return p->request->status != PLAIT_OK;
}

static bool ask(world *w, process *p) {
  plait_grow_verdict *verdict = &p->round.verdict;
  if (p->phase == BEGINNING) {
    if (p->alarm > w->now) return false;
    if (p->rank == 0)
      *verdict = plait_growth_answer(
          &p->growth, PLAIT_OK, take_newcomers(w, plait_growth_room(&p->growth, w->now)), w->now);
    start_call(p, w->old, PLAIT_BROADCAST, verdict, verdict, sizeof *verdict);
    return move_to(p, BROADCASTING);
  }
  if (!p->request->done) return false;
  if (!has_failed(p)) plait_growth_hear(&p->growth, verdict);
  if (p->growth.step == PLAIT_GROW_ASK && p->rank == 0) p->alarm = w->now + PAUSE;
  p->attempts += p->growth.step == PLAIT_GROW_SPLIT;
  return move_to(p, BEGINNING);
}

static bool split(world *w, process *p) {
  simulated_job *ballot = attempt_of(w, p)->ballot;
  if (p->phase == BEGINNING) {
    start_call(p, w->old, PLAIT_BARRIER, NULL, NULL, 0);
    return move_to(p, GATHERING);
  }
  if (p->phase == GATHERING) {
    if (!p->request->done) return false;
    if (has_failed(p)) return move_to(p, BEGINNING);
    enter(ballot, p->rank, STAGE_CREATING);
    return move_to(p, AWAITING_BALLOT);
  }
  rank_stage stage = ballot->ranks[p->rank].stage;
  if (stage == STAGE_CREATING) return false;
  if (stage != STAGE_CALLING) plait_growth_fail(&p->growth);
  if (stage == STAGE_CALLING && p->rank == 0) send_to_newcomers(w, attempt_of(w, p), false);
  plait_growth_finish(&p->growth, PLAIT_GROW_SPLIT);
  p->rounds = 0;
  return move_to(p, BEGINNING);
}

static bool run_round(world *w, process *p) {
  const attempt *a = attempt_of(w, p);
  if (p->phase == BEGINNING) {
    p->all[p->rank] = info_of(p, a->size);
    start_call(p, w->old, PLAIT_ALLGATHER, &p->all[p->rank], p->all, sizeof *p->all);
    return move_to(p, GATHERING);
  }
  if (!p->request->done) return false;
  if (has_failed(p)) return move_to(p, BEGINNING);
  if (p->phase == GATHERING) {
    p->began = w->now;
    if (p->rank == 0) p->alarm = w->now + TIMEOUT / 4;
    return move_to(p, AWAITING_NEWCOMERS);
  }
  if (p->phase == AWAITING_NEWCOMERS) {
    if (p->rank == 0 && !receive_from_newcomers(w, p)) return false;
    if (p->rank == 0) p->round.verdict = plait_growth_judge(&p->growth, p->all, NULL);
    p->alarm = 0;
    plait_rank_info *first = p->round.newcomers + MOST_PROCESSES - p->growth.newcomers;
    start_call(p, w->old, PLAIT_BROADCAST, first, first,
               (size_t)((char *)(&p->round + 1) - (char *)first));
    return move_to(p, BROADCASTING);
  }
  plait_growth_hear(&p->growth, &p->round.verdict);
  if (p->growth.step == PLAIT_GROW_PREPARE && p->rank == 0) send_to_newcomers(w, a, false);
  if (++p->rounds == w->rounds_to_start_up) plait_growth_finish(&p->growth, PLAIT_GROW_PREPARE);
  return move_to(p, BEGINNING);
}

static bool vote(world *w, process *p) {
  simulated_job *ballot = attempt_of(w, p)->ballot;
  simulated_rank *rank = &ballot->ranks[p->rank];
  if (p->phase == BEGINNING) {
    plait_control_shrink_make_vote(&rank->comm.control);
    job_shrink(ballot, p->rank);
    return move_to(p, AWAITING_BALLOT);
  }
  if (!rank->entered[STAGE_SHRUNK]) return false;
  plait_growth_count_votes(
      &p->growth,
      rank->memberships ? plait_control_shrink_survivors(&rank->comm.control, NULL) : 0);
  return move_to(p, BEGINNING);
}

static void end_attempt(world *w, process *p) {
  if (p->rank == 0) hang_up(w);
  if (p->attempts == 0) return;
  destroy(attempt_of(w, p)->ballot, p->rank);
  if (p->growth.step != PLAIT_GROW_COMMITTED) destroy(attempt_of(w, p)->grown, p->rank);
}

static bool go_on_with_grown(world *w, process *p) {
  p->job = attempt_of(w, p)->grown;
  p->began = w->now;
  return move_to(p, AWAITING_NEIGHBOURS);
}

static bool end_call(world *w, process *p) {
  plait_grow_step step = p->growth.step;
  expect(w, p, step != PLAIT_GROW_REFUSED, "was refused");
  if (step == PLAIT_GROW_COMMITTED && p->rank == 0) send_to_newcomers(w, attempt_of(w, p), true);
  end_attempt(w, p);
  if (step == PLAIT_GROW_COMMITTED) {
    destroy(w->old, p->rank);
    return go_on_with_grown(w, p);
  }
  job_shrink(p->job = w->old, p->rank);
  return move_to(p, SHRINKING);
}

static bool grow(world *w, process *p) {
  switch (p->growth.step) {
    case PLAIT_GROW_ASK:
      return ask(w, p);
    case PLAIT_GROW_SPLIT:
      return split(w, p);
    case PLAIT_GROW_PREPARE:
    case PLAIT_GROW_REPORT:
      return run_round(w, p);
    case PLAIT_GROW_VOTE:
      return vote(w, p);
    case PLAIT_GROW_DISCARD:
      end_attempt(w, p);
      plait_growth_finish(&p->growth, PLAIT_GROW_DISCARD);
      return true;
    default:
      return end_call(w, p);
  }
}

static bool join(world *w, process *p) {
  if (p->phase == WAITING || p->mail_arrives > w->now) return false;
  if (p->mail_arrives) {
    p->mail_arrives = 0;
    p->has_answered = true;
    return !p->mail_commits || go_on_with_grown(w, p);
  }
  if (!p->is_hung_up) return false;
  destroy(attempt_of(w, p)->grown, p->rank);
  p->began = w->now + PLAIT_JOIN_RETRY_INTERVAL;
  return move_to(p, WAITING);
}

static bool use_grown(world *w, process *p) {
  if (p->phase == AWAITING_NEIGHBOURS) {
    if (p->alarm <= w->now) p->alarm = w->now + PAUSE;
    if (!plait_control_join(&p->job->ranks[p->rank].comm.control, p->began, TIMEOUT, w->now,
                            &(plait_status){0}))
      return false;
    enter(p->job, p->rank, STAGE_CALLING);
    p->sum = INT64_C(1) << p->number;
    start_call(p, p->job, PLAIT_ALLREDUCE, &p->sum, &p->sum, sizeof p->sum);
    return move_to(p, SUMMING);
  }
  if (!p->request->done) return false;
  const attempt *a = attempt_of(w, p);
  for (int32_t rank = 0; rank < a->size; rank++) p->sum -= INT64_C(1) << a->processes[rank];
  expect(w, p, p->request->status != PLAIT_OK || p->sum == 0, "has a wrong sum");
  job_shrink(p->job, p->rank);
  return move_to(p, SHRINKING);
}

static bool act(world *w, process *p) {
  if (p->is_dead || p->stopped_until > w->now || p->phase == SHRINKING) return false;
  if (p->phase >= AWAITING_NEIGHBOURS) return use_grown(w, p);
  return p->number < w->members ? grow(w, p) : join(w, p);
}

/* ---- Time ---- */

/* One event of any job, or one alarm. False if there is none until `end`. */
static bool advance(world *w, plait_time end) {
  simulated_job *first = NULL;
  plait_time next = PLAIT_NEVER;
  for (const process *p = w->processes; p < w->processes + w->count; p++) {
    if (p->alarm > w->now) next = PLAIT_MIN(next, p->alarm);
    if (p->stopped_until > w->now) next = PLAIT_MIN(next, p->stopped_until);
  }
  for (int32_t i = 0; i < w->job_count; i++)
    if (w->jobs[i]->event_count && w->jobs[i]->events[0].time <= next)
      next = (first = w->jobs[i])->events[0].time;
  if (next > end) return false;
  w->now = PLAIT_MAX(w->now, next);
  for (int32_t i = 0; i < w->job_count; i++) w->jobs[i]->now = w->now;
  if (first) job_advance(first, w->now);
  /* A process that goes on does so in all its communicators at once. */
  for (int32_t i = 0; i < w->job_count; i++)
    while (job_advance(w->jobs[i], w->now)) continue;
  for (int32_t before = -1; before != w->progress;) {
    before = w->progress;
    for (process *p = w->processes; p < w->processes + w->count; p++) w->progress += act(w, p);
  }
  return true;
}

static void inject(world *w, grow_totals *totals) {
  uint64_t choice = job_random(w->old, (uint64_t)w->count + 2);
  process *p = &w->processes[choice < (uint64_t)w->count ? choice : 0];
  if (p->is_dead || p->stopped_until > w->now) return;
  uint64_t kind = job_random(w->old, 4);
  p->is_dead = kind < 2;
  p->is_harmed |= kind < 3;
  if (!p->is_dead) p->stopped_until = w->now + (kind == 2 ? LONG_STOP : 100 * delay(w));
  if (p->is_dead && p->number == 0) hang_up(w);
  apply_faults(w);
  totals->faults++;
  totals->of_newcomers += p->number >= w->members;
  bool votes = false;
  for (int32_t i = 0; i < w->members; i++) votes |= w->processes[i].growth.step == PLAIT_GROW_VOTE;
  totals->during_votes += votes;
  w->processes[0].alarm = PLAIT_MAX(w->processes[0].alarm, w->now + 1);
}

/* ---- The end ---- */

static void check(const world *w, const process *p) {
  if (p->is_dead || p->phase == WAITING) return;
  expect(w, p, p->phase == SHRINKING && p->job->ranks[p->rank].entered[STAGE_SHRUNK], "hangs");
  const membership *own = p->job->ranks[p->rank].memberships;
  /* A newcomer hears of its admission too late if rank 0 stops just before telling it. */
  if (!own && p->number >= w->members && w->processes[0].is_harmed && !w->processes[0].is_dead)
    return;
  bool member_is_harmed = false;
  for (const process *other = w->processes; other < w->processes + w->members; other++) {
    member_is_harmed |= other->is_harmed;
    if (p->is_harmed || other->is_harmed) continue;
    expect(w, p, p->job == other->job, "is on another communicator than a member");
    expect(w, p, own && own[other->rank] == COUNTED_IN, "has lost a member");
    const membership *theirs = p->job->ranks[other->rank].memberships;
    for (int32_t rank = 0; own && theirs && rank < p->job->options.size; rank++)
      expect(w, p, (own[rank] == LEFT_OUT) == (theirs[rank] == LEFT_OUT), "has other survivors");
  }
  expect(w, p, member_is_harmed || p->growth.step != PLAIT_GROW_FAILED, "failed for a newcomer");
}

void grow_scenario_run(uint64_t seed, grow_totals *totals) {
  world *w = calloc(1, sizeof *w);
  uint64_t bits = plait_hash(plait_hash(seed, 0), 0) >> 8;
  w->seed = seed;
  w->members = 1 + (int32_t)(bits % (seed % 8 ? 5 : 9));
  w->count = w->members + 1 + (int32_t)((bits >> 8) % 3);
  w->rounds_to_start_up = 1 + (int32_t)((bits >> 16) % 2);
  w->old = w->jobs[w->job_count++] =
      job_create((job_options){.size = w->members, .seed = seed, .timeout = TIMEOUT});
  w->now = w->old->now;
  for (int32_t i = 0; i < w->count; i++)
    w->processes[i] = (process){.number = i,
                                .rank = i,
                                .phase = i < w->members ? BEGINNING : WAITING,
                                .alarm = w->now + delay(w),
                                .growth = {.members = w->members, .deadline = w->now + 4 * PAUSE}};
  plait_time end = w->now + 3 * LONG_STOP;
  int32_t steps = w->members * (10 + 4 * (w->rounds_to_start_up + 1));
  int32_t moment = (int32_t)job_random(w->old, (uint64_t)steps);
  for (uint64_t faults = 1 + job_random(w->old, 2); faults > 0; faults--) {
    while (w->progress < moment && advance(w, end - 2 * LONG_STOP)) continue;
    for (uint64_t i = job_random(w->old, 4 * (uint64_t)w->members); i > 0; i--)
      advance(w, w->now + PLAIT_MILLISECOND);
    inject(w, totals);
    moment = w->progress + (int32_t)job_random(w->old, 3 * (uint64_t)w->members);
  }
  while (advance(w, end)) continue;

  bool committed = false, failed = false;
  for (const process *p = w->processes; p < w->processes + w->count; p++) {
    check(w, p);
    committed |= !p->is_harmed && p->growth.step == PLAIT_GROW_COMMITTED;
    failed |= !p->is_harmed && p->growth.step == PLAIT_GROW_FAILED;
  }
  totals->committed += committed;
  totals->failed += failed;
  totals->retried += w->attempt_count > 1;
  while (w->job_count > 0) job_destroy(w->jobs[--w->job_count]);
  free(w);
}
