/* The collectives that this rank has entered. Whoever runs them writes here, without a lock, and
 * the control plane reads. */
#ifndef PLAIT_CONTROL_CALL_HISTORY_H
#define PLAIT_CONTROL_CALL_HISTORY_H

#include <stdatomic.h>

#include "control/signature.h"

enum { PLAIT_LEDGER_CALLS = 64, PLAIT_SIGNATURE_WORDS = sizeof(plait_signature) / 8 };

typedef struct {
  _Atomic uint64_t entered, completed;
  /* The last call that other ranks may still disagree with, or 0. */
  _Atomic uint64_t unconfirmed;
  uint64_t history;
  _Atomic uint64_t recent[PLAIT_LEDGER_CALLS][PLAIT_SIGNATURE_WORDS];
} plait_ledger;

/* Gives the signature its number and history, and returns the number. */
static inline uint64_t plait_ledger_enter(plait_ledger *ledger, plait_signature *signature) {
  uint64_t number = atomic_load_explicit(&ledger->entered, memory_order_relaxed) + 1;
  signature->number = (uint32_t)number;
  signature->history = (uint32_t)(ledger->history >> 32);
  uint64_t words[PLAIT_SIGNATURE_WORDS];
  memcpy(words, signature, sizeof words);
  for (size_t i = 0; i < PLAIT_SIGNATURE_WORDS; i++) {
    /* Releasing, so that a reader who sees this word also sees that its old call is too old. */
    atomic_store_explicit(&ledger->recent[number % PLAIT_LEDGER_CALLS][i], words[i],
                          memory_order_release);
    ledger->history = plait_hash(ledger->history, words[i]);
  }
  atomic_store_explicit(&ledger->entered, number, memory_order_release);
  return number;
}

/* A call in which a rank hears from every other confirms all calls before it, by its history. */
static inline void plait_ledger_complete(plait_ledger *ledger, plait_collective collective) {
  uint64_t number = atomic_load_explicit(&ledger->entered, memory_order_relaxed);
  if (collective != PLAIT_REFUSED)
    atomic_store_explicit(&ledger->unconfirmed, plait_collective_is_rooted(collective) ? number : 0,
                          memory_order_relaxed);
  atomic_store_explicit(&ledger->completed, number, memory_order_release);
}

/* False for a call that is not entered yet, or is too old. */
static inline bool plait_ledger_find(const plait_ledger *ledger, uint64_t number,
                                     plait_signature *signature) {
  if (number == 0 || number > atomic_load(&ledger->entered)) return false;
  uint64_t words[PLAIT_SIGNATURE_WORDS];
  for (size_t i = 0; i < PLAIT_SIGNATURE_WORDS; i++)
    words[i] = atomic_load(&ledger->recent[number % PLAIT_LEDGER_CALLS][i]);
  memcpy(signature, words, sizeof words);
  return atomic_load(&ledger->entered) - number < PLAIT_LEDGER_CALLS - 1;
}

#endif
