/* A communicator's control plane: it notices failures, tells every rank of them, and agrees on the
 * survivors. It holds the parts of this folder and the one lock that guards them, and is the way in
 * for the rest of the library. Any thread may call it.
 *
 * It does no I/O, and is told the time, so the simulator can run it. Only plait_control_sleep reads
 * a clock. The library tells it the running time, of base/running_time.h.
 *
 * Its hooks take the control channel's lock, so that lock comes after this one. */
#ifndef PLAIT_CONTROL_CONTROL_H
#define PLAIT_CONTROL_CONTROL_H

#include "control/consensus.h"
#include "control/membership.h"
#include "control/survey_answer.h"
#include "control/watchdog.h"

/* What stalled calls have last told the watchdog, which is kept for plait-status. */
typedef struct {
  uint64_t collective;    /* the number of the last one that has slept */
  plait_time first_sleep; /* of that one */
  plait_call_text p2p_title;
  plait_awaited_ranks p2p_awaited;
} plait_sleep_notes;

typedef struct {
  /* Calls use these two directly, through their own interfaces and without the lock. */
  plait_sticky_error error;
  plait_call_history history;
  _Atomic plait_time timeout;

  plait_mutex lock; /* guards the rest, and the recording of `error` */
  plait_gossip gossip;
  plait_mismatch mismatch;
  plait_watchdog watchdog;
  plait_consensus consensus;
  plait_sleep_notes sleep_notes;
  pthread_cond_t changed;
  bool changed_since_sleep;
} plait_control;

/* It must not be moved afterwards, and is freed also after a failure. */
plait_status plait_control_init(plait_control *control, int32_t rank, int32_t size,
                                plait_time timeout, plait_control_hooks hooks);
void plait_control_free(plait_control *control);

static inline plait_time plait_control_timeout(const plait_control *control) {
  return control->timeout;
}

/* `own` is a call's own timeout, or 0 if it has none. */
static inline plait_time plait_control_timeout_of(const plait_control *control, plait_time own) {
  return own ? own : plait_control_timeout(control);
}

static inline void plait_control_set_timeout(plait_control *control, plait_time timeout) {
  control->timeout = timeout;
}

/* As "rank 3 (node-b, pid 8812)", for any rank and for this one. */
plait_rank_text plait_control_rank_name(const plait_control *control, int32_t rank);
plait_rank_text plait_control_own_name(const plait_control *control);

/* Sleeps for `duration`, or until something has changed since the last such sleep. */
void plait_control_sleep(plait_control *control, plait_time duration);

/* ---- From the control channel ---- */

typedef enum {
  PLAIT_RECEIVED,
  PLAIT_RECEIVED_DRAIN_REQUEST, /* the caller should have the links for send and receive read */
  PLAIT_RECEIVED_MALFORMED
} plait_control_receipt;

plait_control_receipt plait_control_receive(plait_control *control, int32_t from,
                                            const void *message, size_t size, plait_time now);
/* A control connection has ended without a goodbye. */
void plait_control_peer_died(plait_control *control, int32_t rank);
/* The rank has left, or a dial has failed for `reason`, which is otherwise NULL. That alone fails
 * no call. */
void plait_control_peer_disconnected(plait_control *control, int32_t rank, const char *reason);

/* ---- From calls ---- */

/* Raises the sticky error on every rank, unless there is one already. */
void plait_control_fail(plait_control *control, plait_status status, const char *format, ...)
    PLAIT_PRINTF(3, 4);
/* As plait_mismatch_found. The error follows at once, or while the call is stalled. */
void plait_control_mismatch(plait_control *control, int32_t peer, const plait_signature *theirs,
                            const plait_signature *ours);
/* As plait_mismatch_of_lists. */
void plait_control_lists_disagree(plait_control *control, const plait_signature *call, int32_t rank,
                                  int32_t other_rank);
/* As plait_watchdog_check. */
bool plait_control_check_stall(plait_control *control, plait_stall *stall,
                               const plait_stalled_call *call, plait_time now,
                               plait_time *next_check);
/* A send or a receive has run out of a timeout of its own. As plait_blame_timeout_on. */
void plait_control_time_out(plait_control *control, const char *title, plait_time timeout,
                            int32_t rank);
/* This rank gives up its collective because of the sticky error. Tells the ranks that wait for it
 * in that call that they need wait no longer. */
void plait_control_give_up(plait_control *control);
/* As plait_comm_failed_ranks. */
int32_t plait_control_failed_ranks(plait_control *control, int32_t *ranks, int32_t capacity);

/* ---- For plait-status, which gets copies ---- */

plait_peer_state plait_control_peer(plait_control *control, int32_t rank);
plait_sleep_notes plait_control_sleep_notes(plait_control *control);

/* ---- Creating and destroying: see membership.h ---- */

/* Every rank's control plane must be able to receive by the first call. */
bool plait_control_join(plait_control *control, plait_time began, plait_time timeout,
                        plait_time now, plait_status *status);
/* Call this before closing any link, or the rank at its other end takes that for a reset. */
void plait_control_begin_leaving(plait_control *control);
bool plait_control_leave(plait_control *control, plait_departure *departure, plait_time now,
                         plait_status *status);

/* ---- Shrinking: see consensus.h ---- */

void plait_control_shrink_make_vote(plait_control *control);
bool plait_control_shrink_join(plait_control *control, plait_time now);
plait_consensus_state plait_control_shrink_step(plait_control *control, plait_time timeout,
                                                plait_time now);
int32_t plait_control_shrink_survivors(plait_control *control, int32_t *ranks);
void plait_control_shrink_confirm(plait_control *control, plait_time now);
bool plait_control_shrink_has_lost(plait_control *control, int32_t rank);

#endif
