/* Messages of the control plane, between the things that a rank does with what they told it. */
#include "fuzz/hooks.h"

enum { MESSAGE, CALL, STALL, DEATH, SHRINK, DEPART, ACTIONS };
enum { RANKS = 6, SELF = 1 };

static void receive(plait_control *control, int32_t from, fuzz_input *input, plait_time now) {
  size_t size = take_number(input) % (PLAIT_CONTROL_MESSAGE_MAX + 1);
  void *message = exact_block(size);
  take_bytes(input, message, size);
  plait_control_receive(control, from, message, size, now);
  free(message);
}

static void make_call(plait_control *control) {
  if (control->history.entered > control->history.completed)
    plait_call_history_complete(&control->history, PLAIT_ALLREDUCE);
  plait_signature call = {.count = 1, .dtype = {kDLFloat, 32, 1}, .collective = PLAIT_ALLREDUCE};
  plait_call_history_enter(&control->history, &call);
}

static void shrink(plait_control *control, plait_time now) {
  plait_control_shrink_join(control, now);
  if (plait_control_shrink_step(control, plait_control_timeout(control), now) !=
      PLAIT_CONSENSUS_DECIDED)
    return;
  int32_t ranks[RANKS], count = plait_control_shrink_survivors(control, ranks);
  for (int32_t i = 0; i < count; i++) REQUIRE(ranks[i] >= 0 && ranks[i] < RANKS);
  plait_control_shrink_confirm(control, now);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  plait_control control;
  REQUIRE(plait_control_init(&control, SELF, RANKS, PLAIT_SECOND, checking_hooks(RANKS)) ==
          PLAIT_OK);
  make_call(&control);
  plait_time now = PLAIT_SECOND, again;
  plait_stall stall = {.since = now};
  plait_departure departure = {.began = now, .delivered = true};
  plait_status status;
  plait_control_join(&control, now, PLAIT_SECOND, now, &status);
  for (bool left = false; input.size && !left; now += 100 * PLAIT_MILLISECOND) {
    int action = take_byte(&input) % ACTIONS;
    plait_awaited peer = {(SELF + 1 + take_byte(&input) % (RANKS - 1)) % RANKS, PLAIT_LINK_OPEN,
                          false};
    plait_stalled_call call = {
        .number = control.history.entered, .awaited = &peer, .awaited_count = 1};
    if (action == MESSAGE) receive(&control, peer.rank, &input, now);
    if (action == CALL) make_call(&control);
    if (action == STALL) plait_control_check_stall(&control, &stall, &call, now, &again);
    if (action == DEATH) plait_control_peer_died(&control, peer.rank);
    if (action == SHRINK && control.error.published != PLAIT_OK) shrink(&control, now);
    if (action == DEPART) left = plait_control_leave(&control, &departure, now, &status);
  }
  if (control.error.published != PLAIT_OK) {
    plait_control_give_up(&control);
    status = plait_sticky_error_report(&control.error);
    REQUIRE(status > PLAIT_OK && status <= PLAIT_ERR_NO_MEMORY);
    REQUIRE(!strpbrk(plait_last_error(), "\n\r\x1b"));
    int32_t ranks[RANKS];
    REQUIRE(plait_control_failed_ranks(&control, ranks, RANKS) <= RANKS);
  }
  plait_control_free(&control);
  return 0;
}
