/* Takes the lock, calls a part of the control plane, and on the way out acts on what changed. */
#include "control/control.h"

#include "control/blame.h"

plait_status plait_control_init(plait_control *control, int32_t rank, int32_t size,
                                plait_time timeout, plait_control_hooks hooks) {
  *control = (plait_control){.timeout = timeout,
                             .lock = PLAIT_MUTEX_INITIALIZER,
                             .gossip = {.rank = rank,
                                        .size = size,
                                        .hooks = hooks,
                                        .lock = &control->lock,
                                        .error = &control->error,
                                        .history = &control->history},
                             .mismatch.gossip = &control->gossip,
                             .watchdog = {&control->gossip, &control->mismatch}};
  plait_condition_init(&control->changed);
  plait_status status = plait_gossip_init(&control->gossip);
  return status == PLAIT_OK ? plait_consensus_init(&control->consensus, &control->gossip) : status;
}

void plait_control_free(plait_control *control) {
  plait_consensus_free(&control->consensus);
  plait_gossip_free(&control->gossip);
}

static void lock(plait_control *control) { plait_mutex_lock(&control->lock); }

/* The other ranks are told of an error, or of this rank's leaving, before this process sees it. */
static void unlock(plait_control *control) {
  plait_gossip *gossip = &control->gossip;
  if (plait_gossip_take_changed(gossip)) {
    if (plait_gossip_has_error(gossip) ||
        plait_peer_is_leaving(plait_gossip_peer(gossip, gossip->rank)))
      gossip->hooks.flush(gossip->hooks.user);
    plait_sticky_error_publish(&control->error);
    control->changed_since_sleep = true;
    pthread_cond_broadcast(&control->changed);
    gossip->hooks.changed(gossip->hooks.user);
  }
  PLAIT_ASSERT(plait_sticky_error_status(&control->error) ==
               plait_sticky_error_recorded(&control->error));
  plait_mutex_unlock(&control->lock);
}

plait_rank_text plait_control_rank_name(const plait_control *control, int32_t rank) {
  return plait_gossip_rank_name(&control->gossip, rank);
}

plait_rank_text plait_control_own_name(const plait_control *control) {
  return plait_control_rank_name(control, control->gossip.rank);
}

void plait_control_sleep(plait_control *control, plait_time duration) {
  plait_time deadline = plait_now() + duration;
  lock(control);
  if (!control->changed_since_sleep)
    plait_mutex_wait_until(&control->lock, &control->changed, deadline);
  control->changed_since_sleep = false;
  unlock(control);
}

/* ---- From the control channel ---- */

static void check_report(void *mismatch, int32_t rank) {
  plait_mismatch_check_report(mismatch, rank);
}

plait_control_receipt plait_control_receive(plait_control *control, int32_t from, const void *bytes,
                                            size_t size, plait_time now) {
  plait_control_message message;
  if (!plait_control_message_parse(bytes, size, control->gossip.size, &message))
    return PLAIT_RECEIVED_MALFORMED;
  lock(control);
  plait_gossip_receive(&control->gossip, from, &message, now, check_report, &control->mismatch);
  unlock(control);
  return message.header.kind == PLAIT_CONTROL_DRAIN ? PLAIT_RECEIVED_DRAIN_REQUEST : PLAIT_RECEIVED;
}

void plait_control_peer_died(plait_control *control, int32_t rank) {
  lock(control);
  bool was_leaving = plait_peer_is_leaving(plait_gossip_peer(&control->gossip, rank));
  plait_gossip_set_state(&control->gossip, rank,
                         was_leaving ? PLAIT_PEER_DISCONNECTED : PLAIT_PEER_DEAD);
  unlock(control);
}

void plait_control_peer_disconnected(plait_control *control, int32_t rank, const char *reason) {
  lock(control);
  if (reason) plait_gossip_note_failed_dial(&control->gossip, rank, reason);
  if (!plait_peer_is_absent(plait_gossip_peer(&control->gossip, rank)))
    plait_gossip_set_state(&control->gossip, rank, PLAIT_PEER_DISCONNECTED);
  unlock(control);
}

/* ---- From calls ---- */

void plait_control_fail(plait_control *control, plait_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  lock(control);
  plait_raise_error_va(&control->gossip, status, format, arguments);
  unlock(control);
  va_end(arguments);
}

void plait_control_mismatch(plait_control *control, int32_t peer, const plait_signature *theirs,
                            const plait_signature *ours) {
  lock(control);
  plait_mismatch_found(&control->mismatch, peer, theirs, ours);
  unlock(control);
}

void plait_control_lists_disagree(plait_control *control, const plait_signature *call, int32_t rank,
                                  int32_t other_rank) {
  lock(control);
  plait_mismatch_of_lists(&control->mismatch, call, rank, other_rank);
  unlock(control);
}

static void note_sleep(plait_sleep_notes *notes, const plait_stalled_call *call, plait_time now) {
  if (call->number != PLAIT_UNNUMBERED) {
    if (notes->collective != call->number) notes->first_sleep = now;
    notes->collective = call->number;
    return;
  }
  notes->p2p_title = call->title;
  plait_awaited_ranks *awaited = &notes->p2p_awaited;
  awaited->count = 0;
  for (int32_t i = 0; i < call->awaited_count && awaited->count < PLAIT_AWAITED_NAMED; i++)
    if (call->awaited[i].link != PLAIT_LINK_ENDED_OPTIONAL)
      awaited->ranks[awaited->count++] = call->awaited[i].rank;
}

bool plait_control_check_stall(plait_control *control, plait_stall *stall,
                               const plait_stalled_call *call, plait_time now,
                               plait_time *next_check) {
  lock(control);
  note_sleep(&control->sleep_notes, call, now);
  bool must_end =
      plait_watchdog_check(&control->watchdog, stall, call,
                           plait_control_timeout_of(control, call->timeout), now, next_check);
  unlock(control);
  return must_end;
}

void plait_control_time_out(plait_control *control, const char *title, plait_time timeout,
                            int32_t rank) {
  lock(control);
  plait_blame_timeout_on(&control->gossip, title, timeout, rank);
  unlock(control);
}

/* Raising the error again lowers its last valid call to the last that this rank completed. */
void plait_control_give_up(plait_control *control) {
  plait_control_fail(control, plait_sticky_error_status(&control->error), "%s",
                     plait_sticky_error_message(&control->error));
}

int32_t plait_control_failed_ranks(plait_control *control, int32_t *ranks, int32_t capacity) {
  const plait_gossip *gossip = &control->gossip;
  int32_t count = 0;
  lock(control);
  for (int32_t rank = 0; plait_gossip_has_error(gossip) && rank < gossip->size; rank++) {
    if (!(plait_gossip_peer(gossip, rank)->state & (PLAIT_PEER_DEAD | PLAIT_PEER_BLAMED))) continue;
    if (count < capacity) ranks[count] = rank;
    count++;
  }
  unlock(control);
  return count;
}

/* ---- For plait-status ---- */

plait_peer_state plait_control_peer(plait_control *control, int32_t rank) {
  lock(control);
  plait_peer_state peer = *plait_gossip_peer(&control->gossip, rank);
  unlock(control);
  return peer;
}

plait_sleep_notes plait_control_sleep_notes(plait_control *control) {
  lock(control);
  plait_sleep_notes notes = control->sleep_notes;
  unlock(control);
  return notes;
}

/* ---- Creating and destroying ---- */

bool plait_control_join(plait_control *control, plait_time began, plait_time timeout,
                        plait_time now, plait_status *status) {
  lock(control);
  bool done = plait_membership_join(&control->gossip, began, timeout, now, status);
  unlock(control);
  return done;
}

void plait_control_begin_leaving(plait_control *control) {
  lock(control);
  plait_gossip_set_closing(&control->gossip);
  unlock(control);
}

bool plait_control_leave(plait_control *control, plait_departure *departure, plait_time now,
                         plait_status *status) {
  lock(control);
  bool done = plait_membership_leave(&control->gossip, &control->mismatch, departure,
                                     control->timeout, now, status);
  unlock(control);
  return done;
}

/* ---- Shrinking ---- */

void plait_control_shrink_make_vote(plait_control *control) {
  lock(control);
  plait_consensus_make_vote(&control->consensus);
  unlock(control);
}

bool plait_control_shrink_join(plait_control *control, plait_time now) {
  lock(control);
  bool is_first = plait_consensus_join(&control->consensus, now);
  unlock(control);
  return is_first;
}

plait_consensus_state plait_control_shrink_step(plait_control *control, plait_time timeout,
                                                plait_time now) {
  lock(control);
  plait_consensus_state state = plait_consensus_step(&control->consensus, timeout, now);
  unlock(control);
  return state;
}

int32_t plait_control_shrink_survivors(plait_control *control, int32_t *ranks) {
  lock(control);
  int32_t count = plait_consensus_survivors(&control->consensus, ranks);
  unlock(control);
  return count;
}

void plait_control_shrink_confirm(plait_control *control, plait_time now) {
  lock(control);
  plait_consensus_confirm(&control->consensus, now);
  unlock(control);
}

bool plait_control_shrink_has_lost(plait_control *control, int32_t rank) {
  lock(control);
  bool lost = plait_consensus_has_lost(&control->consensus, rank);
  unlock(control);
  return lost;
}
