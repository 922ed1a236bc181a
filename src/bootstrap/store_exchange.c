/* Swaps cards through a key-value store that may still hold the keys of earlier runs.
 *
 *   plait.call               rank 0's card, whose nonce ID is new in every run
 *   plait.ID.ROUND.RANK      a rank's card
 *   plait.ID.ROUND.verdict   rank 0's verdict, with all the cards
 *   plait.ID.objection       cards that rank 0 must see, and may not be looking for
 *
 * What stands under a new ID is fresh. The other ranks cannot tell whether a call is fresh, so they
 * answer any that has no verdict yet, and watch for a newer one while they wait. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/patience.h"
#include "bootstrap/store.h"
#include "bootstrap/tally.h"

enum { MOST_ROUNDS = 2, VERDICT = -1, OBJECTION = -2, OBJECTION_CARDS = 2 };
/* How long rank 0 waits for the others to read its verdict, before it leaves the keys behind. */
#define SWEEP_LIMIT (3 * PLAIT_SECOND)

static const char call_key[] = "plait.call";

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  plait_open_store store;
  int32_t rank;
  int round; /* from 1 */
  bool has_call;
  plait_card call; /* that this rank made or answered */
  bool objected;   /* this rank did, or on rank 0, any */
} store_exchange;

typedef struct {
  char text[64];
} key;

static key key_of(const plait_card *call, int round, int32_t slot) {
  char id[2 * sizeof call->nonce + 1];
  plait_hex_encode(call->nonce, sizeof call->nonce, id);
  key name;
  if (slot == OBJECTION)
    (void)snprintf(name.text, sizeof name.text, "plait.%s.objection", id);
  else if (slot == VERDICT)
    (void)snprintf(name.text, sizeof name.text, "plait.%s.%d.verdict", id, round);
  else
    (void)snprintf(name.text, sizeof name.text, "plait.%s.%d.%d", id, round, slot);
  return name;
}

static key current_key(const store_exchange *self, int32_t slot) {
  return key_of(&self->call, self->round, slot);
}

static plait_status put(store_exchange *self, const char *name, const void *value, size_t size) {
  return self->store.calls.set(self->store.calls.user, name, value, size);
}

/* An absent key has size 0. */
static plait_status look(store_exchange *self, const char *name, plait_time wait, void *value,
                         size_t capacity, size_t *size) {
  *size = 0;
  plait_status status = self->store.calls.get(self->store.calls.user, name,
                                              plait_time_to_seconds(wait), value, capacity, size);
  if (status != PLAIT_OK) *size = 0;
  return status == PLAIT_ERR_TIMEOUT ? PLAIT_OK : status;
}

static plait_status look_for_card(store_exchange *self, const char *name, plait_time wait,
                                  plait_card *card, bool *found) {
  size_t size;
  plait_status status = look(self, name, wait, card, sizeof *card, &size);
  *found = plait_card_parse(card, PLAIT_MIN(size, sizeof *card), card);
  return status;
}

static plait_status is_present(store_exchange *self, const char *name, bool *present) {
  char byte;
  size_t size;
  plait_status status = look(self, name, 0, &byte, 1, &size);
  *present = size > 0;
  return status;
}

static void discard(store_exchange *self, const char *name) {
  if (self->store.remove) self->store.remove(self->store.calls.user, name);
}

static plait_status object(store_exchange *self, const plait_card *call, const plait_card *mine,
                           const plait_card *rival) {
  plait_card cards[OBJECTION_CARDS] = {*mine, rival ? *rival : *mine};
  return put(self, key_of(call, 0, OBJECTION).text, cards, rival ? sizeof cards : sizeof *cards);
}

/* ---- Rank 0 ---- */

static void discard_run(store_exchange *self, const plait_card *call, int rounds) {
  if (!self->store.remove) return;
  for (int round = 1; round <= rounds; round++) {
    for (int32_t rank = 1; rank < call->size; rank++) discard(self, key_of(call, round, rank).text);
    discard(self, key_of(call, round, VERDICT).text);
  }
  discard(self, key_of(call, 0, OBJECTION).text);
}

static plait_status make_call(store_exchange *self, const plait_card *mine) {
  plait_card earlier;
  bool found = false;
  plait_status status = PLAIT_OK;
  if (self->store.remove) status = look_for_card(self, call_key, 0, &earlier, &found);
  if (status == PLAIT_OK) status = put(self, call_key, mine, sizeof *mine);
  if (status != PLAIT_OK) return status;
  if (found) discard_run(self, &earlier, MOST_ROUNDS);
  self->call = *mine;
  self->has_call = true;
  return PLAIT_OK;
}

/* Reads the cards that have come. Unless `thorough`, it stops at the first that has not. */
static plait_status collect(store_exchange *self, plait_tally *tally, bool thorough) {
  for (int32_t rank = 1; rank < self->call.size; rank++) {
    if (plait_tally_has(tally, rank)) continue;
    plait_card card;
    bool found;
    plait_status status = look_for_card(self, current_key(self, rank).text,
                                        thorough ? 0 : PLAIT_PATIENCE_SLICE, &card, &found);
    if (found && card.rank == rank) plait_tally_add(tally, &card);
    if (status != PLAIT_OK || (!found && !thorough)) return status;
  }
  return PLAIT_OK;
}

static plait_status hear_objection(store_exchange *self, plait_tally *tally) {
  plait_card cards[OBJECTION_CARDS];
  size_t size;
  plait_status status =
      look(self, current_key(self, OBJECTION).text, 0, cards, sizeof cards, &size);
  if (!size) return status;
  self->objected = true;
  /* It may be a timeout, which must not name a rank whose card lies unread. */
  status = collect(self, tally, true);
  for (size_t i = 0; i < OBJECTION_CARDS && i * sizeof *cards < size; i++)
    if (plait_card_parse(&cards[i], PLAIT_MIN(size - i * sizeof *cards, sizeof *cards), &cards[i]))
      plait_tally_add(tally, &cards[i]);
  return status;
}

/* A newer call comes from a second rank 0, which knows nothing of this one. */
static plait_status watch_own_call(store_exchange *self, plait_tally *tally) {
  plait_card call;
  bool found;
  plait_status status = look_for_card(self, call_key, 0, &call, &found);
  if (!found || plait_card_same_owner(&call, &self->call)) return status;
  plait_tally_add(tally, &call);
  return object(self, &call, &self->call, NULL);
}

static plait_status publish(store_exchange *self, const plait_tally *tally) {
  size_t cards = tally->verdict.status == PLAIT_OK ? self->call.size * sizeof(plait_card) : 0;
  plait_verdict *value = malloc(sizeof *value + cards);
  if (!value) return plait_fail_memory("the ranks' addresses");
  *value = tally->verdict;
  memcpy(value + 1, tally->cards, cards);
  plait_status status = put(self, current_key(self, VERDICT).text, value, sizeof *value + cards);
  free(value);
  return status;
}

static bool is_sound(const plait_tally *tally) { return tally->verdict.status == PLAIT_OK; }
static bool is_waiting(const plait_tally *tally) {
  return is_sound(tally) && !plait_tally_is_final(tally);
}

static plait_status lead(store_exchange *self, const plait_card *mine, plait_card *all) {
  plait_patience patience = plait_patience_start(self->settings, self->settings->timeout);
  plait_tally tally = plait_tally_start(self->settings, mine, all);
  plait_status status = self->has_call ? PLAIT_OK : make_call(self, mine);
  while (status == PLAIT_OK) {
    plait_time tried = plait_now();
    status = collect(self, &tally, !is_sound(&tally));
    if (status == PLAIT_OK && is_waiting(&tally)) status = hear_objection(self, &tally);
    if (status == PLAIT_OK && is_waiting(&tally)) status = watch_own_call(self, &tally);
    if (status != PLAIT_OK || plait_tally_is_final(&tally)) break;
    plait_status waited = plait_patience_pause(&patience, tried);
    if (waited == PLAIT_ERR_TIMEOUT) status = collect(self, &tally, true);
    if (plait_tally_is_final(&tally)) break;
    if (waited != PLAIT_OK) plait_tally_fail(&tally, waited);
  }
  if (status == PLAIT_OK) status = publish(self, &tally);
  return status == PLAIT_OK ? plait_verdict_parse(&tally.verdict) : status;
}

/* A rank removes its card when it needs the store no more. */
static void sweep(store_exchange *self) {
  plait_patience patience = plait_patience_start(self->settings, SWEEP_LIMIT);
  /* One that objected may have no card of its own to remove, so it is given time instead. */
  if (self->objected)
    (void)plait_patience_poll(&patience, NULL, 0, patience.start + PLAIT_TALLY_GRACE);
  for (int32_t rank = 1; rank < self->call.size;) {
    plait_time tried = plait_now();
    bool present;
    if (is_present(self, current_key(self, rank).text, &present) != PLAIT_OK) return;
    if (!present)
      rank++;
    else if (plait_patience_pause(&patience, tried) != PLAIT_OK)
      return;
  }
  plait_card call;
  bool found;
  if (look_for_card(self, call_key, 0, &call, &found) != PLAIT_OK) return;
  if (found && plait_card_same_owner(&call, &self->call)) discard(self, call_key);
  for (int round = 1; round <= self->round; round++)
    discard(self, key_of(&self->call, round, VERDICT).text);
  discard(self, current_key(self, OBJECTION).text);
}

/* ---- The other ranks ---- */

static void withdraw(store_exchange *self) {
  if (!self->has_call) return;
  for (int round = 1; round <= self->round; round++)
    discard(self, key_of(&self->call, round, self->rank).text);
  if (self->objected) discard(self, current_key(self, OBJECTION).text);
  self->has_call = self->objected = false;
}

/* Objects if another process has written this rank's key. */
static plait_status watch_for_rival(store_exchange *self, const plait_card *mine) {
  plait_card rival;
  bool found;
  plait_status status = look_for_card(self, current_key(self, self->rank).text, 0, &rival, &found);
  if (!found || self->objected || plait_card_same_owner(&rival, mine)) return status;
  self->objected = true;
  return object(self, &self->call, mine, &rival);
}

static plait_status answer(store_exchange *self, const plait_card *call, const plait_card *mine) {
  bool closed;
  plait_status status = is_present(self, key_of(call, 1, VERDICT).text, &closed);
  if (status != PLAIT_OK || closed) return status;
  withdraw(self);
  self->call = *call;
  self->has_call = true;
  status = watch_for_rival(self, mine);
  if (status != PLAIT_OK || self->objected) return status;
  status = put(self, current_key(self, self->rank).text, mine, sizeof *mine);
  if (status != PLAIT_OK || plait_card_check(mine, call, self->settings->secret) == PLAIT_OK)
    return status;
  self->objected = true;
  return object(self, call, mine, NULL);
}

typedef struct {
  plait_verdict *verdict; /* with room for the cards behind it */
  size_t capacity;
  size_t size; /* 0 until it has come */
} inbox;

static plait_status look_for_verdict(store_exchange *self, plait_time wait, inbox *box) {
  if (!self->has_call) return PLAIT_OK;
  return look(self, current_key(self, VERDICT).text, wait, box->verdict, box->capacity, &box->size);
}

static plait_status watch_for_call(store_exchange *self, const plait_card *mine, inbox *box) {
  plait_card call;
  bool found;
  plait_status status =
      look_for_card(self, call_key, self->has_call ? 0 : PLAIT_PATIENCE_SLICE, &call, &found);
  if (status != PLAIT_OK || !found) return status;
  if (self->has_call && plait_card_same_owner(&call, &self->call))
    return watch_for_rival(self, mine);
  /* The new call may be for the next communicator, in which case this one's verdict is there. */
  status = look_for_verdict(self, 0, box);
  return status != PLAIT_OK || box->size ? status : answer(self, &call, mine);
}

static plait_status await_verdict(store_exchange *self, const plait_card *mine, plait_time span,
                                  inbox *box) {
  plait_patience patience = plait_patience_start(self->settings, span);
  for (;;) {
    plait_time tried = plait_now();
    plait_status status = self->round == 1 ? watch_for_call(self, mine, box) : PLAIT_OK;
    if (status == PLAIT_OK && !box->size)
      status = look_for_verdict(self, PLAIT_PATIENCE_SLICE, box);
    if (status == PLAIT_OK && !box->size) status = plait_patience_pause(&patience, tried);
    if (status != PLAIT_OK || box->size) return status;
  }
}

/* Tells rank 0, which alone knows who is missing. */
static plait_status give_up(store_exchange *self, const plait_card *mine, plait_status why,
                            inbox *box) {
  plait_card last = *mine;
  last.failure = why;
  plait_status status = plait_card_seal(&last, self->settings->secret);
  if (status == PLAIT_OK && self->has_call) status = object(self, &self->call, &last, NULL);
  if (why == PLAIT_ERR_ABORTED) {
    self->objected = false; /* the objection must stay */
    return plait_fail(why, "start-up was interrupted");
  }
  self->objected = true;
  if (status == PLAIT_OK)
    status = self->has_call ? await_verdict(self, mine, PLAIT_TALLY_GRACE, box) : why;
  if (status != PLAIT_ERR_TIMEOUT) return status;
  return plait_fail(status,
                    "start-up timed out (PLAIT_TIMEOUT): rank 0 never came to the store, or has "
                    "left it");
}

static plait_status follow(store_exchange *self, const plait_card *mine, plait_card *all) {
  size_t cards = (size_t)mine->size * sizeof *all;
  inbox box = {.capacity = sizeof(plait_verdict) + cards};
  box.verdict = calloc(1, box.capacity);
  if (!box.verdict) return plait_fail_memory("the ranks' addresses");
  plait_status status = PLAIT_OK;
  if (self->round > 1) status = put(self, current_key(self, self->rank).text, mine, sizeof *mine);
  if (status == PLAIT_OK) status = await_verdict(self, mine, self->settings->timeout, &box);
  if (status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_ABORTED)
    status = give_up(self, mine, status, &box);
  if (status == PLAIT_OK) status = plait_verdict_parse(box.verdict);
  if (status == PLAIT_OK) status = plait_card_check(mine, &self->call, self->settings->secret);
  if (status == PLAIT_OK) memcpy(all, box.verdict + 1, cards);
  free(box.verdict);
  return status;
}

static plait_status swap(plait_exchange *exchange, const plait_card *mine, plait_card *all) {
  store_exchange *self = PLAIT_CONTAINER(exchange, store_exchange, exchange);
  self->rank = mine->rank;
  self->round++;
  return mine->rank == 0 ? lead(self, mine, all) : follow(self, mine, all);
}

static void close_exchange(plait_exchange *exchange) {
  store_exchange *self = PLAIT_CONTAINER(exchange, store_exchange, exchange);
  if (self->rank != 0)
    withdraw(self);
  else if (self->has_call && self->store.remove)
    sweep(self);
  if (self->store.close) self->store.close(self->store.calls.user);
  free(self);
}

plait_status plait_store_exchange_open(const plait_settings *settings, plait_open_store store,
                                       plait_exchange **exchange) {
  store_exchange *self = malloc(sizeof *self);
  if (!self) {
    if (store.close) store.close(store.calls.user);
    return plait_fail_memory("the rendezvous");
  }
  *self = (store_exchange){
      .exchange = {swap, close_exchange, store.reached}, .settings = settings, .store = store};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
