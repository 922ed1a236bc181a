/* What a rank tells plait-status of itself. It travels as it lies in memory. */
#ifndef PLAIT_CONTROL_SURVEY_ANSWER_H
#define PLAIT_CONTROL_SURVEY_ANSWER_H

#include "base/clock.h"
#include "base/common.h"
#include "control/signature.h"

enum { PLAIT_AWAITED_NAMED = 4 };

/* The first of the ranks that pending sends and receives need. */
typedef struct {
  int32_t count, ranks[PLAIT_AWAITED_NAMED];
} plait_awaited_ranks;

/* A call that is under way. A call reads no clock until it has to wait, so both times are 0 for
 * one that has never slept. */
typedef struct {
  plait_call_text call; /* empty if there is none */
  uint64_t comm;        /* the key of its communicator, or 0 for one that is yet to be made */
  plait_time duration;  /* since it first slept */
  plait_time idle;      /* since it last made progress */
  uint32_t blocks;      /* whether a thread of the program waits for it */
  plait_awaited_ranks awaited;
} plait_activity;

typedef struct {
  int32_t rank;
  uint32_t has_failed;
  uint64_t entered;     /* the number of its last collective */
  plait_signature last; /* of that one, or zeros */
  /* As plait_comm_get_counters, with the present wait; and the same for the whole process. */
  plait_time waited, process_waited;
  plait_activity collective; /* of this communicator */
  plait_activity other;      /* of the process's other calls, the one that matters most */
} plait_survey_answer;

/* False for what no rank of a communicator with that many ranks would say. Otherwise it makes the
 * texts printable. */
bool plait_survey_answer_check(plait_survey_answer *answer, int32_t ranks);

#endif
