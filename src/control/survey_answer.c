/* Checks an answer from another process. */
#include "control/survey_answer.h"

static void make_printable(char *text, size_t capacity) {
  text[capacity - 1] = '\0';
  for (unsigned char *letter = (unsigned char *)text; *letter; letter++)
    if (*letter < ' ' || *letter > '~') *letter = '?';
}

static bool is_duration(plait_time time) { return time >= 0 && time < PLAIT_NEVER; }

static bool check_activity(plait_activity *activity) {
  make_printable(activity->call.text, sizeof activity->call.text);
  return is_duration(activity->duration) && is_duration(activity->idle) &&
         activity->awaited.count >= 0 && activity->awaited.count <= PLAIT_AWAITED_NAMED;
}

bool plait_survey_answer_check(plait_survey_answer *answer, int32_t ranks) {
  return answer->rank >= 0 && answer->rank < ranks && is_duration(answer->waited) &&
         is_duration(answer->process_waited) && check_activity(&answer->collective) &&
         check_activity(&answer->other);
}
