/* Random sends, receives, probes and collectives, with random delays and tiny links, against a
 * model of what must be delivered. PLAIT_TEST_STEPS sets the length of the run, and PLAIT_TEST_SEED
 * its first job.
 *
 * The model does not predict which sender a receive from any source gets. Whenever the job has come
 * to rest, it replays the receives in the order of their posting: each must have got the oldest
 * message that was left of the sender that it names. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/checked_call.h"
#include "tensor/check.h"

/* The figures of plait.h. */
enum { SHORT = 64 * 1024, ALLOWANCE = 256 * 1024, EXTRA = 128 };
enum { MOST_RANKS = 6, STEPS_IN_A_JOB = 1000, LONGEST = 300000, UNWRITTEN = 0xa5 };
/* The messages of the first tags have a known length, so that strict receives can take them. */
enum { FIXED_TAGS = 2, TAGS = 4 };
static const int64_t fixed_length[FIXED_TAGS] = {8, SHORT};

/* Every message is a piece of this. */
static uint8_t noise[2 * LONGEST];

static void make_noise(void) {
  for (size_t i = 0; i < sizeof noise; i++) noise[i] = (uint8_t)(plait_hash(0, i) >> 32);
}

TestSuite(simulated_messages, .init = make_noise, .timeout = 7200);

typedef struct {
  plait_p2p_request p2p;
  plait_list in_model;
  int32_t rank;
  uint8_t *data;
  int64_t length; /* of the message, or of the room for one */
  plait_message_info info;
  bool ended_at_once;
} call;

typedef struct {
  int64_t steps, delivered, refused, probed, collectives, sends_that_waited;
} totals;

typedef struct {
  simulated_job *job;
  plait_list sends;    /* those that have not been received, in order */
  plait_list receives; /* and probes; those that have not been checked, in order */
  checked_call *collectives[MOST_REQUESTS];
  int32_t collective_count;
  totals *totals;
} model;

/* `node` is a call's, or the list itself. NULL at the end. */
static call *call_after(const plait_list *list, const plait_list *node) {
  return node->next == list ? NULL : PLAIT_CONTAINER(node->next, call, in_model);
}

#define EACH_CALL(c, list) \
  for (call * (c) = call_after(list, list); c; (c) = call_after(list, &(c)->in_model))

static void require(const model *m, bool holds, const call *c, const char *otherwise) {
  if (!holds)
    cr_assert_fail("seed %lu, rank %d: a %s %s", (unsigned long)m->job->options.seed, c->rank,
                   plait_p2p_describe_request(&c->p2p).text, otherwise);
}

/* ---- Making calls ---- */

static void make_call(model *m, plait_p2p_kind kind, int32_t rank, int32_t other, int32_t tag,
                      int64_t length) {
  call *c = calloc(1, sizeof *c);
  bool sends = kind == PLAIT_SEND;
  c->rank = rank;
  c->length = length;
  c->data = sends ? noise + job_random(m->job, LONGEST)
                  : memset(malloc((size_t)length + 1), UNWRITTEN, (size_t)length + 1);
  c->p2p.call = (plait_p2p_call){.kind = kind, .rank = other, .tag = tag, .info = &c->info};
  DLTensor tensor = {c->data, {kDLCPU, 0}, 1, {kDLUInt, 8, 1}, &length, NULL, 0};
  if (plait_view_init(&c->p2p.view, &tensor, "tensor", !sends) != PLAIT_OK) abort();
  plait_list_append(sends ? &m->sends : &m->receives, &c->in_model);
  job_admit_p2p(m->job, rank, &c->p2p.request);
  c->ended_at_once = c->p2p.request.done;
}

static void forget(call *c) {
  plait_list_remove(&c->in_model);
  if (c->p2p.call.kind != PLAIT_SEND) free(c->data);
  free(c->p2p.request.owned);
  free(c);
}

static int64_t random_length(simulated_job *job, int32_t tag) {
  if (tag < FIXED_TAGS) return fixed_length[tag];
  const int64_t bounds[] = {2, 300, 20000, 20000, SHORT, SHORT, LONGEST};
  uint64_t choice = job_random(job, PLAIT_LENGTH(bounds) + 1);
  if (choice == PLAIT_LENGTH(bounds)) return SHORT - 1 + (int64_t)job_random(job, 3);
  return (int64_t)job_random(job, (uint64_t)bounds[choice]);
}

static void make_random_call(model *m, int32_t from, int32_t to, uint64_t percent_sends) {
  simulated_job *job = m->job;
  int32_t tag = (int32_t)job_random(job, TAGS);
  int32_t source = job_random(job, 3) ? from : PLAIT_ANY_SOURCE;
  if (job_random(job, 50) == 0 && m->collective_count < MOST_REQUESTS) {
    plait_collective kind = PLAIT_BARRIER + job_random(job, PLAIT_COLLECTIVE_COUNT - PLAIT_BARRIER);
    m->collectives[m->collective_count++] =
        checked_call_start(job, call_options_random(job, kind, 500), -1);
  } else if (job_random(job, 100) < percent_sends) {
    make_call(m, PLAIT_SEND, from, to, tag, random_length(job, tag));
  } else if (job_random(job, 6) == 0) {
    make_call(m, PLAIT_PROBE, to, source, tag, 0);
  } else if (tag < FIXED_TAGS) {
    make_call(m, PLAIT_RECV, to, source, tag, fixed_length[tag]);
  } else {
    make_call(m, PLAIT_RECV_UP_TO, to, source, tag,
              job_random(job, 4) ? LONGEST : random_length(job, tag));
  }
}

/* ---- Checking a job that is at rest ---- */

static bool suits(const call *send, const call *receive, int32_t source) {
  return send->p2p.call.rank == receive->rank && send->p2p.call.tag == receive->p2p.call.tag &&
         (source == PLAIT_ANY_SOURCE || source == send->rank);
}

static call *oldest_send(const model *m, const call *receive, int32_t source) {
  EACH_CALL(send, &m->sends) if (suits(send, receive, source)) return send;
  return NULL;
}

/* While a probe is pending, receives that were posted after it may take messages. */
static void check_probe(model *m, const call *probe, const call *oldest) {
  bool found = oldest->length == probe->info.count;
  EACH_CALL(send, &m->sends)
  found |= !probe->ended_at_once && suits(send, probe, probe->info.source) &&
           send->length == probe->info.count;
  require(m, found && probe->p2p.request.status == PLAIT_OK, probe, "described the wrong message");
  m->totals->probed++;
}

static void check_receive(model *m, const call *receive, call *send) {
  bool fits = send->length <= receive->length;
  require(m, receive->info.count == send->length, receive, "got the wrong message");
  require(m, receive->p2p.request.status == (fits ? PLAIT_OK : PLAIT_ERR_ARGUMENT), receive,
          "has the wrong status");
  size_t written = fits ? (size_t)send->length : 0;
  const uint8_t *rest = receive->data + written;
  require(m, memcmp(receive->data, send->data, written) == 0, receive, "got the wrong data");
  require(m, *rest == UNWRITTEN && memcmp(rest, rest + 1, (size_t)receive->length - written) == 0,
          receive, "wrote beyond its message");
  ++*(fits ? &m->totals->delivered : &m->totals->refused);
  if (!fits) return;
  require(m, send->p2p.request.done && send->p2p.request.status == PLAIT_OK, send,
          "was received, but has not succeeded");
  forget(send);
}

static void check_receives(model *m) {
  for (call *c = call_after(&m->receives, &m->receives), *next; c; c = next) {
    next = call_after(&m->receives, &c->in_model);
    int32_t named = c->p2p.call.rank;
    if (!c->p2p.request.done) continue;
    call *send = oldest_send(m, c, c->info.source);
    require(m, send && (named == PLAIT_ANY_SOURCE || named == c->info.source), c,
            "has ended without a message");
    if (c->p2p.call.kind == PLAIT_PROBE)
      check_probe(m, c, send);
    else
      check_receive(m, c, send);
    forget(c);
  }
  EACH_CALL(c, &m->receives) require(m, !oldest_send(m, c, c->p2p.call.rank), c, "has stalled");
}

static void check_unreceived_sends(const model *m) {
  int64_t earlier[MOST_RANKS][MOST_RANKS] = {0}, buffered[MOST_RANKS][MOST_RANKS] = {0};
  EACH_CALL(send, &m->sends) {
    int32_t from = send->rank, to = send->p2p.call.rank;
    bool done = send->p2p.request.done, is_short = send->length <= SHORT;
    require(m, done || !is_short || earlier[from][to] > ALLOWANCE, send,
            "is inside the allowance, but waits for its receive");
    earlier[from][to] += is_short ? send->length + EXTRA : 0;
    buffered[from][to] += done ? send->length + EXTRA : 0;
    require(m, !done || (is_short && buffered[from][to] <= PLAIT_CREDITS), send,
            "makes its receiver buffer too much");
    m->totals->sends_that_waited += is_short && !done;
  }
}

static void come_to_rest_and_check(model *m) {
  simulated_job *job = m->job;
  job_run(job, 10 * PLAIT_SECOND);
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    const char *error = plait_comm_error(&job->ranks[rank].comm);
    if (error) cr_assert_fail("seed %lu: %s", (unsigned long)job->options.seed, error);
    for (int32_t i = 0; i < m->collective_count; i++)
      if (checked_call_outcome(m->collectives[i], rank) != PLAIT_OK) cr_assert_fail();
  }
  m->totals->collectives += m->collective_count;
  while (m->collective_count > 0) checked_call_free(m->collectives[--m->collective_count]);
  job_forget_requests(job);
  check_receives(m);
  check_unreceived_sends(m);
}

/* ---- The run ---- */

/* Gives every call that is left its partner. */
static void finish_all_calls(model *m) {
  while (!plait_list_is_empty(&m->receives)) {
    EACH_CALL(c, &m->receives) {
      int32_t from = c->p2p.call.rank == PLAIT_ANY_SOURCE ? 0 : c->p2p.call.rank;
      make_call(m, PLAIT_SEND, from, c->rank, c->p2p.call.tag,
                random_length(m->job, c->p2p.call.tag));
    }
    come_to_rest_and_check(m);
  }
  EACH_CALL(c, &m->sends)
  make_call(m, PLAIT_RECV, c->p2p.call.rank, c->rank, c->p2p.call.tag, c->length);
  come_to_rest_and_check(m);
  cr_assert(plait_list_is_empty(&m->sends) && plait_list_is_empty(&m->receives));
}

/* Most calls of a burst concern one pair of ranks, so that their credits run out and come back. */
static void run_burst(model *m, int64_t steps) {
  simulated_job *job = m->job;
  uint64_t size = (uint64_t)job->options.size, pair = job_random(job, 3) % (size * size);
  uint64_t percent_sends = 25 + job_random(job, 60), calls_per_pause = 1 + job_random(job, 20);
  for (; steps > 0; steps--, m->totals->steps++) {
    uint64_t ranks = job_random(job, 4) ? pair : job_random(job, size * size);
    make_random_call(m, (int32_t)(ranks / size), (int32_t)(ranks % size), percent_sends);
    if (job_random(job, calls_per_pause) == 0)
      job_run(job, (plait_time)job_random(job, PLAIT_MICROSECOND << job_random(job, 14)));
  }
  come_to_rest_and_check(m);
}

static void start_job(model *m, uint64_t seed, totals *t) {
  static uint64_t hosts[MOST_RANKS];
  for (uint64_t rank = 0; rank < MOST_RANKS; rank++) hosts[rank] = plait_hash(seed, rank) >> 62;
  *m = (model){.job = job_create((job_options){.size = 2 + (int32_t)(seed % (MOST_RANKS - 1)),
                                               .hosts = hosts,
                                               .seed = seed,
                                               .timeout = 3600 * PLAIT_SECOND}),
               .totals = t};
  plait_list_init(&m->sends);
  plait_list_init(&m->receives);
}

static void run_job(uint64_t seed, totals *t) {
  model m;
  start_job(&m, seed, t);
  for (int64_t left = STEPS_IN_A_JOB, steps; left > 0; left -= steps) {
    steps = 1 + (int64_t)job_random(m.job, (uint64_t)PLAIT_MIN(left, 80));
    run_burst(&m, steps);
    if (steps == left || job_random(m.job, 3) == 0) finish_all_calls(&m);
  }
  job_destroy(m.job);
}

Test(simulated_messages, are_delivered_as_the_model_says) {
  totals t = {0};
  for (uint64_t seed = (uint64_t)number_from("PLAIT_TEST_SEED", 1);
       t.steps < number_from("PLAIT_TEST_STEPS", 20000); seed++)
    run_job(seed, &t);
  printf(
      "%ld steps: %ld messages delivered, %ld too long, %ld probes, %ld collectives; "
      "a short send was seen to wait %ld times\n",
      (long)t.steps, (long)t.delivered, (long)t.refused, (long)t.probed, (long)t.collectives,
      (long)t.sends_that_waited);
  cr_assert(t.delivered && t.refused && t.probed && t.collectives && t.sends_that_waited);
}

/* Once the first four have been received, the receiver holds back a byte less than a batch of
 * credits, and the next four fill the allowance. The send after those needs every credit that is
 * left, so the last one must not have taken any. */
Test(simulated_messages, a_later_send_takes_no_credits_from_one_that_waits_for_them) {
  enum { QUARTER = ALLOWANCE / 4 - EXTRA };
  const int64_t lengths[] = {QUARTER, QUARTER, QUARTER, QUARTER - 1, QUARTER,
                             QUARTER, QUARTER, QUARTER, SHORT,       0};
  model m;
  start_job(&m, 1, &(totals){0});
  for (size_t i = 0; i < PLAIT_LENGTH(lengths); i++)
    make_call(&m, PLAIT_SEND, 0, 1, FIXED_TAGS, lengths[i]);
  come_to_rest_and_check(&m);
  for (size_t i = 0; i < 4; i++) make_call(&m, PLAIT_RECV, 1, 0, FIXED_TAGS, lengths[i]);
  come_to_rest_and_check(&m);
  finish_all_calls(&m);
  job_destroy(m.job);
}
