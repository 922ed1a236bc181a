/* The calls that this rank has made on a communicator.
 *
 * No lock guards it. The driver of the collective queue writes the collectives, the driver of the
 * send and receive queue writes `p2p_pending`, and any thread may read. */
#ifndef PLAIT_CONTROL_CALL_HISTORY_H
#define PLAIT_CONTROL_CALL_HISTORY_H

#include <stdatomic.h>

#include "base/assert.h"
#include "control/signature.h"

enum { PLAIT_CALLS_KEPT = 64, PLAIT_SIGNATURE_WORDS = sizeof(plait_signature) / 8 };

/* Collectives are numbered from 1. Sends and receives all have this number. */
#define PLAIT_UNNUMBERED UINT64_MAX

/* It starts zeroed. */
typedef struct {
  _Atomic uint64_t entered, completed, unconfirmed;
  _Atomic int32_t p2p_pending;
  uint64_t hash; /* of every signature so far */
  _Atomic uint64_t recent[PLAIT_CALLS_KEPT][PLAIT_SIGNATURE_WORDS];
} plait_call_history;

/* The numbers of the last collective that was entered, and of the last that was completed. */
static inline uint64_t plait_call_history_entered(const plait_call_history *history) {
  return atomic_load(&history->entered);
}

static inline uint64_t plait_call_history_completed(const plait_call_history *history) {
  return atomic_load(&history->completed);
}

/* The last collective, if it completed without hearing from every rank, so that some rank's call
 * may yet turn out to differ. Otherwise 0. */
static inline uint64_t plait_call_history_unconfirmed(const plait_call_history *history) {
  return atomic_load(&history->unconfirmed);
}

/* Whether the rank is inside a collective, or has a send or a receive pending. */
static inline bool plait_call_history_is_busy(const plait_call_history *history) {
  return history->entered > history->completed || history->p2p_pending > 0;
}

static inline void plait_call_history_set_p2p_pending(plait_call_history *history, int32_t count) {
  atomic_store_explicit(&history->p2p_pending, count, memory_order_relaxed);
}

/* Records the next collective, and writes its number and the hash of all earlier ones into the
 * signature. */
static inline void plait_call_history_enter(plait_call_history *history,
                                            plait_signature *signature) {
  PLAIT_ASSERT(history->completed == history->entered);
  uint64_t number = atomic_load_explicit(&history->entered, memory_order_relaxed) + 1;
  signature->number = (uint32_t)number;
  signature->history = (uint32_t)(history->hash >> 32);
  uint64_t words[PLAIT_SIGNATURE_WORDS];
  memcpy(words, signature, sizeof words);
  for (size_t i = 0; i < PLAIT_SIGNATURE_WORDS; i++) {
    /* A release, so that a reader who sees this word also sees that the call whose place it takes
     * is too old to be found. */
    atomic_store_explicit(&history->recent[number % PLAIT_CALLS_KEPT][i], words[i],
                          memory_order_release);
    /* Calls that match may differ in their lists. */
    if (i != offsetof(plait_signature, list) / 8)
      history->hash = plait_hash(history->hash, words[i]);
  }
  atomic_store_explicit(&history->entered, number, memory_order_release);
}

/* As signatures hold the hash of all earlier calls, completing a collective that hears from every
 * rank confirms that those matched too. */
static inline void plait_call_history_complete(plait_call_history *history,
                                               plait_collective collective) {
  PLAIT_ASSERT(history->completed + 1 == history->entered);
  uint64_t number = atomic_load_explicit(&history->entered, memory_order_relaxed);
  if (collective != PLAIT_REFUSED)
    atomic_store_explicit(&history->unconfirmed,
                          plait_collective_hears_from_all(collective) ? 0 : number,
                          memory_order_relaxed);
  atomic_store_explicit(&history->completed, number, memory_order_release);
}

/* False for a call that has not been entered yet, or is too old. */
static inline bool plait_call_history_find(const plait_call_history *history, uint64_t number,
                                           plait_signature *signature) {
  if (number == 0 || number > atomic_load(&history->entered)) return false;
  uint64_t words[PLAIT_SIGNATURE_WORDS];
  for (size_t i = 0; i < PLAIT_SIGNATURE_WORDS; i++)
    words[i] = atomic_load(&history->recent[number % PLAIT_CALLS_KEPT][i]);
  memcpy(signature, words, sizeof words);
  return atomic_load(&history->entered) - number < PLAIT_CALLS_KEPT - 1;
}

#endif
