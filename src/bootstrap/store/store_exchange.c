/* Exchanges rank infos through a key-value store that may still hold the keys of earlier runs.
 *
 *   plait.call              the announcement: rank 0's info, whose nonce is the run's ID
 *   plait.ID.ROUND.RANK     the info of another rank
 *   plait.ID.ROUND.verdict  rank 0's reply, with the infos of all ranks or, in a hand-over, its own
 *   plait.ID.objection      an error report: the infos of ranks that disagree, or are giving up
 *
 * The names of the keys must not change, since ranks of different versions find each other by them.
 *
 * The ID is new in every run, so no key under it is stale. But the other ranks cannot tell whether
 * an announcement is stale. So they join any run that has no reply yet, and watch for a newer
 * announcement while they wait. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/running_time.h"
#include "bootstrap/gather_state.h"
#include "bootstrap/store/store.h"
#include "net/deadline.h"

enum { MAX_ROUNDS = 2, REPLY = -1, ERROR_REPORT = -2, ERROR_REPORT_INFOS = 2 };
/* How long rank 0 waits for the others to read its reply, before it leaves the keys behind. */
#define CLEAN_UP_TIMEOUT (3 * PLAIT_SECOND)
/* Polls must not crowd out the gets that they wait for, which rank 0 makes one after another. So
 * the ranks together poll at most once in this time, and each backs off from a store that is slow.
 */
#define POLL_INTERVAL_FOR_A_RANK (250 * PLAIT_MICROSECOND)
#define LONGEST_BACK_OFF (2 * PLAIT_SECOND)
enum { MOST_GET_TIMES_BETWEEN_POLLS = 64 };

static const char announcement_key[] = "plait.call";

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  plait_store_client store;
  int32_t rank, size;
  plait_time get_time; /* a moving average, of the gets that do not wait */
  int round;           /* from 1 */
  bool has_announcement;
  plait_rank_info announcement; /* rank 0's info, which names the run */
  bool error_reported;          /* this rank has reported an error; on rank 0, any rank has */
} store_exchange;

typedef struct {
  char text[64];
} key;

static key key_of(const plait_rank_info *announcement, int round, int32_t slot) {
  char id[2 * sizeof announcement->nonce + 1];
  plait_hex_encode(announcement->nonce, sizeof announcement->nonce, id);
  key name;
  if (slot == ERROR_REPORT)
    (void)snprintf(name.text, sizeof name.text, "plait.%s.objection", id);
  else if (slot == REPLY)
    (void)snprintf(name.text, sizeof name.text, "plait.%s.%d.verdict", id, round);
  else
    (void)snprintf(name.text, sizeof name.text, "plait.%s.%d.%d", id, round, slot);
  return name;
}

static key current_key(const store_exchange *self, int32_t slot) {
  return key_of(&self->announcement, self->round, slot);
}

static plait_time poll_interval(const store_exchange *self) {
  plait_time back_off = PLAIT_MIN(self->size, MOST_GET_TIMES_BETWEEN_POLLS) * self->get_time;
  return PLAIT_MAX(self->size * POLL_INTERVAL_FOR_A_RANK, PLAIT_MIN(back_off, LONGEST_BACK_OFF));
}

static plait_status put(store_exchange *self, const char *name, const void *value, size_t size) {
  return self->store.calls.set(self->store.calls.user, name, value, size);
}

/* An absent key has size 0. */
static plait_status get(store_exchange *self, const char *name, plait_time wait, void *value,
                        size_t capacity, size_t *size) {
  *size = 0;
  plait_time start = plait_running_time();
  plait_status status = self->store.calls.get(self->store.calls.user, name,
                                              plait_time_to_seconds(wait), value, capacity, size);
  if (!wait) self->get_time += (plait_running_time() - start - self->get_time) / 8;
  if (status != PLAIT_OK) *size = 0;
  return status == PLAIT_ERR_TIMEOUT ? PLAIT_OK : status;
}

static plait_status get_rank_info(store_exchange *self, const char *name, plait_time wait,
                                  plait_rank_info *info, bool *found) {
  size_t size;
  plait_status status = get(self, name, wait, info, sizeof *info, &size);
  *found = plait_rank_info_parse(info, PLAIT_MIN(size, sizeof *info), info);
  return status;
}

static plait_status is_present(store_exchange *self, const char *name, bool *present) {
  char byte;
  size_t size;
  plait_status status = get(self, name, 0, &byte, 1, &size);
  *present = size > 0;
  return status;
}

static void remove_key(store_exchange *self, const char *name) {
  if (self->store.remove) self->store.remove(self->store.calls.user, name);
}

static plait_status report_error(store_exchange *self, const plait_rank_info *announcement,
                                 const plait_rank_info *mine, const plait_rank_info *duplicate) {
  plait_rank_info infos[ERROR_REPORT_INFOS] = {*mine, duplicate ? *duplicate : *mine};
  return put(self, key_of(announcement, 0, ERROR_REPORT).text, infos,
             duplicate ? sizeof infos : sizeof *infos);
}

/* ---- Rank 0 ---- */

static void remove_run(store_exchange *self, const plait_rank_info *announcement, int rounds) {
  if (!self->store.remove) return;
  for (int round = 1; round <= rounds; round++) {
    for (int32_t rank = 1; rank < announcement->size; rank++)
      remove_key(self, key_of(announcement, round, rank).text);
    remove_key(self, key_of(announcement, round, REPLY).text);
  }
  remove_key(self, key_of(announcement, 0, ERROR_REPORT).text);
}

static plait_status announce(store_exchange *self, const plait_rank_info *mine) {
  plait_rank_info earlier;
  bool found = false;
  plait_status status = PLAIT_OK;
  if (self->store.remove) status = get_rank_info(self, announcement_key, 0, &earlier, &found);
  if (status == PLAIT_OK) status = put(self, announcement_key, mine, sizeof *mine);
  if (status != PLAIT_OK) return status;
  if (found) remove_run(self, &earlier, MAX_ROUNDS);
  self->announcement = *mine;
  self->has_announcement = true;
  return PLAIT_OK;
}

/* Reads the rank infos that have come. Unless `thorough`, it stops at the first that has not. */
static plait_status collect(store_exchange *self, plait_gather_state *gather, bool thorough) {
  for (int32_t rank = 1; rank < self->announcement.size; rank++) {
    if (plait_gather_state_has(gather, rank)) continue;
    plait_rank_info info;
    bool found;
    plait_status status = get_rank_info(self, current_key(self, rank).text,
                                        thorough ? 0 : PLAIT_INTERRUPT_INTERVAL, &info, &found);
    if (found && info.rank == rank) plait_gather_state_add(gather, &info);
    if (status != PLAIT_OK || (!found && !thorough)) return status;
  }
  return PLAIT_OK;
}

static plait_status read_error_report(store_exchange *self, plait_gather_state *gather) {
  plait_rank_info infos[ERROR_REPORT_INFOS];
  size_t size;
  plait_status status =
      get(self, current_key(self, ERROR_REPORT).text, 0, infos, sizeof infos, &size);
  if (!size) return status;
  self->error_reported = true;
  /* It may be a timeout, which must not name a rank whose rank info lies unread. */
  status = collect(self, gather, true);
  for (size_t i = 0; i < ERROR_REPORT_INFOS && i * sizeof *infos < size; i++)
    if (plait_rank_info_parse(&infos[i], PLAIT_MIN(size - i * sizeof *infos, sizeof *infos),
                              &infos[i]))
      plait_gather_state_add(gather, &infos[i]);
  return status;
}

/* A newer announcement comes from a second rank 0, which knows nothing of this one. */
static plait_status check_for_second_rank_0(store_exchange *self, plait_gather_state *gather) {
  plait_rank_info announcement;
  bool found;
  plait_status status = get_rank_info(self, announcement_key, 0, &announcement, &found);
  if (!found || plait_rank_info_same_process(&announcement, &self->announcement)) return status;
  plait_gather_state_add(gather, &announcement);
  return report_error(self, &announcement, &self->announcement, NULL);
}

static plait_status write_reply(store_exchange *self, const plait_gather_state *gather) {
  plait_exchange *exchange = &self->exchange;
  size_t count = gather->reply.status == PLAIT_OK ? (size_t)self->announcement.size : 0;
  plait_rank_info announced;
  if (count && exchange->hand_over &&
      exchange->hand_over(exchange->hand_over_user, gather->infos, &announced)) {
    exchange->handed_over = true;
    gather->infos[0] = announced;
    count = 1;
  }
  size_t infos = count * sizeof *gather->infos;
  plait_bootstrap_reply *value = malloc(sizeof *value + infos);
  if (!value) return plait_fail_memory("the ranks' addresses");
  *value = gather->reply;
  memcpy(value + 1, gather->infos, infos);
  plait_status status = put(self, current_key(self, REPLY).text, value, sizeof *value + infos);
  free(value);
  return status;
}

static bool is_ok(const plait_gather_state *gather) { return gather->reply.status == PLAIT_OK; }
static bool is_waiting(const plait_gather_state *gather) {
  return is_ok(gather) && !plait_gather_state_is_final(gather);
}

static plait_status allgather_on_rank_0(store_exchange *self, const plait_rank_info *mine,
                                        plait_rank_info *all) {
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  plait_gather_state gather = plait_gather_state_start(self->settings, mine, all);
  plait_status status = self->has_announcement ? PLAIT_OK : announce(self, mine);
  /* Now and then it reads past a missing rank, so that it can answer a timeout at once. */
  plait_time read_ahead = deadline.start;
  while (status == PLAIT_OK) {
    plait_time tried = plait_now();
    bool reads_ahead = tried - read_ahead > PLAIT_SECOND + 4 * poll_interval(self);
    status = collect(self, &gather, reads_ahead || !is_ok(&gather));
    if (reads_ahead) read_ahead = plait_now();
    if (status == PLAIT_OK && is_waiting(&gather)) status = read_error_report(self, &gather);
    if (status == PLAIT_OK && is_waiting(&gather)) status = check_for_second_rank_0(self, &gather);
    if (status != PLAIT_OK || plait_gather_state_is_final(&gather)) break;
    plait_status waited = plait_deadline_back_off(&deadline, tried);
    if (waited == PLAIT_ERR_TIMEOUT) status = collect(self, &gather, true);
    if (plait_gather_state_is_final(&gather)) break;
    if (waited != PLAIT_OK) plait_gather_state_fail(&gather, waited);
  }
  if (status == PLAIT_OK) status = write_reply(self, &gather);
  return status == PLAIT_OK ? plait_bootstrap_reply_parse(&gather.reply) : status;
}

/* Each rank removes its own key when it is done with the store. Rank 0 waits for that, and then
 * removes the rest. */
static void clean_up(store_exchange *self) {
  plait_deadline deadline =
      plait_deadline_start(self->settings, CLEAN_UP_TIMEOUT + 2 * poll_interval(self));
  /* A rank that reported an error may have no key of its own to remove, so it is given time
   * instead. */
  if (self->error_reported)
    (void)plait_deadline_poll(&deadline, NULL, 0, deadline.start + PLAIT_FAILURE_REPLY_DELAY);
  for (int32_t rank = 1; rank < self->announcement.size;) {
    plait_time tried = plait_now();
    bool present;
    if (is_present(self, current_key(self, rank).text, &present) != PLAIT_OK) return;
    if (!present)
      rank++;
    else if (plait_deadline_back_off(&deadline, tried) != PLAIT_OK)
      return;
  }
  plait_rank_info announcement;
  bool found;
  if (get_rank_info(self, announcement_key, 0, &announcement, &found) != PLAIT_OK) return;
  if (found && plait_rank_info_same_process(&announcement, &self->announcement))
    remove_key(self, announcement_key);
  for (int round = 1; round <= self->round; round++)
    remove_key(self, key_of(&self->announcement, round, REPLY).text);
  remove_key(self, current_key(self, ERROR_REPORT).text);
}

/* ---- The other ranks ---- */

static void remove_own_keys(store_exchange *self) {
  if (!self->has_announcement) return;
  for (int round = 1; round <= self->round; round++)
    remove_key(self, key_of(&self->announcement, round, self->rank).text);
  if (self->error_reported) remove_key(self, current_key(self, ERROR_REPORT).text);
  self->has_announcement = self->error_reported = false;
}

/* Reports an error if another process has written this rank's key. */
static plait_status check_for_duplicate(store_exchange *self, const plait_rank_info *mine) {
  plait_rank_info duplicate;
  bool found;
  plait_status status =
      get_rank_info(self, current_key(self, self->rank).text, 0, &duplicate, &found);
  if (!found || self->error_reported || plait_rank_info_same_process(&duplicate, mine))
    return status;
  self->error_reported = true;
  return report_error(self, &self->announcement, mine, &duplicate);
}

/* Writes this rank's info under a run's id, unless that run is over. */
static plait_status join_run(store_exchange *self, const plait_rank_info *announcement,
                             const plait_rank_info *mine) {
  bool closed;
  plait_status status = is_present(self, key_of(announcement, 1, REPLY).text, &closed);
  if (status != PLAIT_OK || closed) return status;
  remove_own_keys(self);
  self->announcement = *announcement;
  self->has_announcement = true;
  status = check_for_duplicate(self, mine);
  if (status != PLAIT_OK || self->error_reported) return status;
  status = put(self, current_key(self, self->rank).text, mine, sizeof *mine);
  if (status != PLAIT_OK ||
      plait_rank_info_check(mine, announcement, self->settings->secret) == PLAIT_OK)
    return status;
  self->error_reported = true;
  return report_error(self, announcement, mine, NULL);
}

typedef struct {
  plait_bootstrap_reply *reply; /* with room for the rank infos behind it */
  size_t capacity;
  size_t size; /* 0 until it has come */
} reply_buffer;

static plait_status get_reply(store_exchange *self, plait_time wait, reply_buffer *buffer) {
  if (!self->has_announcement) return PLAIT_OK;
  return get(self, current_key(self, REPLY).text, wait, buffer->reply, buffer->capacity,
             &buffer->size);
}

static plait_status check_announcement(store_exchange *self, const plait_rank_info *mine,
                                       reply_buffer *buffer) {
  plait_rank_info announcement;
  bool found;
  plait_status status =
      get_rank_info(self, announcement_key, self->has_announcement ? 0 : PLAIT_INTERRUPT_INTERVAL,
                    &announcement, &found);
  if (status != PLAIT_OK || !found) return status;
  if (self->has_announcement && plait_rank_info_same_process(&announcement, &self->announcement))
    return check_for_duplicate(self, mine);
  /* The new announcement may be for the next communicator. Then the reply for this one is there. */
  status = get_reply(self, 0, buffer);
  return status != PLAIT_OK || buffer->size ? status : join_run(self, &announcement, mine);
}

static plait_status await_reply(store_exchange *self, const plait_rank_info *mine, plait_time span,
                                reply_buffer *buffer) {
  plait_deadline deadline = plait_deadline_start(self->settings, span);
  for (;;) {
    plait_time tried = plait_now();
    plait_status status = self->round == 1 ? check_announcement(self, mine, buffer) : PLAIT_OK;
    if (status == PLAIT_OK && !buffer->size)
      status = get_reply(self, PLAIT_INTERRUPT_INTERVAL, buffer);
    plait_time next = PLAIT_MAX(plait_next_try(deadline.start, tried), tried + poll_interval(self));
    if (status == PLAIT_OK && !buffer->size) status = plait_deadline_poll(&deadline, NULL, 0, next);
    if (status != PLAIT_OK || buffer->size) return status;
  }
}

/* Tells rank 0, which alone knows who is missing. */
static plait_status give_up(store_exchange *self, const plait_rank_info *mine, plait_status why,
                            reply_buffer *buffer) {
  plait_rank_info last = *mine;
  last.failure = why;
  plait_status status = plait_rank_info_add_proof(&last, self->settings->secret);
  if (status == PLAIT_OK && self->has_announcement)
    status = report_error(self, &self->announcement, &last, NULL);
  if (why == PLAIT_ERR_ABORTED) {
    self->error_reported = false; /* the report must stay */
    return plait_fail(why, "start-up was interrupted");
  }
  self->error_reported = true;
  /* Rank 0 may have to look for every rank's key before it replies. */
  plait_time span =
      PLAIT_FAILURE_REPLY_DELAY + 4 * poll_interval(self) + 2 * (self->size * self->get_time);
  if (status == PLAIT_OK)
    status = self->has_announcement ? await_reply(self, mine, span, buffer) : why;
  if (status != PLAIT_ERR_TIMEOUT) return status;
  return plait_fail(status,
                    "start-up timed out (PLAIT_TIMEOUT): rank 0 never came to the store, or has "
                    "left it");
}

static plait_status allgather_on_other_rank(store_exchange *self, const plait_rank_info *mine,
                                            plait_rank_info *all) {
  size_t infos = (size_t)mine->size * sizeof *all;
  reply_buffer buffer = {.capacity = sizeof(plait_bootstrap_reply) + infos};
  buffer.reply = calloc(1, buffer.capacity);
  if (!buffer.reply) return plait_fail_memory("the ranks' addresses");
  plait_status status = PLAIT_OK;
  if (self->round > 1) status = put(self, current_key(self, self->rank).text, mine, sizeof *mine);
  if (status == PLAIT_OK) status = await_reply(self, mine, self->settings->timeout, &buffer);
  if (status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_ABORTED)
    status = give_up(self, mine, status, &buffer);
  if (status == PLAIT_OK) status = plait_bootstrap_reply_parse(buffer.reply);
  if (status == PLAIT_OK)
    status = plait_rank_info_check(mine, &self->announcement, self->settings->secret);
  self->exchange.handed_over =
      self->exchange.hand_over && buffer.size == sizeof *buffer.reply + sizeof *all;
  if (status == PLAIT_OK)
    memcpy(all, buffer.reply + 1, self->exchange.handed_over ? sizeof *all : infos);
  free(buffer.reply);
  /* Thousands of ranks end their start-up over a longer time than rank 0 waits for their keys. */
  if (status == PLAIT_OK && self->exchange.handed_over) remove_own_keys(self);
  return status;
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  store_exchange *self = PLAIT_CONTAINER(exchange, store_exchange, exchange);
  self->rank = mine->rank;
  self->size = mine->size;
  self->round++;
  PLAIT_ASSERT(self->round <= MAX_ROUNDS);
  return mine->rank == 0 ? allgather_on_rank_0(self, mine, all)
                         : allgather_on_other_rank(self, mine, all);
}

static void close_exchange(plait_exchange *exchange) {
  store_exchange *self = PLAIT_CONTAINER(exchange, store_exchange, exchange);
  if (self->rank != 0)
    remove_own_keys(self);
  else if (self->has_announcement && self->store.remove)
    clean_up(self);
  if (self->store.close) self->store.close(self->store.calls.user);
  free(self);
}

plait_status plait_store_exchange_open(const plait_settings *settings, plait_store_client store,
                                       plait_exchange **exchange) {
  store_exchange *self = malloc(sizeof *self);
  if (!self) {
    if (store.close) store.close(store.calls.user);
    return plait_fail_memory("the rendezvous");
  }
  *self = (store_exchange){.exchange = {.allgather = allgather,
                                        .close = close_exchange,
                                        .reachable_address = store.reachable_address},
                           .settings = settings,
                           .store = store};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
