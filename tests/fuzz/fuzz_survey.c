/* The questions and answers that ranks pass on for plait-status. */
#include "control/survey.h"
#include "fuzz/hooks.h"

enum { RANKS = 6, SELF = 1 };

static plait_control control;

static void describe(void *user, plait_survey_answer *answer) {
  (void)user;
  plait_survey_describe_history(&control, answer);
}

static void check_text(const plait_call_text *call) {
  REQUIRE(memchr(call->text, '\0', sizeof call->text) && !strpbrk(call->text, "\n\r\x1b\x7f\x9b"));
}

static void deliver(void *user, const plait_survey_answer *answer) {
  (void)user;
  REQUIRE(answer->rank >= 0 && answer->rank < RANKS);
  check_text(&answer->collective.call);
  check_text(&answer->other.call);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  REQUIRE(plait_control_init(&control, SELF, RANKS, PLAIT_SECOND, checking_hooks(RANKS)) ==
          PLAIT_OK);
  plait_time now = PLAIT_SECOND;
  plait_control_join(&control, now, PLAIT_SECOND, now, &(plait_status){0});
  plait_survey survey = {.control = &control, .hooks = {describe, deliver}};
  for (; input.size; now += 10 * PLAIT_MILLISECOND) {
    int32_t from = take_byte(&input) % (RANKS + 1);
    if (from == RANKS) {
      plait_survey_start(&survey, take_byte(&input), now);
      continue;
    }
    size_t length = take_number(&input) % (PLAIT_CONTROL_MESSAGE_MAX + 1);
    void *message = exact_block(length);
    take_bytes(&input, message, length);
    plait_survey_receive(&survey, from, message, length, now);
    free(message);
  }
  REQUIRE(plait_sticky_error_status(&control.error) == PLAIT_OK);
  plait_survey_free(&survey);
  plait_control_free(&control);
  return 0;
}
