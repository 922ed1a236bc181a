/* Notices of the control plane, between the things that a rank does with what they told it. */
#include "fuzz/hooks.h"

enum { NOTICE, CALL, STALL, DEATH, SHRINK, DEPART, ACTIONS };
enum { RANKS = 6, SELF = 1 };

static void receive(plait_monitor *monitor, int32_t from, fuzz_input *input, plait_time now) {
  size_t size = take_number(input) % (PLAIT_CONTROL_MESSAGE_MAX + 1);
  void *notice = exact_block(size);
  take_bytes(input, notice, size);
  plait_monitor_receive(monitor, from, notice, size, now);
  free(notice);
}

static void make_call(plait_monitor *monitor) {
  if (monitor->ledger.entered > monitor->ledger.completed)
    plait_ledger_complete(&monitor->ledger, PLAIT_ALLREDUCE);
  plait_signature call = {.count = 1, .dtype = {kDLFloat, 32, 1}, .collective = PLAIT_ALLREDUCE};
  plait_ledger_enter(&monitor->ledger, &call);
}

static void shrink(plait_monitor *monitor, plait_time now) {
  plait_monitor_join(monitor, now);
  if (plait_monitor_agree(monitor, now) != PLAIT_AGREEMENT_REACHED) return;
  int32_t ranks[RANKS], count = plait_monitor_survivors(monitor, ranks);
  for (int32_t i = 0; i < count; i++) REQUIRE(ranks[i] >= 0 && ranks[i] < RANKS);
  plait_monitor_confirm(monitor, now);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  plait_monitor monitor;
  REQUIRE(plait_monitor_init(&monitor, SELF, RANKS, PLAIT_SECOND, checking_hooks(RANKS)) ==
          PLAIT_OK);
  plait_monitor_start(&monitor);
  make_call(&monitor);
  plait_time now = PLAIT_SECOND, again;
  plait_stall stall = {.since = now};
  plait_departure departure = {.began = now};
  plait_status status;
  for (bool left = false; input.size && !left; now += 100 * PLAIT_MILLISECOND) {
    int action = take_byte(&input) % ACTIONS;
    plait_awaited peer = {(SELF + 1 + take_byte(&input) % (RANKS - 1)) % RANKS, PLAIT_LINK_OPEN};
    plait_stalled_call call = {
        .number = monitor.ledger.entered, .awaited = &peer, .awaited_count = 1};
    if (action == NOTICE) receive(&monitor, peer.rank, &input, now);
    if (action == CALL) make_call(&monitor);
    if (action == STALL) plait_monitor_supervise(&monitor, &stall, &call, now, &again);
    if (action == DEATH) plait_monitor_died(&monitor, peer.rank);
    if (action == SHRINK && monitor.status != PLAIT_OK) shrink(&monitor, now);
    if (action == DEPART) left = plait_monitor_depart(&monitor, &departure, true, now, &status);
  }
  if (monitor.status != PLAIT_OK) {
    plait_monitor_give_up(&monitor, monitor.ledger.entered);
    status = plait_monitor_report(&monitor);
    REQUIRE(status > PLAIT_OK && status <= PLAIT_ERR_NO_MEMORY);
    REQUIRE(!strpbrk(plait_last_error(), "\n\r\x1b"));
    int32_t ranks[RANKS];
    REQUIRE(plait_monitor_failed_ranks(&monitor, ranks, RANKS) <= RANKS);
  }
  plait_monitor_free(&monitor);
  return 0;
}
