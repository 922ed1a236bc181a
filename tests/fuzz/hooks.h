/* A control plane's hooks that only check what they are given. */
#ifndef PLAIT_TESTS_FUZZ_HOOKS_H
#define PLAIT_TESTS_FUZZ_HOOKS_H

#include "control/control.h"
#include "fuzz/fuzz.h"

static void check_message(void *size, int32_t rank, const void *message, size_t bytes) {
  REQUIRE(rank >= 0 && rank < *(int32_t *)size && bytes <= PLAIT_CONTROL_MESSAGE_MAX);
  touch(message, bytes);
}

static void ignore_event(void *size) { (void)size; }

static void check_location(void *size, int32_t rank, char *text, size_t capacity) {
  REQUIRE(rank >= 0 && rank < *(int32_t *)size);
  (void)snprintf(text, capacity, "node");
}

static inline plait_control_hooks checking_hooks(int32_t ranks) {
  static int32_t size;
  size = ranks;
  return (plait_control_hooks){.user = &size,
                               .send = check_message,
                               .flush = ignore_event,
                               .changed = ignore_event,
                               .locate = check_location};
}

#endif
