/* A monitor's hooks that only check what they are given. */
#ifndef PLAIT_TESTS_FUZZ_HOOKS_H
#define PLAIT_TESTS_FUZZ_HOOKS_H

#include "control/monitor.h"
#include "fuzz/fuzz.h"

static void check_notice(void *size, int32_t rank, const void *notice, size_t bytes) {
  REQUIRE(rank >= 0 && rank < *(int32_t *)size && bytes <= PLAIT_CONTROL_MESSAGE_MAX);
  touch(notice, bytes);
}

static void ignore_event(void *size) { (void)size; }

static void check_location(void *size, int32_t rank, char *text, size_t capacity) {
  REQUIRE(rank >= 0 && rank < *(int32_t *)size);
  (void)snprintf(text, capacity, "node");
}

static inline plait_monitor_hooks checking_hooks(int32_t ranks) {
  static int32_t size;
  size = ranks;
  return (plait_monitor_hooks){.user = &size,
                               .send = check_notice,
                               .flush = ignore_event,
                               .changed = ignore_event,
                               .locate = check_location};
}

#endif
